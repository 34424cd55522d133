#!/usr/bin/env bats
# `pentad topo`, on presets, captures and this machine.

load helpers

# live MACHINE FILTER: this machine, with a stand-in for NVML (see nvml.c).
live() {
    NVML_STAND_IN=$1 LD_LIBRARY_PATH=$PENTAD_BUILDDIR/tests/topology/.libs query "$2" topo
}

@test "a capture gives GPUs, domains, CPUs and NICs, and its BMC is no GPU" {
    same "$(pentad topo --node node.xml)" \
        "4 GPUs in 2 NVLink domains; 3 RDMA NICs; 4 cores

  GPU  PCI           model   domain  nearest CPUs  nearest NICs
  0    0000:10:00.0  nvidia  0       0-1,4-5       mlx5_3
  1    0000:20:00.0  nvidia  1       0-1,4-5       mlx5_3
  2    0000:30:00.0  nvidia  0       2-3,6-7       mlx5_1
  3    0000:40:00.0  nvidia  1       2-3,6-7       mlx5_0"
    same "$(query '[.format, (.gpus[2] | .index, .pci, .vendor, .domain, .nics)]' \
        topo --node node.xml)" '[1,2,"0000:30:00.0","nvidia",0,["mlx5_1"]]'
}

@test "links that are not recorded are unknown, which is not none" {
    sed '/<distances2/,/<\/distances2>/d' node.xml >unknown.xml
    sed '/u64values/s/1 /0 /' node.xml >none.xml
    same "$(query '[.gpus[].domain]' topo --node unknown.xml)" '[null,null,null,null]'
    same "$(query '[.gpus[].domain]' topo --node none.xml)" '[0,1,2,3]'
    [[ $(pentad topo --node unknown.xml) == '4 GPUs, links unknown;'* ]]
    [[ $(pentad topo --node none.xml) == '4 GPUs, not linked;'* ]]
}

@test "an NVSwitch in the PCI tree joins the GPUs" {
    sed '/<distances2/,/<\/distances2>/d; s/0300 \[1a03:2000\]/0680 [10de:22a3]/' node.xml >hgx.xml
    same "$(query '[.nvswitch, .gpus[].domain]' topo --node hgx.xml)" '[true,0,0,0,0]'
}

@test "a capture saved on Windows reads the same with either of hwloc's parsers" {
    { printf '\xef\xbb\xbf' && sed 's/$/\r/' node.xml; } >saved.xml
    for libxml in 0 1; do
        same "$(HWLOC_LIBXML=$libxml pentad topo --node saved.xml)" "$(pentad topo --node node.xml)"
    done
}

@test "presets" {
    local filter='[.nvswitch, .cores, (.nics | length), [.gpus[].domain]]'
    same "$(query "$filter" topo --node dgx-a100)" '[true,128,8,[0,0,0,0,0,0,0,0]]'
    same "$(query "$filter" topo --node DGX-H100)" '[true,112,8,[0,0,0,0,0,0,0,0]]'
    same "$(query "$filter" topo --node h100-nvl)" '[false,96,4,[0,0,1,1,2,2,3,3]]'
    same "$(query "$filter" topo --node pretend)" '[false,null,2,[0,0,0,0]]'
}

@test "this machine has cores" {
    (($(query .cores topo) >= 1))
}

@test "NVML supplies the links and UUIDs of a live node" {
    sed '/<distances2/,/<\/distances2>/d; /<!--/d' node.xml >live.xml
    export HWLOC_XMLFILE=live.xml
    local filter='[.nvswitch, .gpus[].domain]'
    same "$(live SSSS "$filter")" '[true,0,0,0,0]'
    same "$(live abba "$filter")" '[false,0,1,1,0]'
    same "$(live '-CC-' "$filter")" '[false,0,1,2,3]'
    same "$(live 'S!?S' "$filter")" '[true,0,null,null,0]'
    same "$(live SSSS '.gpus[3] | [.uuid, .model, .nics]')" \
        '["GPU-00000000-0000-0000-0000-000000000003","Stand-in",["mlx5_0"]]'
}

@test "GPUs that only NVML sees are added in PCI order" {
    export HWLOC_SYNTHETIC='core:2 pu:1'
    same "$(live a-a '[.gpus[] | .pci, .domain]')" \
        '["0000:10:00.0",0,"0000:20:00.0",1,"0000:30:00.0",0]'
}

@test "NVML without a driver changes nothing" {
    sed '/<!--/d' node.xml >live.xml
    same "$(HWLOC_XMLFILE=live.xml LD_LIBRARY_PATH=$PENTAD_BUILDDIR/tests/topology/.libs pentad topo)" \
        "$(pentad topo --node node.xml)"
}

@test "bad input" {
    head -n 30 node.xml >cut.xml
    refuses 'cut.xml: the XML ends before </topology>' topo --node cut.xml
    refuses 'topology.conf: this is not hwloc XML' topo --node topology.conf
    refuses 'neither a preset nor a file; use dgx-a100, dgx-h100' topo --node dgx-h10
    refuses 'No such file' topo --node ./absent.xml
    refuses 'write --node dgx-h100' topo dgx-h100
    refuses 'did you mean --json' topo --jsno
}

@test "captures of real machines: GPUs, NICs and the sizes of the domains" {
    use_captures
    local filter='"\(.gpus | length) \(.nics | length) \([.gpus[].domain | values] |
                  group_by(.) | map(length))"'
    while read -r name expected; do
        same "$name $(query "$filter" topo --node "data/hwloc/$name.xml")" "$name $expected"
    done <<'END'
aws-g4dn-8xt4 8 1 []
aws-p3dn-8xv100 8 1 []
aws-p5-8xh100 8 32 []
aws-p6-8xb200 8 10 []
coral-ea-4xp100-xmlv1 4 2 []
corona-4xvega20-opencl 4 1 []
dgx2h-16xv100 16 11 [16]
dgx2h-hand-commented 16 11 [16]
gh200-no-io 0 0 []
pascal-2xp100-pcie 2 1 []
power8-4xp100-nvlink 4 0 [2,2]
quartz-no-gpu-omnipath 0 1 []
sd665-4xh200 4 6 [4]
sd665-4xh200-no-nvml 4 6 []
sierra-4xv100-xmlv1 4 4 []
summit-6xv100 6 4 []
tuolumne-4xmi300a 4 4 [4]
tuolumne-mi300a-cpx 4 4 [4]
workstation-mixed-vendors-xmlv1 2 0 []
END
    same "$(query '[.gpus[].nics[]]' topo --node data/hwloc/sd665-4xh200.xml)" \
        '["mlx5_0","mlx5_3","mlx5_4","mlx5_5"]'
}

@test "XML of hwloc 3 is read, or refused with the way to convert it" {
    use_captures
    local file=data/hwloc/dgx2h-trimmed-xmlv3.xml
    refuses '--export-xml-flags v2' topo --node $file ||
        same "$(query '.gpus | length' topo --node $file)" 16
}
