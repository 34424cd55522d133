#!/usr/bin/env bats
# pentad sandbox itself.
# shellcheck disable=SC2016 # shells in the sandbox expand these
# shellcheck disable=SC2154 # start_busy_sandbox sets directory

load helpers
load sandbox

@test "the default cluster, and the command's input, environment and exit status" {
    in_sandbox <<'END'
sinfo -h -o '%N %G %T'
srun -N4 printenv SLURM_TOPOLOGY_ADDR
echo $PENTAD_BACKEND
exit 42
END
    [[ $status == 42 && -z $(messages) ]]
    printed 'n[1-4] gpu:4 idle' spine.leaf0.n{1,3} spine.leaf1.n{2,4} cpu

    PENTAD_BACKEND=mine SLURM_JOB_ID=99 run --separate-stderr -0 \
        pentad sandbox -- srun sh -c 'echo $(cat) $PENTAD_BACKEND' <<<hello
    printed 'hello mine'
}

@test "nodes of several kinds, on the user's switches" {
    mkdir 'a directory'
    cp "$PENTAD_SRCDIR/tests/topology/node/node.xml" 'a directory'
    printf 'SwitchName=%s\n' 'x Nodes=big1,small' 'y Nodes=big2' 'top Switches=x,y' >'a directory/tree'
    in_sandbox --nodes 'big[1-2]:dgx-h100' --nodes 'small:a directory/node.xml' \
        --fabric 'a directory/tree' <<'END'
sinfo -h -N -o '%N %G' | grep big
srun -N3 --chdir=/ --parallel-layout=dp=3 sh -c 'echo $SLURM_TOPOLOGY_ADDR $RANK'
END
    succeeded_quietly
    printed 'big1 gpu:8' 'big2 gpu:8' 'top.x.big1 0' 'top.x.small 1' 'top.y.big2 2'
}

@test "blocks, which an older Slurm cannot read, still order the nodes" {
    printf 'BlockName=%s\n' 'a Nodes=n1,n3' 'b Nodes=n2,n4' >blocks
    in_sandbox --nodes 'n[1-4]:pretend' --fabric blocks <<'END'
srun -N4 --parallel-layout=pp=2 sh -c 'echo $SLURMD_NODENAME $RANK'
END
    printed 'n1 0' 'n3 1' 'n2 2' 'n4 3'
}

@test "two sandboxes run at once on one network, and neither takes the other's key" {
    start_busy_sandbox --host-network
    in_sandbox --host-network <<END
squeue -h
srun -N4 --parallel-layout=dp=4 true
munge -n -S "\${SLURM_CONF%/*}/munge.socket" | unmunge -S "$directory/munge.socket" || echo refused
END
    succeeded_quietly
    printed refused
    [[ $(stat -c %a "$directory" "$directory/munge.key") == $'700\n600' ]]
}

@test "Slurm listens on loopback alone, srun and slurmstepd included" {
    command -v ss >/dev/null || skip "ss is not installed"
    in_sandbox <<'END'
srun -N1 --parallel-layout=dp=1 ss -Hltnp >listeners
END
    # shellcheck disable=SC2154 # bats sets it
    [[ $stderr != *'every interface'* ]] || skip "no namespaces, and the host name is not 127.0.0.1"
    local programs=(slurmctld slurmd srun)
    [[ $MPI_TYPES != *pmix* ]] || programs+=(slurmstepd) # which listens only for PMIx
    for program in "${programs[@]}"; do
        grep -q "\"$program\"" listeners
    done
    # The machine's own may show too, where the network is shared.
    [[ $(grep -E '"(slurm|srun)' listeners | awk '{ sub(/:[0-9]+$/, "", $4); print $4 }' |
        sort -u) == 127.0.0.1 ]]
}

@test "where the kernel allows it, the sandbox has a network of its own" {
    unshare --user --map-root-user --net ip link add spare type bridge ||
        skip "the kernel does not allow it"
    in_sandbox <<<'readlink /proc/self/ns/net; ip -o link show up | cut -d: -f2'
    [[ ${lines[0]} != "$(readlink /proc/self/ns/net)" && ${lines[*]:1} == ' lo' ]]
}

@test "nothing outlives a command that ends with work still running" {
    in_sandbox <<'END'
srun sh -c 'echo $$ >task; exec sleep 600' &>/dev/null &
setsid sleep 600 &>/dev/null &
wait_for test -s task
echo "${SLURM_CONF%/*}" $! $(cat task "${SLURM_CONF%/*}"/{*.pid,n/*/slurmd.pid})
END
    local words
    read -ra words <<<"$output"
    ((${#words[@]} == 9))
    all_gone "${words[@]}"
}

@test "nothing outlives Ctrl-C, SIGTERM or SIGKILL" {
    local target pids
    for target in INT:group TERM:front KILL:front KILL:group KILL:keeper; do
        start_busy_sandbox
        mapfile -t pids < <(descendants "$front")
        ((${#pids[@]} >= 12))
        case ${target#*:} in
        group) kill "-${target%:*}" -- "-$front" ;;
        front) kill "-${target%:*}" "$front" ;;
        keeper) kill "-${target%:*}" "${pids[0]}" ;;
        esac
        if wait "$front"; then false; fi
        front=
        wait_for all_gone "$directory" "${pids[@]}"
    done
}

@test "with --node-addresses, only the right address reaches a node" {
    need_node_addresses
    in_sandbox --node-addresses <<'END'
srun -N2 -w 'n[2-3]' sh -c 'echo $(hostname) $(hostname -i)'
srun -w n3 perl -MIO::Socket::INET -e '$l = IO::Socket::INET->new(LocalPort => 7000, Listen => 5);
    open F, ">listening"; sleep 600' &>/dev/null &
wait_for test -e listening
srun -w n2 bash -c 'for host in localhost n1 n2 n3; do
    if (: <>/dev/tcp/$host/7000) 2>/dev/null; then echo $host answers; fi; done'
END
    succeeded_quietly
    printed 'n2 198.18.0.2' 'n3 198.18.0.3' 'n3 answers'
}

@test "--node-addresses is refused on the machine's network, and for many nodes" {
    run --separate-stderr pentad sandbox --node-addresses --host-network -- echo started
    refused 'give only one'
    run --separate-stderr pentad sandbox --node-addresses --nodes 17:pretend -- echo started
    refused 'at most 16 nodes, not 17'
}

@test "with --cgroups, a task has only its own GPUs and CPUs" {
    need_harsh
    in_sandbox --cgroups <<'END'
srun -N1 -n2 --gpus-per-task=2 bash -c 'echo task $SLURM_PROCID $(open_gpus)'
srun -n1 bash -c 'echo none $(open_gpus) $(env -u OMP_NUM_THREADS nproc)'
END
    succeeded_quietly
    printed 'task 0 0,1' 'task 1 2,3' 'none 1'
}

@test "a daemon that cannot start is quoted" {
    mkdir bin
    printf '#!/bin/sh\necho "fatal: out of luck"\nexit 1\n' >bin/slurmd
    chmod +x bin/slurmd
    PATH=$PWD/bin:$PATH run --separate-stderr -1 pentad sandbox -- true
    said_once "slurmd stopped*fatal: out of luck"
}

@test "an ordinary user runs one from a copy of the installation, and is kept out of root's" {
    ((EUID == 0)) || skip "the other tests have run as an ordinary user"
    copy=$(mktemp -d /tmp/pentad-copy.XXXXXX)
    cp -R "$(dirname "$(command -v pentad)")/.." "$copy/a prefix"
    chmod -R a+rX "$copy"
    local as_nobody=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups
        env -i -C "$copy" PATH="$(dirname "$(command -v srun)"):/usr/bin:/bin")

    run --separate-stderr "${as_nobody[@]}" "a prefix/bin/pentad" sandbox -- \
        srun -N2 --gpus-per-node=1 --parallel-layout=pp=2 sh -c 'echo $RANK $(id -un)'
    succeeded_quietly
    printed '0 nobody' '1 nobody'

    if "${as_nobody[@]}" unshare -Urnm "$(command -v ip)" link add type veth; then
        run --separate-stderr -0 "${as_nobody[@]}" "a prefix/bin/pentad" sandbox --node-addresses -- \
            srun -w n2 hostname -i
        printed 198.18.0.2
    fi
    run --separate-stderr "${as_nobody[@]}" "a prefix/bin/pentad" sandbox --cgroups -- echo started
    refused '--cgroups'

    start_busy_sandbox
    run ! "${as_nobody[@]}" munge -n -S "$directory/munge.socket"
    [[ $output == *'Permission denied'* ]]
}
