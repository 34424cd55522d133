#!/usr/bin/env bats
# Node captures: each format, as people save it, damaged, and from real machines.
# shellcheck disable=SC2016 # the dollars in quotes are sed's and jq's

load ../helpers

# One made-up node in each format.
captures() {
    cp "$BATS_TEST_DIRNAME"/{nccl.xml,smi.txt,amd-smi.txt,rocm-smi.txt} .
    chmod u+w nccl.xml ./*smi.txt
    echo node.xml nccl.xml smi.txt
}

# edited FILE SCRIPT FILTER: a part of what FILE gives once sed has changed it.
edited() {
    captures >/dev/null
    sed "$2" "$1" >edited
    query "$3" topo --node ./edited
}

# damaged FILE SCRIPT MESSAGE
damaged() {
    captures >/dev/null
    sed "$2" "$1" >bad
    refuses "bad:$3" topo --node bad
}

@test "the three formats give the same node" {
    for file in $(captures); do
        same "$(query '.gpus[] | [.domain, .peers, .cpus, .nics]' topo --node "$file")" \
            '[0,[2],"0-1,4-5",["mlx5_3"]]
[1,[3],"0-1,4-5",["mlx5_3"]]
[0,[0],"2-3,6-7",["mlx5_1"]]
[1,[1],"2-3,6-7",["mlx5_0"]]'
    done
    same "$(query '[.gpus[0].pci, .nics[0].kind, .cores]' topo --node smi.txt)" '[null,null,null]'
}

@test "files read the same however they were saved" {
    for file in $(captures) amd-smi.txt rocm-smi.txt; do
        mkdir "saved-$file"
        cd "saved-$file"
        { printf '\xef\xbb\xbf' && sed 's/$/\r/' "../$file"; } >windows
        sed 's/.*/\x1b[1;32m&\x1b(B\x1b[m/' "../$file" >coloured
        { printf '\e]0;me@n1\ame@n1:~$ cat <capture\n' && cat "../$file" &&
            printf 'caf\xe9 $ exit'; } >prompts
        expand "../$file" >spaces
        sed 's/[\t ]/\xc2\xa0/g' "../$file" >web-page
        sed 's/$/\n/' "../$file" >double-spaced
        tr '[:upper:]' '[:lower:]' <"../$file" >lower
        tr '[:lower:]' '[:upper:]' <"../$file" | sed 's/MLX/mlx/' >upper
        for saved in *; do
            same "$saved $(pentad topo --json --node "$saved")" \
                "$saved $(pentad topo --json --node "../$file")"
        done
        cd "$BATS_TEST_TMPDIR"
    done
}

@test "UTF-16 and the line ends of classic Mac OS are refused, with the cause" {
    for file in $(captures) amd-smi.txt rocm-smi.txt; do
        tr '\n' '\r' <"$file" >mac
        refuses "mac:1: a carriage return has no line feed after it; save a copy" topo --node mac
        for encoding in UTF-16 UTF-16BE; do
            iconv -f UTF-8 -t $encoding "$file" >wide
            refuses "wide:1: a zero byte shows that this is binary or UTF-16; it must be text" topo --node wide
        done
    done
}

@test "a matrix may be quoted, a Markdown table, or have the remains of its underlining" {
    local filter='[.gpus[] | .domain, .cpus, .nics]' clean
    clean=$(edited smi.txt '' "$filter")
    for script in 's/^/> /' 's/^/0: /' '1,8s/\t\|^\|$/|/g; 1a|---|:-:|' '1s/GPU0.*/^[[4m&[0m/'; do
        same "$(edited smi.txt "$script" "$filter")" "$clean"
    done
}

@test "a matrix shows NVSwitches by its numbers, and may leave things out" {
    local links='[.nvswitch, .gpus[].domain]' all='2,5s/^\(\(\t\?[^\t]*\)\{1,4\}\t\)\(SYS\|NODE\)/\1NV4/'
    all="$all;$all"
    same "$(edited smi.txt "$all" "$links")" '[false,0,0,0,0]'
    same "$(edited smi.txt "$all; s/NV4/NV18/g" "$links")" '[true,0,0,0,0]'
    same "$(edited smi.txt 's/NV4/SYS/' "$links")" '[false,0,1,2,3]'
    same "$(edited smi.txt 's/NV4/SYS/; /NV#/d' "$links")" '[false,null,null,null,null]'
    same "$(edited smi.txt 's/2-3,6-7//' '[.gpus[].cpus]')" '["0-1,4-5","0-1,4-5",null,null]'
    same "$(edited smi.txt '6,99d' '.gpus[3].nics[0], .notes[0]')" "NIC2
the NIC legend is missing, so the NICs' real names are unknown"
}

@test "a matrix may have lost any one column's tab" {
    local filter='[.gpus[] | .domain, .cpus, .nics]' clean
    clean=$(edited smi.txt '' "$filter")
    for tab in {1..11}; do
        same "$tab $(edited smi.txt "s/\t//$tab" "$filter")" "$tab $clean"
    done
    same "$(edited smi.txt 's/\t\tN/N/' "$filter")" "$clean"
    same "$(edited smi.txt '4s/7\t1/71/' "$filter")" "$clean"
    same "$(edited smi.txt 's/NIC\(.\)\t/mlx5_\1\t/g; s/\t//6; /Legend/,$d' '.gpus[2].nics[]')" mlx5_1
}

# cpus_from CELLS: the CPUs of three GPUs, each with those cells after its links.
cpus_from() {
    printf '%b\n' '\tGPU0\tGPU1\tGPU2\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID' \
        "GPU0\t X \tNV6\tNV6$1" "GPU1\tNV6\t X \tNV6$1" "GPU2\tNV6\tNV6\t X $1" >glued
    query '[.gpus[].cpus] | unique | map(. // "unknown") | join(" ")' topo --node ./glued
}

@test "CPUs are told from a NUMA node that is glued to them, or else left unknown" {
    local cells expected
    while read -r cells expected; do
        same "$cells $(cpus_from "$cells")" "$cells $expected"
    done <<'END'
\t0-23,48-710\t\tN/A 0-23,48-71
\t24-47,72-951\t\tN/A 24-47,72-95
\t0-630\t\tN/A 0-63
\t0-630\t\tN/A\tremark 0-63
\t24-471\t\tN/A 24-47
\t160-17510\t\tN/A 160-175
\t0-710,3-9,11-17\t\t2 0-71
\t0,2,4,6,8,100\t\tN/A 0,2,4,6,8,10
0-23\t0\t\tN/A 0-23
\t0-31\t\t\tN/A 0-31
\t0-4,8\t\t\tN/A 0-4,8
\t3-7,20-230\t\tN/A unknown
END
}

@test "the tables of rocm-smi and amd-smi" {
    local filter='[.gpus[] | .vendor + (.domain | tostring)] | join(" ")'
    same "$(edited rocm-smi.txt '' "$filter")" 'amd0 amd0 amd0 amd0 amd0 amd0 amd0 amd0'
    same "$(edited amd-smi.txt '' "($filter), .gpus[3].pci, .gpus[3].peers")" 'amd0 amd0 amd0 amd0
0000:b1:00.0
[0,1,2]'
    same "$(edited amd-smi.txt 's/XGMI/PCIE/g' "$filter")" 'amd0 amd1 amd2 amd3'
    for script in 's/^/n1: /' '/0000/s/  */|/g; s/0000[^|]*/**&**/g' '1,/LINK/{/LINK/!d}'; do
        same "$(edited amd-smi.txt "$script" "$filter")" 'amd0 amd0 amd0 amd0'
    done
    # Not in PCI order, and with the second GPU alone.
    same "$(edited amd-smi.txt 's/:31:/:f1:/g; /^0000:f1/s/XGMI/PCIE/g
        /^0000:11/s/XGMI/PCIE/; /^0000:[9b]1/s/XGMI/PCIE/2' "$filter")" 'amd0 amd0 amd0 amd1'
    same "$(edited amd-smi.txt 's/:31:00.0/:11:00.1/g' '[.gpus[].partitions]')" '[2,0,0]'

    damaged amd-smi.txt '/LINK/,$d' ' this is from rocm-smi or amd-smi, but lacks their plain table'
    damaged amd-smi.txt '$d' '26: the file ends before the link types of 0000:b1:00.0'
    damaged amd-smi.txt '25s/XGMI$//' '25: the row of 0000:31:00.0 has 3 links, but the header 4'
    damaged amd-smi.txt '25s/XGMI/PCIE/' '25: 0000:11:00.0 and 0000:31:00.0 disagree'
    damaged amd-smi.txt '25s/XGMI/N\/A/' "25: 0000:31:00.0 has 'N/A' under 0000:11:00.0"
    damaged rocm-smi.txt '$r rocm-smi.txt' '76: a second table of link types starts here'
}

@test "NCCL's names for data-direct and fused NICs give the devices" {
    local filter='[.nics[].name, .gpus[].nics[]] | join(" ")' clean
    clean=$(edited nccl.xml '' "$filter")
    same "$(edited nccl.xml 's/mlx5_./&_dma/' "$filter")" "$clean"
    same "$(edited nccl.xml 's/mlx5_0/mlx5_0_dma+mlx5_8_dma/' "$filter")" "$clean"

    # Both ways into mlx5_0, in either order: the direct one is beside GPU 3, and the other is not.
    local direct='8s/0x020700/0x080100/; 9s/mlx5_0/mlx5_0_dma/'
    local other='<pci busid="0000:42:00.0" class="0x020700"><nic><net name="mlx5_0" speed="400000"/></nic></pci>'
    for line in 3 19; do
        same "$(edited nccl.xml "$direct; ${line}a$other" "($filter), .nics[2].pci")" "$clean
0000:42:00.0"
    done
}

@test "NCCL's links: switches, CPUs, none recorded, and several nodes in one file" {
    local links='[.nvswitch, .gpus[].domain]'
    same "$(edited nccl.xml 's/tclass="0x030200/tclass="0x068000/' "$links")" '[true,0,0,0,0]'
    same "$(edited nccl.xml 's/target="0000\(.*\)0x030200/target="0007\10x068001/' "$links")" \
        '[false,0,1,2,3]'
    same "$(edited nccl.xml 's/<nvlink[^>]*>//' "$links")" '[false,null,null,null,null]'
    same "$(edited nccl.xml 's/nvlink/xgmi/; s/0x10de/0x1002/' '[.gpus[1] | .vendor, .peers]')" \
        '["amd",[3]]'
    same "$(edited nccl.xml '21s/0x1/0x2/' '[.gpus[].pci], .notes[0]')" \
        '["0000:30:00.0","0000:40:00.0"]
the file holds several nodes, and this is the first'
}

@test "hwloc's version 3, and captures without a driver or without PCI" {
    local filter='[.gpus[] | .domain, .nics[]]'
    same "$(edited node.xml 's/"2.0"/"3.0"/; s/_type="3"/_type="48"/; s/_type="1"/_type="12"/' \
        "$filter")" "$(query "$filter" topo --node node.xml)"
    same "$(edited node.xml '/mlx5_3/d' '.gpus[0].nics')" '["0000:11:00.0"]'
    same "$(edited node.xml 's/"PCIDev" pci_busid="[^"]*"/"Misc"/' "$filter")" \
        "$(query "$filter" topo --node node.xml)"
}

@test "virtual functions count in a guest, and not beside their card" {
    local filter='[.nics[].pci[5:]] | join(" ")' id='pci_type="0207 [15b3:101e]"'
    local more="24a<object type='PCIDev' pci_busid='0000:11:00.2' $id/>"
    same "$(edited node.xml "$more" "$filter")" '11:00.0 31:00.0 41:00.0'
    same "$(edited node.xml "s/15b3:1021/15b3:101e/; $more" "$filter")" \
        '11:00.0 11:00.2 31:00.0 41:00.0'
}

@test "the fabric is the kind of NIC with the most bandwidth, wherever the others sit" {
    local filter='[.nics[].kind, .gpus[].nics[]] | join(" ")'
    same "$(edited nccl.xml '16s/0x020700/0x020000/' "$filter")" \
        'InfiniBand RoCE InfiniBand mlx5_3 mlx5_3 mlx5_0 mlx5_0'
    same "$(edited nccl.xml '8!s/0x020700/0x020000/; 9!s/400000/25000/' "$filter")" \
        'RoCE RoCE InfiniBand mlx5_0 mlx5_0 mlx5_0 mlx5_0'
    same "$(edited nccl.xml '17s/400000/100000/' '.gpus[2].nics')" '["mlx5_0"]'
    same "$(edited node.xml 's/0207 .15b3:1021/0200 [1d0f:efa1/' '.nics[0].kind')" EFA
    same "$(edited node.xml 's/0207 .15b3:1021/0208 [8086:24f0/' '.nics[0].kind')" Omni-Path
    same "$(edited node.xml 's/0207 .15b3:1021/0200 [17db:0501/; s/_type="3"/_type="2"/' \
        '.nics[0].kind')" Slingshot
}

@test "a damaged capture gets its file, line and cause" {
    damaged node.xml '31,99d' '30: the XML ends before </topology>'
    damaged node.xml '19s/" gp/ gp/' '19: the XML is damaged ('
    damaged node.xml '19s/0000:10/0000:1g/' '19: <object> has pci_busid="0000:1g:00.0"'
    damaged node.xml '19s/PCIDev/PCIDe/' '19: <object> has type="PCIDe"'
    damaged node.xml '27s/0000:20/0000:10/' '27: a second GPU has the PCI address 0000:10:00.0'
    damaged node.xml '62d' '60: this link matrix has 12 values, where its 4 objects need 16'
    damaged node.xml 's/"2.0"/"4.0"/' '4: <topology> has version="4.0"'
    damaged nccl.xml '3s/cc/c-/' '3: <cpu> has affinity='
    damaged nccl.xml 's/ class=.*0x2321"//; s/ class=.*0x1021"//; /<gpu\|<nic/d' \
        '5: 7 <pci> elements have no class'
    damaged nccl.xml '34r nccl.xml' '36: a second <system> starts here'
    damaged smi.txt '4,99d' '3: the file ends before the row of GPU2'
    damaged smi.txt '3d' '3: this should be the row of GPU1'
    damaged smi.txt '1d' '1: no header that runs from GPU0 to CPU Affinity'
    damaged smi.txt '3s/\tNODE\tSYS\tSYS/\n&/' '3: the row of GPU1 ends after 4 of its 7 links'
    damaged smi.txt '3s/NV4/NV/' "3: GPU1 has 'NV' under GPU3"
    damaged smi.txt '4s/NV4/SYS/' '4: GPU0 and GPU2 disagree'
    damaged smi.txt '2s/0-1,4-5/0-4096/' "2: GPU0 has the CPU affinity '0-4096'"
    damaged smi.txt '19d' '18: the NIC legend lacks NIC2'
    damaged smi.txt '19s/mlx5_0/mlx5_1/' '19: two NICs are called mlx5_1'
    damaged smi.txt d ' the file is empty'
    damaged smi.txt '19r smi.txt' '20: a second matrix starts here'
    damaged smi.txt '3s/X/\x00/' '3: a zero byte'
}

@test "limits are kept, and no entity is read" {
    truncate --size=9M huge
    refuses 'huge has 9437184 bytes, where at most 8388608' topo --node huge
    for depth in 70 5000; do
        { echo '<system>' && printf '<a>%.0s' $(seq $depth) && printf '</a>%.0s' $(seq $depth) &&
            echo '</system>'; } >deep
        refuses 'deep:2: elements are nested more than 64 deep' topo --node deep
    done
    printf '<pci busid="0:%x:0.0" class="0x0302"/>\n' {1..65} | sed '1i<system>' >many
    echo '</system>' >>many
    refuses 'many:66: the node has more than 64 GPUs' topo --node many
    echo mlx5_9 >name.txt
    damaged nccl.xml '1s/.*/<!DOCTYPE system [<!ENTITY e SYSTEM "name.txt">]>/; 9s/<nic>/&\&e;/' \
        "9: the XML is damaged (Entity 'e' not defined)"
}

@test "a capture without addresses can be planned, and an odd node is named" {
    captures
    same "$(query '[.ranks[].gpu]' plan --layout tp=2 --nodes 1:smi.txt)" '[0,2,1,3]'
    sed 's/mlx5_1/mlx5_7/' smi.txt >odd.txt
    query '.warnings[]' plan --layout tp=2 --nodes n1:odd.txt --nodes 'n[2-3]:smi.txt' |
        grep -F 'the NIC that is mlx5_1 on n3 is mlx5_7 on n1;'
}

# In the manifest's words: "4 (24 partitions)|4|1x24", "8|12|none recorded".
summary='([.gpus[].partitions] | add // 0) as $parts
    | [.gpus | map(select(.domain)) | group_by(.domain)[] | map([.partitions, 1] | max) | add] as $sizes
    | "\(.gpus | length)\(if $parts > 0 then " (\($parts) partitions)" else "" end)|\(.nics | length)|\(
        if $sizes == [] then "none recorded" elif ($sizes | max) == 1 then "none"
        else "\($sizes | length)x\($sizes | unique | map(tostring) | join("/"))" end)"'

@test "every real capture gives the counts and domains of the manifest" {
    use_captures
    local rows=0 file gpus nics domains
    while IFS=$'\t' read -r file gpus nics domains; do
        if [[ $gpus == unknown ]]; then
            refuses 'GPUs cannot be told from NICs' topo --node "data/$file"
        else
            same "$file $(query "$summary" topo --node "data/$file")" \
                "$file $gpus|${nics%% *}|${domains% (*}"
        fi
        rows=$((rows + 1))
    done < <(grep -E '^(hwloc|nccl|smi)/' data/MANIFEST.tsv | cut -f 1,5-7)
    same $rows "$(find data/{hwloc,nccl,smi}/ -type f | wc -l)"
}

@test "real captures give the NICs that their machines use" {
    use_captures
    local file expected
    while read -r file expected; do
        same "$file $(query '[.gpus[].nics[] | ltrimstr("mlx5_")] | join(" ")' \
            topo --node "data/$file")" "$file $expected"
    done <<'END'
hwloc/sd665-4xh200.xml 0 3 4 5
hwloc/dgx2h-hand-commented.xml 1 1 2 2 3 3 4 4 7 7 8 8 9 9 10 10
hwloc/tuolumne-4xmi300a.xml hsi0 hsi1 hsi2 hsi3
nccl/8xh800-dump.xml 0 3 4 5 6 7 8 9
nccl/4x4090-sockets-dump.xml enp34s0f0 enp34s0f0 enp34s0f0 enp34s0f0
smi/4gpu-nv6-6nic-partial-affinity.txt 3 2 5 4
smi/8xh100-12nic.txt 0 1 2 3 6 7 8 9
END
    same "$(query '[.gpus[].nics[] | .[:4]] | unique' topo --node data/hwloc/aws-p6-8xb200.xml)" \
        '["rdma"]'
    same "$(query '.gpus[0].peers' topo --node data/smi/dgx1-8xv100-cube-mesh.txt)" '[1,2,3,4]'
}
