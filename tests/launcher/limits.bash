# Inputs past each limit on what the launcher reads, and ordinary ones of any size. Shared by
# limits.bats and tests/bench/limits-launch.sh. Each function writes its files in the working
# directory, and leaves in `command` what reads them.
# shellcheck disable=SC2034 # those two read the variables

MEMORY_CAP_KIB=$((1024 * 1024))

# A function, and a part of the message that refuses its input.
LIMITS='
spec_item the limit of 399 characters
spec_degree from 1 to 4194304
spec_world the limit of 4194304 ranks
spec_batch from 1 to 2147483647
spec_chunks from 1 to 1024
spec_timeout from 1 to 86400
spec_runs at most 24 runs
spec_portion from 1 to 1048576
plan_nodes use 1 to 262144
plan_tasks 1 to 2048
plan_ranks over the limit of 4194304
hostlist_names more than 262144 names
hostlist_brackets more than 262144 names
hostlist_spaces more than 262144 names
hostlist_length the limit of 127 characters
fabric_bytes at most 33554432
fabric_stream a pipe or a device
fabric_lines more than 2097152 lines
fabric_switches the limit of 65536 switches
fabric_cables or 1048576 cables
fabric_levels the limit of 64 levels
fabric_block_sizes more than 16 block sizes
fabric_include_depth the limit of 16 deep
fabric_include_files or 4096 files
fabric_include_bytes the limit of 32 MiB
fabric_include_loop comes to include itself
fabric_discovered_switches the limit of 65536 switches
fabric_discovered_ports the limit of 255 on a switch
yaml_depth the limit of 32 levels
yaml_anchors the limit of 256
yaml_values the limit of 524288
yaml_aliased_values the limit of 524288
yaml_aliased_bytes the limit of 32 MiB
yaml_alias_loop the limit of 32 levels
yaml_tags %TAG is not supported
capture_bytes at most 8388608
capture_stream a pipe or a device
capture_depth more than 64 deep
capture_tags more than 262144 tags
capture_attributes more than 64 attributes
capture_errors the XML is damaged
capture_link_ends more than 1024 objects
capture_link_matrix more than 1024 objects
capture_gpus more than 64 GPUs
capture_nics more than 64 NICs
capture_cpus below 2048
capture_matrix more than 64 GPUs
exchange_host is damaged
exchange_gathered exceed 256 MiB
exchange_kept exceed 256 MiB
'

# A function, and its usual size.
SIZES='
sized_plan 256
sized_racks 512
sized_hostlist 256
sized_conf 4096
sized_yaml 4096
sized_ibnetdiscover 4096
sized_hwloc 200
sized_nccl 200
sized_matrix 200
sized_step 256
'

# status_of FUNCTION: what other tasks send is not the user's input, so there a retry may help.
status_of() {
    if [[ $1 == exchange_* ]]; then echo 1; else echo 2; fi
}

# repeat COUNT FORMAT: prints it that often, with the count so far for each of up to two %d.
repeat() {
    awk -v count="$1" -v format="$2" 'BEGIN { for (i = 1; i <= count; i++) printf format, i, i }'
}

# fill BYTES CHARACTER
fill() {
    head -c "$1" /dev/zero | tr '\0' "$2"
}

as_layout() { command=(pentad plan --layout "$1" --nodes 1:dgx-h100); }
as_nodes() { command=(pentad plan --layout tp=8 --nodes "$1:dgx-h100" "${@:2}"); }
as_fabric() { as_nodes 1 --fabric "${1:-input}"; }
as_capture() { command=(pentad topo --node input); }

spec_item() { as_layout "tp=$(fill 100000 0)1"; }
spec_degree() { as_layout tp=4194305; }
spec_world() { as_layout tp=4194304,cp=4194304,pp=4194304,dp=4194304; }
spec_batch() { as_layout batch=2147483648; }
spec_chunks() { as_layout pp=2,vpp=1025; }
spec_timeout() { as_layout timeout=86401; }
spec_runs() { as_layout "split=$(seq -s: 25)"; }
spec_portion() { as_layout shares=1x1048577; }

plan_nodes() { as_nodes 262145; }
plan_tasks() { as_nodes 1 --tasks-per-node 2049; }
plan_ranks() { as_nodes 262144 --tasks-per-node 17; }

hostlist_names() { as_nodes 'n[1-999999999999999999]'; }
hostlist_brackets() { as_nodes "n[0-262144]$(repeat 120 '[1]')"; }
hostlist_spaces() { as_nodes "n[0-262144][$(fill 100000 ' ')1]"; }
hostlist_length() { as_nodes "n$(repeat 30000 '[1]')"; }

fabric_bytes() { truncate --size=100G input && as_fabric; }
fabric_stream() { as_fabric /dev/zero; }
fabric_lines() { fill 32M '\n' >input && as_fabric; }
fabric_switches() { repeat 65537 'SwitchName=s%d Nodes=n%d\n' >input && as_fabric; }
fabric_cables() { repeat 99 "SwitchName=s%d Nodes=$(fill 120 n)[1-262144]\n" >input && as_fabric; }
fabric_block_sizes() {
    echo "BlockSizes=1$(for i in {1..16}; do printf ,%d $((1 << i)); done)" >input && as_fabric
}
fabric_levels() {
    seq 60000 | awk '{ print "SwitchName=s" $1, "Switches=s" $1 + 1 }' >input && as_fabric
}

fabric_include_depth() {
    for i in {1..17}; do echo "Include $((i + 1))" >"$i"; done
    as_fabric 1
}
fabric_include_files() {
    for i in {1..8}; do repeat 9 "Include $((i + 1))\n" >"$i"; done
    touch 9 && as_fabric 1
}
fabric_include_bytes() { fill 1M '#' >part && repeat 99 'Include part\n' >input && as_fabric; }
fabric_include_loop() { echo Include other >input && echo Include input >other && as_fabric; }

fabric_discovered_switches() { repeat 65537 'Switch 8 "S-%d"\n' >input && as_fabric; }
fabric_discovered_ports() {
    { echo 'Switch 8 "S-1"' && repeat 256 '[%d] "H-1" # "n%d"\n'; } >input && as_fabric
}

yaml_depth() { { printf -- '- ' && fill 4M '['; } >input && as_fabric; }
yaml_anchors() { repeat 100000 '- &a%d x\n' >input && as_fabric; }
yaml_values() { repeat 524288 '- x\n' >input && as_fabric; }
yaml_aliased_values() {
    echo "- &a {topology: t, $(repeat 20000 'unused%d: x,')}$(repeat 250 '\n- *a')" >input
    as_fabric
}
yaml_aliased_bytes() {
    echo "- &a {topology: $(fill 1M t)}$(repeat 250 '\n- *a')" >input && as_fabric
}
yaml_alias_loop() { echo '- &a [*a]' >input && as_fabric; }
yaml_tags() { { repeat 200000 '%%TAG !a%d! x\n' && echo ---; } >input && as_fabric; }

# as_nccl: puts its input inside NCCL's outermost element.
as_nccl() { { echo '<system>' && cat && echo '</system>'; } >input && as_capture; }

capture_bytes() { truncate --size=100G input && as_capture; }
capture_stream() { mkfifo input && as_capture; }
capture_depth() { as_nccl < <(repeat 100000 '<a>' && repeat 100000 '</a>'); }
capture_tags() { as_nccl < <(repeat 800000 '<a%d/>'); }
capture_attributes() { as_nccl < <(printf '<a' && repeat 100000 ' b%d=""' && echo '/>'); }
capture_errors() { as_nccl < <(printf '<!--' && fill 8000000 -); }
capture_gpus() { as_nccl < <(repeat 80000 '<pci busid="%d:0:0.0" class="0x0302"/>\n'); }
capture_nics() { as_nccl < <(repeat 100000 '<net name="mlx5_%d"/>\n'); }
capture_matrix() { echo "GPU0$(repeat 999 ' GPU%d') CPU Affinity" >input && as_capture; }

as_hwloc() {
    { echo '<topology><object type="Machine">' && cat && echo '</object></topology>'; } >input
    as_capture
}

capture_cpus() { as_hwloc < <(repeat 2048 '<object type="PU" os_index="%d"/>\n'); }
capture_link_matrix() {
    echo "<topology><object/><distances2 name='NVLinkBandwidth'><indexes>$(seq 1025)</indexes>
        </distances2></topology>" >input && as_capture
}
capture_link_ends() {
    as_hwloc < <(repeat 1025 '<object type="PCIDev" pci_busid="%d:0:0.0" pci_type="680 [10de:1]"/>')
}

as_exchange() { command=("$PENTAD_BUILDDIR/tests/launcher/launch/exchange" "$@"); }

exchange_host() { as_exchange host; }
exchange_gathered() { as_exchange gathered; }
exchange_kept() { as_exchange kept; }

# These take a number of nodes, of which the fabrics have 32 under each leaf.
sized_step() { as_exchange step "$1"; }

sized_plan() {
    repeat $(($1 / 32)) 'SwitchName=s%d Nodes=n[1-32]-r%d\n' >input
    command=(pentad plan --layout "tp=4,cp=2,pp=8,ep=16" --nodes "$1:${2:-dgx-h100}" --fabric input)
}

sized_racks() { sized_plan "$1" gb200; }
sized_hostlist() { as_nodes "$(repeat "$1" 'n[%d],')"; }

sized_conf() {
    repeat $(($1 / 32)) 'SwitchName=s%d Nodes=r%d-n[1-32]\n' >input
    echo "SwitchName=top Switches=s[1-$(($1 / 32))]" >>input && as_fabric
}

sized_yaml() {
    printf -- '- topology: t\n  tree:\n    switches:\n' >input
    repeat $(($1 / 32)) '    - switch: s%d\n      nodes: r%d-n[1-32]\n' >>input
    echo "    - {switch: top, children: 's[1-$(($1 / 32))]'}" >>input && as_fabric
}

sized_ibnetdiscover() {
    seq 0 $(($1 - 1)) | awk '
        $1 % 32 == 0 { printf "Switch 64 \"S-%d\" # \"MF0;s%d:MQM9701/U1\"\n", $1, $1 }
        { printf "[%d] \"H-%d\"[1] # \"n%d mlx5_0\" lid 1 4xNDR\n", $1 % 32 + 1, $1, $1 }
        END { print "Ca 1 \"H-0\"" }' >input && as_fabric
}

# These three take a number of CPUs, PCI bridges, and lines of a log around the matrix.
sized_hwloc() {
    local cache='<object type="L2Cache" cpuset="0xff" cache_size="2097152" depth="2"/>'
    as_hwloc < <(repeat "$1" "<object type=\"Core\">$cache$cache$cache$cache
        <object type=\"PU\" os_index=\"%d\"/></object>\n")
}

sized_nccl() {
    as_nccl < <(repeat 8 '<pci busid="0:%d:0.0" class="0x030200"/>\n' &&
        repeat "$1" '<pci busid="%d:0:0.0" class="0x060400" vendor="0x1000" link_width="16"/>\n')
}

sized_matrix() {
    repeat "$1" 'step %d of the job has started\n' >log
    cat log "${BASH_SOURCE[0]%/*}/../topology/node/smi.txt" log >input && as_capture
}
