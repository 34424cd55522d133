<!-- The made-up node of node.xml, as NCCL would list it: not in PCI order. -->
<system version="1">
  <cpu host_hash="0x1" numaid="1" affinity="00000000,000000cc">
    <pci busid="0000:3f:00.0" class="0x060400">
      <pci busid="0000:40:00.0" class="0x030200" vendor="0x10de" device="0x2321">
        <gpu dev="3"><nvlink target="0000:20:00.0" count="4" tclass="0x030200"/></gpu>
      </pci>
      <pci busid="0000:41:00.0" class="0x020700" vendor="0x15b3" device="0x1021">
        <nic><net name="mlx5_0" speed="400000" port="1" gdr="1"/></nic>
      </pci>
    </pci>
    <pci busid="0000:2f:00.0" class="0x060400">
      <pci busid="0000:30:00.0" class="0x030200" vendor="0x10de" device="0x2321">
        <gpu dev="2"><nvlink target="0000:10:00.0" count="4" tclass="0x030200"/></gpu>
      </pci>
      <pci busid="0000:31:00.0" class="0x020700" vendor="0x15b3" device="0x1021">
        <nic><net name="mlx5_1" speed="400000" port="1" gdr="1"/></nic>
      </pci>
    </pci>
  </cpu>
  <cpu host_hash="0x1" numaid="0" affinity="00000000,00000033">
    <pci busid="0000:0f:00.0" class="0x060400">
      <pci busid="0000:10:00.0" class="0x030200" vendor="0x10de" device="0x2321">
        <gpu dev="0"><nvlink target="0000:30:00.0" count="4" tclass="0x030200"/></gpu>
      </pci>
      <pci busid="0000:11:00.0" class="0x020700" vendor="0x15b3" device="0x1021">
        <nic><net name="mlx5_3" speed="400000" port="1" gdr="1"/></nic>
      </pci>
    </pci>
    <pci busid="0000:20:00.0" class="0x030200" vendor="0x10de" device="0x2321">
      <gpu dev="1"><nvlink target="0000:40:00.0" count="4" tclass="0x030200"/></gpu>
    </pci>
  </cpu>
</system>
