# Hostile and broken values. A case is a function of the seed and its number alone.
#
# Every path stays below the current directory, which `furnish` prepares, and no value can name another
# host, a real interface but lo, or a meeting to call. A shell that ran one would make `executed`.
# shellcheck disable=SC2016,SC2034,SC2154 # nothing here is to expand; `take` sets the case

NOISE=('%s%s%s%n' '%9999999d' '%n%n' '%1$p' $'\e[2J\e]0;x\a' $'\r' $'\t' $'\x01\x7f' $'\n' ' '
    $'\xff\xfe' $'\xc0\xaf' $'\xed\xa0\x80' $'\xe2\x80\xae' $'\xc2\x9b' $'\xf0\x9f'
    '$(>executed)' '`>executed`' ';>executed;' '|tee${IFS}executed' "'\$(>executed)'" '";>executed;"'
    '&' '*' "\\" '=' '==' ':' '#' '--help' '-' '[1-99999999]' '${HOME}')
NUMBERS=(0 -1 1 2 3 +2 02 0x2 2.0 2e0 65536 4194304 4194305 2147483647 2147483648 -2147483649
    4294967298 9223372036854775807 18446744073709551618 nan inf '')
KEYS=(dp tp pp cp ep etp world seq batch mbs zero vpp split shares order dtype schedule recompute stack
    bind timeout auto per-node strict off)
# Each passes for a step of two tasks, or fails only on the nodes.
PLAUSIBLE=(dp=2 tp=2 pp=2 cp=2 ep=2 ' TP = 2 ,,' 'pp=2,split=1:1' 'shares=1:1000' 'pp=2,vpp=1024' auto
    per-node 'tp=2,strict' 'seq=1048576,batch=1048576' 'tp=2,stack=megatron' 'zero=3,stack=deepspeed'
    'order=pp-dp-cp-tp' 'bind=none,dtype=fp8' 'auto,seq=1,batch=2' 'pp=2,schedule=zero-bubble')
THINGS=(fifo null full zero directory loop dangling gone gone/deeper empty binary deep.json cut.json
    vast.json sparse config.json config.json/below)
LAUNCHERS=(silent fails crashes floods babbles half meddles stalls)

# All are made here, so that no case can spoil anything else.
furnish() {
    mkdir -p files/directory launchers
    mkfifo files/fifo
    ln -s /dev/null /dev/full /dev/zero files
    ln -s loop files/loop
    ln -s nowhere/at/all files/dangling
    launcher_that silent 'exit 0'
    launcher_that fails 'exit 255'
    launcher_that crashes 'ulimit -c 0; kill -ABRT $$'
    launcher_that floods 'exec cat /dev/zero >&3'
    launcher_that babbles 'printf "C99999999999\0S\0S=\0U\0\377" >&3'
    launcher_that half 'printf "SRANK=0\0E" >&3'
    launcher_that meddles 'printf "SLD_PRELOAD=x\0E\0" >&3'
    launcher_that stalls 'exec sleep 600'
    restock
}

launcher_that() {
    printf '#!/bin/bash\n%s\n' "$2" >"launchers/$1"
    chmod +x "launchers/$1"
}

# A report may have overwritten these.
restock() {
    local config
    config=$(<"$MODELS/llama/config.json")
    : >files/empty
    printf '\0\377\376\0%.0s' {1..99} >files/binary
    printf '[%.0s' {1..9999} >files/deep.json
    echo "${config:0:99}" >files/cut.json
    echo "${config//: [1-9]/: 4611686}" >files/vast.json
    echo "$config" >files/config.json
    rm -f files/gone files/sparse
    truncate -s 5G files/sparse
}

# draw COUNT sets `drawn` below it. Bash's own $RANDOM differs between releases.
draw() {
    state=$(((state + 0x9e3779b9) & 0xffffffff))
    state=$(((state ^ state >> 16) * 0x45d9f3b & 0xffffffff))
    drawn=$(((state ^ state >> 16) % $1))
}

# These add to `value`.
add_one_of() {
    draw $#
    value+=${*:drawn+1:1}
}

add_noise() {
    local run
    draw 8
    case $drawn in
    0) draw 17 && printf -v run "%0$((1 << drawn))d" 7 && value+=$run ;;
    1) add_one_of "${NOISE[@]}" && add_noise ;;
    *) add_one_of "${NOISE[@]}" ;;
    esac
}

add_item() {
    add_one_of "${KEYS[@]}"
    draw 8
    case $drawn in
    0) add_noise ;;
    1 | 2) value+='=' && add_noise ;;
    3) value+='=' && add_one_of "${NUMBERS[@]}" && value+=: && add_one_of "${NUMBERS[@]}" ;;
    *) value+='=' && add_one_of "${NUMBERS[@]}" ;;
    esac
}

add_broken_spec() {
    draw 4
    case $drawn in
    0) add_noise ;;
    1) add_item && value+=, && add_item ;;
    2) add_one_of "${PLAUSIBLE[@]}" && value+=, && add_item ;;
    3) add_item ;;
    esac
}

add_path() {
    value+=files/
    draw 5
    if ((drawn < 3)); then add_one_of "${THINGS[@]}"; else add_noise; fi
}

add_site_argument() {
    draw 12
    case $drawn in
    0) add_noise ;;
    1) add_one_of launcher exchange node fabric timeout interface ports defaults && add_one_of '' = s=1 ;;
    2 | 3) value+=launcher=$PWD/launchers/ && add_one_of "${LAUNCHERS[@]}" ;;
    4) value+=launcher=$PWD/ && add_path ;;
    5) value+=node=$PWD/ && add_path ;;
    6) value+=fabric=$PWD/ && add_path ;;
    7) value+=timeout= && add_one_of "${NUMBERS[@]}" ;;
    8) value+=interface=lo && add_noise ;;
    9) value+=ports= && add_one_of "${NUMBERS[@]}" 23000 && value+=- && add_one_of "${NUMBERS[@]}" ;;
    10) value+=defaults= && add_broken_spec ;;
    11) add_one_of exchange= node=. fabric=. launcher=. && add_noise ;;
    esac
    value=${value//$'\n'/ }
}

# take NAME COMMAND...: runs COMMAND for a fresh value, and puts that in NAME.
take() {
    local value=
    "${@:2}"
    printf -v "$1" %s "$value"
}

# make_case SEED NUMBER sets these, of which the last five may be left unset:
#   client   srun or sbatch
#   route    options; relay, for variables set behind srun's back; site; or nodes, for a
#            plugstack.conf that only they have
#   nodes, mpi, kind (optional or required), layout, model, report, meeting, argument
make_case() {
    local state=$1 drawn
    unset model report meeting argument
    draw 1 && state=$((state + $2)) && draw 1
    take client add_one_of srun srun srun sbatch
    take route add_one_of options options options options relay relay site site nodes
    take nodes add_one_of 1 1 1 2
    take mpi add_one_of none none none none "${MPI_TYPES##* }"
    take kind add_one_of optional required
    take layout add_one_of "${PLAUSIBLE[@]}"
    draw 7
    case $route:$drawn in
    site:* | nodes:*) layout=bind=none && take argument add_site_argument ;;
    relay:0) take meeting add_one_of : tcp:0:x tcp:65536:%n ::: "local:-1:$(printf %032d 0)" ;;
    *:[0-2]) take layout add_broken_spec ;;
    *:[34]) take model add_path ;;
    *:5) take report add_path ;;
    *:6) model=files/config.json && take report add_path ;;
    esac

    # These two are ended by a deadline. Through PMIx that takes minutes.
    if [[ ${report-} == files/fifo || ${argument-} == */stalls ]]; then
        layout=timeout=1 mpi=none
    fi
}
