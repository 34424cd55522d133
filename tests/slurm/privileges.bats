#!/usr/bin/env bats
# What happens as root on a node, seen with strace, in a sandbox of root's with a job of nobody's.
# shellcheck disable=SC2016,SC2034 # shells in the sandbox expand these

load helpers
load site

need_root() {
    ((EUID == 0)) || skip "needs root, to run a job as another user"
    setpriv --reuid=nobody true || skip "needs setpriv and the user nobody"
    export TMPDIR=/tmp # which any user can enter
}

need_strace() {
    need_root
    strace -o /dev/null true || skip "needs strace, and leave to use ptrace"
}

# The rest is for scripts in a sandbox. The munge key stays root's.
let_nobody_in() {
    local file
    SANDBOX=${SLURM_CONF%/*} THEIRS=${SLURM_CONF%/*}/theirs
    plugin optional pentad-apply.so
    for file in pentad pentad.so; do # the build directory may be closed to others
        cp --remove-destination "$(readlink -f "$SANDBOX/$file")" "$SANDBOX/$file"
    done
    mkdir "$THEIRS"
    cp "$MODELS/llama/config.json" "$THEIRS/named-model.json"
    chown -R nobody "$THEIRS"
    chmod a+rx "$SANDBOX" "$SANDBOX"/{n,n/n1,pentad,*.so}
    chmod a+r "$SANDBOX"/*.conf
    NAMING=(--parallel-layout=dp=2 "--parallel-layout-model=$THEIRS/named-model.json"
        "--parallel-layout-report=$THEIRS/named-report.json")
}

as_nobody() {
    (cd "$THEIRS" && setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "$@")
}

# is_over NAME SLURMD: the job has gone, and of all that were traced only slurmd's threads are left.
is_over() {
    local file
    [[ -z $(squeue -h) ]] || return
    for file in "$1".trace.*; do
        [[ -e /proc/$2/task/${file##*.} ]] || has_ended "${file##*.}" || return
    done
}

# trace NAME COMMAND...: writes to NAME what slurmd and all its offspring do meanwhile.
trace() {
    local tracer slurmd
    slurmd=$(<"$SANDBOX/n/n1/slurmd.pid")
    strace -ff -o "$1.trace" -s 4096 -e signal=none -e trace='%file,%process,/^set.*uid$' \
        -p "$slurmd" 2>"$1.log" &
    tracer=$!
    wait_for grep -qs attached "$1.log"
    "${@:2}"
    wait_for is_over "$1" "$slurmd"
    kill "$tracer"
    wait "$tracer" || true
    awk -f "$PENTAD_SRCDIR/tests/slurm/credentials.awk" "$1".trace.* >"$1"
}
export -f let_nobody_in as_nobody is_over trace

# The programs run and the files opened as root, less job ids, pids and the like; and how many forks.
done_as_root() {
    grep -E '^root (open|exec) ' "$1" | grep -v -E '/pentad(-apply)?\.so$' |
        sed -E 's/[0-9]+/N/g' | sort -u
    grep -c '^root fork' "$1"
}

# kept_from_root TRACE BASELINE prints what is wrong.
kept_from_root() {
    local wrong=0
    grep -E '^root .*(/named-|/pentad$)' "$1" && wrong=1
    diff <(done_as_root "$2") <(done_as_root "$1") || wrong=1
    return "$wrong"
}

# The trace has reached the tasks, and follows them out of root.
saw_the_launch() {
    grep -q '^root exec .*/slurmstepd$' "$1"
    [[ $(grep -c '^user exec .*/pentad$' "$1") == 2 ]]
    grep -q '^user open .*/named-model.json$' "$1"
    grep -q '^user open .*/named-report.json' "$1"
}

@test "as root, a step with the options opens and runs only what it would without the plugins" {
    need_strace
    in_sandbox --nodes 1:pretend <<'END'
let_nobody_in
cp "$SANDBOX/plugstack.conf" ours
for mpi in $MPI_TYPES; do
    : >"$SANDBOX/plugstack.conf"
    trace without-$mpi as_nobody srun -n2 --mpi=$mpi true
    cp ours "$SANDBOX/plugstack.conf"
    trace with-$mpi as_nobody srun -n2 --mpi=$mpi "${NAMING[@]}" true
done
stat -c %U "$THEIRS/named-report.json"
END
    succeeded_quietly
    printed nobody
    for mpi in $MPI_TYPES; do
        saw_the_launch "with-$mpi"
        kept_from_root "with-$mpi" "without-$mpi"
    done
}

@test "so does a batch job, whose options Slurm hands to the plugin as root" {
    need_strace
    in_sandbox --nodes 1:pretend <<'END'
let_nobody_in
submit() { as_nobody sbatch -Q -n2 -o /dev/null "$@" --wrap 'srun --mpi=none true'; }
trace without submit
trace with submit "${NAMING[@]}"
END
    succeeded_quietly
    saw_the_launch with
    kept_from_root with without
}

@test "the check catches a plugin that runs a program, or opens the model with root in reach" {
    need_strace
    in_sandbox --nodes 1:pretend <<'END'
let_nobody_in
trace without as_nobody srun -n2 --mpi=none true
plugin optional "$CARELESS"
trace with as_nobody srun -n2 --mpi=none "${NAMING[@]}" true
END
    succeeded_quietly
    run -1 kept_from_root with without
    [[ ${lines[0]} == 'root open '*/named-model.json && $output == *'> root exec /bin/sh'* ]]
}

@test "files that only root may touch stay so, even when root runs srun for the user" {
    need_root
    in_sandbox --nodes 1:pretend <<'END'
let_nobody_in
cd "$THEIRS"
install -m 600 named-model.json "$SANDBOX/secret.json"
ln -s "$SANDBOX/secret.json" link.json
# Such a job must not be queued: the news of its start is sealed for the user, and root cannot read it.
is_idle() { [[ -z $(squeue -h) ]]; }
with_uid() { wait_for is_idle && srun --uid=nobody --gid="$(id -g nobody)" "$@"; }
for_nobody=with_uid
with_uid true 2>/dev/null || for_nobody='as_nobody srun' # later releases have dropped --uid
for srun in 'as_nobody srun' "$for_nobody"; do
    for option in model report; do
        $srun -n2 --mpi=none --parallel-layout=dp=2 --parallel-layout-$option=link.json id || echo $?
    done
done
cmp named-model.json "$SANDBOX/secret.json"
END
    [[ $status == 0 && $(messages | grep -c 'link.json.*Permission denied') == 4 ]]
    printed 2 2 2 2
}

@test "the launcher gets no descriptor that slurmstepd or another plugin has left open" {
    in_sandbox --nodes 1:pretend <<'END'
plugin optional "$CARELESS"
export LEAK='ls -l /proc/$$/fd | grep -c config.json'
launcher 'eval "$LEAK"; readlink /proc/$$/fd/0; exec "$REAL" "$@"'
srun -n1 --parallel-layout=dp=1 --parallel-layout-model="$MODELS/llama/config.json" sh -c "$LEAK"
END
    succeeded_quietly
    [[ ${lines[*]} == '0 /dev/null 1' ]]
}

@test "a forged PENTAD_KEPT can set none of Slurm's variables, no library and no CPU" {
    in_sandbox --nodes 1:pretend <<'END'
plugin required pentad-apply.so
for entry in SRANK=7 SSLURM_JOB_UID=0 USLURM_JOB_UID SLD_PRELOAD=none.so C0; do
    REPLY=$(printf '%s\0E\0' $entry | od -An -tx1 | tr -d ' \n') \
        salloc -Q -n1 sh -c 'PENTAD_KEPT=$SLURM_JOB_ID.0.0:$REPLY srun printenv RANK' || echo stopped
done
END
    [[ ${lines[*]} == '7 stopped stopped stopped stopped' ]]
    [[ $(messages | grep -c 'PENTAD_KEPT is garbled') == 4 ]]
}
