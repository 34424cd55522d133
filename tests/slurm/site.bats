#!/usr/bin/env bats
# The arguments in plugstack.conf, and what becomes of a mistake there.
# shellcheck disable=SC2016 # shells in the sandbox expand these

load helpers
load site

ONE_NODE=(--nodes 1:pretend)

# each_is_refused <<<'ARGUMENT PATTERN', one to a line. Each stops a step with a layout, with one
# message that names the file, and no other job, whether the plugin is optional or required.
each_is_refused() {
    local pattern kind line=0 said
    cat >mistakes
    in_sandbox "${ONE_NODE[@]}" <<'END'
conf=${SLURM_CONF%/*}/plugstack.conf
line=$(cut -d' ' -f2- "$conf")
for kind in optional required; do
    while read -r argument _; do
        echo "$kind $line $argument" >"$conf"
        srun --mpi=none true </dev/null
        if srun -n2 --mpi=none --parallel-layout=dp=2 echo started </dev/null; then exit 1; fi
    done <mistakes
done
END
    mapfile -t said < <(messages)
    [[ $status == 0 && -z $output && ${#said[@]} == $((2 * $(wc -l <mistakes))) ]]
    for kind in optional required; do
        while read -r _ pattern; do
            echo "$kind: $pattern"
            # shellcheck disable=SC2053 # it is a pattern
            [[ ${said[line]} == *plugstack.conf* && ${said[line]} == *$pattern* ]]
            line=$((line + 1))
        done <mistakes
    done
}

@test "node=, with %n, describes each node, and interface= gives MASTER_ADDR" {
    ln -s dgx-a100 n1.node
    ln -s dgx-h100 n2.node
    in_sandbox <<'END'
site "node=$PWD/%n.node"
for node in n1 n2; do
    srun -w $node --gpus-per-node=1 --parallel-layout=dp=1 --parallel-layout-report=$node.txt true
done
srun -w n1,n2 --parallel-layout=dp=2 printenv MASTER_ADDR
END
    [[ $status == 0 ]]
    printed 127.0.0.1 127.0.0.1
    grep -q A100 n1.txt
    grep -q H100 n2.txt
}

@test "launcher= is what runs, the last of two counts, and it is given the site's arguments" {
    printf '#!/bin/sh\necho "$@"\n' >echoes
    chmod +x echoes
    in_sandbox "${ONE_NODE[@]}" <<'END'
site "launcher=$PWD/echoes" node=gb200 fabric=/f timeout=9 interface=lo ports=2000-2001 defaults=strict
srun --parallel-layout=dp=1 true
END
    [[ $output == *' --layout '*strict*' --node gb200 --fabric /f --timeout 9 --interface lo --ports 2000-2001 -- '*true ]]
}

@test "a malformed argument is refused where srun runs" {
    each_is_refused <<END
lancher=/x unknown argument 'lancher=/x'; did you mean 'launcher='?
verbose the arguments are launcher= exchange= node= fabric= timeout= interface= ports= defaults=
fabric fabric= needs a value
ports= ports= needs a value
launcher=bin/pentad launcher=bin/pentad: the path is relative
node=node.xml node=node.xml: the path is relative
fabric=topology.conf fabric=topology.conf: the path is relative
node=/$(printf %0600d 0) too long; keep each within 512 bytes
interface=ib0123456789abcdef over 15 bytes
timeout=86401 from 1 to 86400
timeout=5,strict not a number of seconds
defaults=strictt defaults=strictt: *did you mean 'strict'
defaults=tp=4 with defaults=tp=4 from plugstack.conf
END
}

@test "a file or an interface that is missing or malformed is refused on the node" {
    echo nonsense >nonsense
    mkfifo fifo
    each_is_refused <<END
node=$PWD/gone /gone
node=$PWD/nonsense /nonsense
node=$PWD/fifo /fifo
node=dgx-h1000 dgx-h100
fabric=$PWD/gone /gone
fabric=$PWD/nonsense /nonsense
interface=nowhere0 nowhere0*use one of: lo
END
}

@test "so is a launcher that is missing, cannot run, floods its reply or sets what is not ours" {
    script() { printf '#!/bin/bash\n%s\n' "$2" >"$1" && chmod +x "$1"; }
    script floods 'trap "" PIPE; while :; do printf "SRANK=%09999d\0" >&3; done'
    script rambles 'printf "SRANK=0\0E\0more" >&3'
    script meddles 'printf "SSLURM_JOB_UID=0\0E\0" >&3'
    touch plain
    each_is_refused <<END
launcher=$PWD/gone cannot run*No such file
launcher=$PWD/plain cannot run*Permission denied
launcher=$PWD cannot run*Permission denied
launcher=$PWD/floods replied with over 65536 bytes
launcher=$PWD/rambles garbled
launcher=$PWD/meddles garbled
END
}

@test "a launcher that hangs in every task is ended, with its reply open or closed, and is logged" {
    in_sandbox "${ONE_NODE[@]}" <<'END'
site timeout=1
launcher 'echo $$ >>pids; [ -z "$CLOSE" ] || exec 3>&-; exec sleep 600'
CLOSE=1 srun -n2 --mpi=none --parallel-layout=dp=2 echo started || echo $? &
srun -n2 --mpi=none --parallel-layout=dp=2 echo started || echo $?
wait
for pid in $(<pids); do wait_for has_ended $pid; done
logged n1 >log
END
    printed 1 1
    [[ $status == 0 && $(messages | wc -l) == 2 ]]
    [[ $(messages | grep -c 'n1: .*stalled for 13 s.*plugstack.conf') == 2 ]]
    [[ $(grep -c 'stalled for 13 s' log) == 2 ]]
}

@test "slurmd logs each mistake as it starts, and serves jobs all the same" {
    touch plain
    in_sandbox "${ONE_NODE[@]}" <<'END'
conf=${SLURM_CONF%/*}/plugstack.conf
start_with() {
    echo "required ${conf%/*}/pentad.so ${*:2}" >"$conf"
    plugin required pentad-apply.so $APPLY
    restart_slurmd n1
    logged n1 >$1
    srun true
}
start_with sound $(cut -d' ' -f3- "$conf") fabric=$PWD/plain:name defaults=split=1:2
APPLY=exchange=tcp start_with malformed exchnage=tcp
start_with absent timeout=5 timeout=6 launcher=$PWD/plain node=$PWD/gone/%n fabric=$PWD interface=no0
END
    succeeded_quietly
    head sound malformed absent
    [[ ! -s sound && $(cat malformed absent | grep -c '^pentad: plugstack.conf: ') == 7 ]]
    [[ $(<malformed) == *"did you mean 'exchange='"*"takes no arguments; move 'exchange=tcp'"* ]]
    [[ $(<absent) == *'timeout=5 has no effect'*'plain: Its mode'*'%n: No such'*'Not a regular'*no0* ]]
}

@test "arguments of pentad-apply.so do no harm" {
    in_sandbox "${ONE_NODE[@]}" <<'END'
plugin required pentad-apply.so %n%s launcher=/gone
srun --parallel-layout=dp=1 printenv RANK
END
    succeeded_quietly
    printed 0
}

@test "where hosts disagree, srun's defaults= count, and both the user and the admin are told" {
    in_sandbox <<'END'
site defaults=tp=2
split_off_login_node
site defaults=tp=4
SLURM_CONF=$LOGIN_CONF srun -w n1,n2 --ntasks-per-node=2 --parallel-layout=bind=none printenv PENTAD_TP_SIZE
logged n2 >log
END
    [[ $status == 0 ]]
    printed 2 2 2 2
    said_once "warning: plugstack.conf has '*defaults=tp=4' on this node"
    [[ $(<log) == "$(messages)" ]]
}

@test "a mistake that only the nodes have is told once by each, and logged" {
    in_sandbox <<'END'
split_off_login_node
site timeuot=5
export SLURM_CONF=$LOGIN_CONF
srun -w n1,n2 true
srun -w n1,n2 --ntasks-per-node=2 --parallel-layout=tp=2 echo started || status=$?
logged n2 >log
exit $status
END
    [[ $status == 2 && -z $output && $(messages | wc -l) == 2 ]]
    [[ $(messages | sort) == *"n1: plugstack.conf: unknown"*"n2: plugstack.conf: unknown"* ]]
    [[ $(<log) == *"did you mean 'timeout='?" ]]
}

@test "a mistake is named to one who starts pentad run, which it leaves without a rendezvous" {
    in_sandbox "${ONE_NODE[@]}" <<<'site ports=80; srun -n2 pentad run --layout dp=2 -- echo started'
    [[ $status == 2 && -z $output && $(messages) == 'pentad: warning: plugstack.conf: ports=80: '* ]]
}

@test "a relay variable that is too long stops the step, and one left in the shell is dropped" {
    in_sandbox "${ONE_NODE[@]}" <<'END'
SLURM_PENTAD_REFUSED=1 SLURM_PENTAD_MODEL=gone srun --parallel-layout=dp=1 true
srun -n2 --export=ALL,SLURM_PENTAD_LAYOUT=dp=$(printf %09999d 2) echo started
END
    refused "SLURM_PENTAD_LAYOUT is too long"
}
