# Writes /sys and /proc in ./root, after the kernel's Documentation/ABI.

BUS=root/sys/bus/pci/devices

# put DIRECTORY NAME=VALUE...
put() {
    local directory=$1 pair
    [[ -d $directory ]] || mkdir -p "$directory"
    for pair in "${@:2}"; do
        printf '%s\n' "${pair#*=}" >"$directory/${pair%%=*}"
    done
}

# device ROUTE CLASS VENDOR DEVICE: ROUTE is the addresses from the root port down, as in
# 00:01.0/10:00.0. Its link is at its best.
device() {
    local path=devices/pci0000:00/0000:${1//\//\/0000:}
    put "root/sys/$path" class="0x$2" vendor="0x$3" device="0x$4" \
        {current,max}_link_width=16 {current,max}_link_speed='32.0 GT/s PCIe'
    put "$BUS"
    ln -s "../../../$path" "$BUS"
}

bridge() {
    device "$1" 060400 1000 c030
}

# bind_driver ADDRESS DRIVER
bind_driver() {
    ln -sfn "../../../bus/pci/drivers/$2" "$BUS/0000:$1/driver"
}

# unplug ADDRESS...
unplug() {
    local address
    for address; do
        rm -r "$(realpath "$BUS/0000:$address")" "$BUS/0000:$address"
    done
}

gpu() {
    device "$1" 030200 10de 2330
    bind_driver "${1##*/}" nvidia
}

# nic ROUTE NAME
nic() {
    local address=${1##*/}
    device "$1" 020700 15b3 1021
    bind_driver "$address" mlx5_core
    put "$BUS/0000:$address/infiniband/$2" board_id=MT_0000000838
    put "$BUS/0000:$address/infiniband/$2/ports/1" state='4: ACTIVE' phys_state='5: LinkUp' \
        rate='400 Gb/sec (4X NDR)' link_layer=InfiniBand lid=0x2a
}

# pci ADDRESS NAME=VALUE...
pci() {
    put "$BUS/0000:$1" "${@:2}"
}

# port ADDRESS NAME=VALUE...
port() {
    put "$BUS/0000:$1"/infiniband/*/ports/1 "${@:2}"
}

# It keeps the LID that it had.
port_down() {
    port "$1" state='1: DOWN' phys_state='2: Polling' rate='10 Gb/sec (4X SDR)'
}

port_uncabled() {
    port_down "$1"
    port "$1" lid=0xffff
}

# acs ADDRESS BITS: a configuration space whose second extended capability is ACS, with these
# control bits, in hexadecimal.
acs() {
    printf '%256s\x01\x00\x01\x14%60s\x0d\x00\x01\x00\x5f\x00%b\x00%3768s' '' '' "\\x$2" '' \
        >"$BUS/0000:$1/config"
}

# process PID NAME UID SOFT HARD: the limits are of locked memory.
process() {
    put "root/proc/$1" comm="$2" status="$(printf 'Name:\t%s\nUid:\t%s\t%s\n' "$2" "$3" "$3")"
    printf '%-25s %-20s %-20s %-10s\n' Limit 'Soft Limit' 'Hard Limit' Units \
        'Max open files' 1024 524288 files 'Max locked memory' "$4" "$5" bytes >"root/proc/$1/limits"
}

# Two PCIe switches, each with a GPU and a NIC. The GPUs are where the stand-in for NVML has them.
#   00:0N.0 -- 0N:00.0 +- 0N+2:00.0 -- N0:00.0 GPU
#                      +- 0N+2:01.0 -- N1:00.0 NIC
healthy_machine() {
    local n switch
    for n in 1 2; do
        switch=00:0$n.0/0$n:00.0
        bridge "00:0$n.0"
        bridge "$switch"
        bridge "$switch/0$((n + 2)):00.0"
        bridge "$switch/0$((n + 2)):01.0"
        acs "0$((n + 2)):00.0" 00
        acs "0$((n + 2)):01.0" 00
        gpu "$switch/0$((n + 2)):00.0/${n}0:00.0"
        nic "$switch/0$((n + 2)):01.0/${n}1:00.0" "mlx5_$((n - 1))"
    done
    device 00:09.0 030000 1a03 2000 # the BMC's console
    device 00:0a.0 020000 8086 1521 # plain Ethernet
    put root/sys/module/nvidia version=550.90.07
    put root/sys/module/nvidia_peermem version=550.90.07
    put root/proc/sys/kernel osrelease=5.15.0-119-generic
    put root/proc/driver/nvidia version='NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.90.07'
    process self pentad 1000 unlimited unlimited
    process 812 slurmd 0 unlimited unlimited
}
