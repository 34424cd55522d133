#!/usr/bin/env bats
# pentad doctor under srun, but for the collectives: see tests/worker/links.bats.
# shellcheck disable=SC2154 # bats sets stderr

load helpers
load doctor-step

@test "the odd node is named once, under each exchange and in a placed step" {
    need_slurm
    for node in n1 n2 n3 n4; do
        mkdir -p $node/proc/sys/kernel
        echo 6.8.0 >$node/proc/sys/kernel/osrelease
    done
    echo 5.15.0 >n3/proc/sys/kernel/osrelease
    in_sandbox <<'EOF'
for mpi in $MPI_TYPES; do
    srun -N4 --ntasks-per-node=2 --mpi=$mpi pentad doctor $ONLY_STEP --root %n --json
done
srun -N4 --gpus-per-node=1 --parallel-layout=per-node pentad doctor $ONLY_STEP --root %n --json
EOF
    [[ $status == 0 ]]
    diff <(found odd-node doubtful) <(for _ in $MPI_TYPES placed; do
        echo 'n3: kernel is 5.15.0, but 6.8.0 on 3 of the 4 nodes of this type'
    done)
}

@test "a directory is measured, a node that sees another is named, and nothing is left behind" {
    need_slurm
    mkdir shared own
    mkdir n1 n2 n3
    ln -s ../shared n1/data
    ln -s ../own n2/data
    ln -s ../shared n3/data
    in_sandbox <<'EOF'
srun -w 'n[1-3]' bash -c 'cd $SLURMD_NODENAME; exec "$@"' - pentad doctor $ONLY_STEP --folder data --json
EOF
    [[ $status == 0 && $(found folder sound) == 'n[1-3]: '* ]]
    [[ $(found folder-shared doubtful) == 'n2: data is not the directory that 2 of the 3 nodes share' ]]
    [[ $(jq -r '[.rates[] | select(.low_bytes_per_second > 0).subject] | join(" ")' <<<"$output") == 'write read' ]]
    [[ -z $(find shared own -mindepth 1) ]]
}

@test "every task exits with the step's verdict, after the first has spoken" {
    need_slurm
    in_sandbox <<'EOF'
srun -w 'n[1-2]' bash -c '"$@"; echo $? >$SLURMD_NODENAME' - pentad doctor $ONLY_STEP --folder absent >/dev/null
srun -w 'n[1-2]' --kill-on-bad-exit pentad doctor $ONLY_STEP --folder absent --json
EOF
    [[ $status != 0 && $(<n1) == 1 && $(<n2) == 1 ]]
    [[ $(found folder faulty) == 'n[1-2]: cannot make a file in absent: No such file or directory' ]]
}

@test "a directory that hangs is a finding, outside a step too" {
    local slow=$PENTAD_BUILDDIR/tests/worker/.libs/slow-files.so
    [[ -e $slow ]] || skip "built without the worker"
    [[ $PENTAD_SANITIZERS == no ]] || skip "AddressSanitizer must be loaded first"
    mkdir data
    SLOW_PATH=.pentad-doctor- SLOW_MS=-1 LD_PRELOAD=$slow run -1 --separate-stderr \
        pentad doctor "$ONLY_STEP" --folder data --timeout 3 --json
    [[ $(found folder faulty) == 'null: the test of data did not end within 3 s' ]]
    [[ -z $(ls -A data) ]]
}

@test "a node that never comes is named" {
    need_slurm
    in_sandbox <<'EOF'
srun -w 'n[1-2]' --mpi=none bash -c '[[ $SLURMD_NODENAME == n2 ]] && exec sleep 100
    exec "$@"' - pentad doctor $ONLY_STEP --timeout 1
EOF
    [[ $status != 0 && -z $output ]]
    said_once 'did not arrive*on n2'
}

@test "without the worker the links are left unchecked" {
    need_slurm
    mkdir bin
    cp "$(command -v pentad)" bin
    in_sandbox <<'EOF'
srun -w 'n[1-2]' --parallel-layout=dp=2 env PATH=/nowhere bin/pentad doctor $ONLY_STEP --json
EOF
    [[ $status == 0 && $(found link-rate unchecked) == 'n[1-2]: '*'pentad-train is not installed' ]]
}

@test "options that cannot apply are refused once" {
    need_slurm
    run -2 pentad doctor --layout tp=2
    [[ $output == *'start the doctor under srun'* ]]
    run -2 pentad doctor --backend cpu
    [[ $output == *'add --layout SPEC'* ]]
    in_sandbox <<<'srun -N2 --parallel-layout=pp=2 pentad doctor --layout tp=2'
    refused '--layout tp=2 is not the layout that the tasks were placed for'
}
