<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<!-- A made-up node: two sockets of two cores, and four GPUs bridged 0 to 2 and 1 to 3. -->
<topology version="2.0">
  <object type="Machine" os_index="0" cpuset="0xff" complete_cpuset="0xff" allowed_cpuset="0xff" nodeset="0x3" complete_nodeset="0x3" allowed_nodeset="0x3" gp_index="1">
    <object type="Package" os_index="0" cpuset="0x33" complete_cpuset="0x33" nodeset="0x1" complete_nodeset="0x1" gp_index="2">
      <object type="NUMANode" os_index="0" cpuset="0x33" complete_cpuset="0x33" nodeset="0x1" complete_nodeset="0x1" gp_index="3"/>
      <object type="Core" os_index="0" cpuset="0x11" complete_cpuset="0x11" nodeset="0x1" complete_nodeset="0x1" gp_index="4">
        <object type="PU" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1" gp_index="5"/>
        <object type="PU" os_index="4" cpuset="0x10" complete_cpuset="0x10" nodeset="0x1" complete_nodeset="0x1" gp_index="6"/>
      </object>
      <object type="Core" os_index="1" cpuset="0x22" complete_cpuset="0x22" nodeset="0x1" complete_nodeset="0x1" gp_index="7">
        <object type="PU" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x1" complete_nodeset="0x1" gp_index="8"/>
        <object type="PU" os_index="5" cpuset="0x20" complete_cpuset="0x20" nodeset="0x1" complete_nodeset="0x1" gp_index="9"/>
      </object>
      <!-- The BMC's console. -->
      <object type="PCIDev" pci_busid="0000:01:00.0" pci_type="0300 [1a03:2000] [0000:0000] 00" gp_index="10"/>
      <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[10-11]" gp_index="11">
        <object type="PCIDev" pci_busid="0000:10:00.0" pci_type="0302 [10de:2321] [0000:0000] 00" gp_index="12">
          <object type="OSDev" gp_index="100" name="nvml0" osdev_type="1"/>
        </object>
        <object type="PCIDev" pci_busid="0000:11:00.0" pci_type="0207 [15b3:1021] [0000:0000] 00" gp_index="13">
          <object type="OSDev" name="mlx5_3" osdev_type="3" gp_index="14"/>
        </object>
      </object>
      <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[20-21]" gp_index="15">
        <object type="PCIDev" pci_busid="0000:20:00.0" pci_type="0302 [10de:2321] [0000:0000] 00" gp_index="16">
          <object type="OSDev" gp_index="101" name="nvml1" osdev_type="1"/>
        </object>
      </object>
    </object>
    <object type="Package" os_index="1" cpuset="0xcc" complete_cpuset="0xcc" nodeset="0x2" complete_nodeset="0x2" gp_index="17">
      <object type="NUMANode" os_index="1" cpuset="0xcc" complete_cpuset="0xcc" nodeset="0x2" complete_nodeset="0x2" gp_index="18"/>
      <object type="Core" os_index="2" cpuset="0x44" complete_cpuset="0x44" nodeset="0x2" complete_nodeset="0x2" gp_index="19">
        <object type="PU" os_index="2" cpuset="0x4" complete_cpuset="0x4" nodeset="0x2" complete_nodeset="0x2" gp_index="20"/>
        <object type="PU" os_index="6" cpuset="0x40" complete_cpuset="0x40" nodeset="0x2" complete_nodeset="0x2" gp_index="21"/>
      </object>
      <object type="Core" os_index="3" cpuset="0x88" complete_cpuset="0x88" nodeset="0x2" complete_nodeset="0x2" gp_index="22">
        <object type="PU" os_index="3" cpuset="0x8" complete_cpuset="0x8" nodeset="0x2" complete_nodeset="0x2" gp_index="23"/>
        <object type="PU" os_index="7" cpuset="0x80" complete_cpuset="0x80" nodeset="0x2" complete_nodeset="0x2" gp_index="24"/>
      </object>
      <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[30-31]" gp_index="25">
        <object type="PCIDev" pci_busid="0000:30:00.0" pci_type="0302 [10de:2321] [0000:0000] 00" gp_index="26">
          <object type="OSDev" gp_index="102" name="nvml2" osdev_type="1"/>
        </object>
        <object type="PCIDev" pci_busid="0000:31:00.0" pci_type="0207 [15b3:1021] [0000:0000] 00" gp_index="27">
          <object type="OSDev" name="mlx5_1" osdev_type="3" gp_index="28"/>
        </object>
      </object>
      <object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[40-41]" gp_index="29">
        <object type="PCIDev" pci_busid="0000:40:00.0" pci_type="0302 [10de:2321] [0000:0000] 00" gp_index="30">
          <object type="OSDev" gp_index="103" name="nvml3" osdev_type="1"/>
        </object>
        <object type="PCIDev" pci_busid="0000:41:00.0" pci_type="0207 [15b3:1021] [0000:0000] 00" gp_index="31">
          <object type="OSDev" name="mlx5_0" osdev_type="3" gp_index="32"/>
        </object>
      </object>
    </object>
  </object>
  <distances2 type="OSDev" nbobjs="4" kind="9" name="NVLinkBandwidth" indexing="gp">
    <indexes length="16">100 101 102 103 </indexes>
    <u64values length="8">9 0 1 0 </u64values>
    <u64values length="8">0 9 0 1 </u64values>
    <u64values length="8">1 0 9 0 </u64values>
    <u64values length="8">0 1 0 9 </u64values>
  </distances2>
</topology>
