# pentad-train under `pentad supervise`, through long-run.sbatch, on a real Slurm.
# shellcheck disable=SC2016 # shells in the sandbox expand these

load requeue
load ../slow

RUN=("${TINY[@]}" --seq 8 --steps 40 --checkpoint-every 4)

# In the job's first start, this pentad-train reads its data so slowly that it cannot finish.
setup() {
    cd "$BATS_TEST_TMPDIR" || return
    mkdir bin
    cat >bin/pentad-train <<END
#!/bin/bash
echo \$\$ \$PPID >"pids-\$SLURMD_NODENAME"
((SLURM_PENTAD_RESTARTS)) || export LD_PRELOAD=$SLOW/slow-files.so SLOW_PATH=text.txt SLOW_MS=100
export PENTAD_SIM_WRONG_SUMS=failing-\$SLURMD_NODENAME
exec $(printf %q "$(command -v pentad-train)") "\$@"
END
    chmod +x bin/pentad-train
}

# survives NODES SPARES SABOTAGE OPTION...: after the first save, that script runs with $rank and
# $stepd as the processes on $victim. The job must finish without a requeue. Leaves `record`.
survives() {
    NODES=$1 SPARES=$2 SABOTAGE=$3 cluster "${@:4}" <<'END'
job=$(PATH=$PWD/bin:$PATH submit c "$NODES" --parallel-layout="timeout=${TIMEOUT:-120}" "$LONG_RUN" c "$@")
await compgen -G 'c/step-*'
victim=${VICTIM:-n3}
read -r rank stepd <"pids-$victim"
eval "$SABOTAGE"
await has "$job" 'JobState=(COMPLETED|FAILED|PENDING)'
has "$job" 'JobState=COMPLETED.*Restarts=0'
cp "c/record-$job.jsonl" record
END
    cat record
}

# ended CAUSE KEY NODE STARTS: the first start ended so, and the second finished.
ended() {
    jq -es --arg cause "$1" --arg key "$2" --arg node "$3" --arg starts "$4" '
        map(select(.event == "end")) as $ends | ($ends | map(.cause)) == [$cause, "done"]
        and $ends[0][$key] == $node
        and (map(select(.event == "start") | .nodes) | join(" ")) == $starts' record
    grep 'resuming after step' c.log
}

like_unbroken() {
    [[ -e $BATS_FILE_TMPDIR/whole.jsonl ]] ||
        on 2 dp=2 "${RUN[@]}" --no-save --checkpoint-every default --metrics "$BATS_FILE_TMPDIR/whole.jsonl"
    identical c/metrics.jsonl "$BATS_FILE_TMPDIR/whole.jsonl"
}

@test "a spare takes over from a killed rank" {
    survives 3 1 'kill -KILL $rank' "${RUN[@]}"
    ended 'blamed rank' blamed n3 'n[1,3] n[1-2]'
    like_unbroken
}

@test "a spare takes over from a frozen rank, even the first" {
    TIMEOUT=8 VICTIM=n1 survives 3 1 'kill -STOP $rank' "${RUN[@]}"
    ended 'blamed rank' blamed n1 'n[1,3] n[2-3]'
    like_unbroken
}

@test "a spare takes over from a lost node, before Slurm has missed it" {
    # The job stays COMPLETING until the controller gives the node up.
    survives 3 1 'kill -KILL $(<"${SLURM_CONF%/*}/n/n3/slurmd.pid") $stepd $rank
        await has "$job" JobState=COMPLET
        scontrol update NodeName=n3 State=DOWN Reason=lost' "${RUN[@]}"
    ended 'lost node' lost n3 'n[1,3] n[1-2]'
    like_unbroken
}

@test "with no spare, the loss of a slurmd leaves as many replicas as divide the batch" {
    # The rank trains on until the controller gives the node up, as it would after SlurmdTimeout.
    survives 4 0 'kill -KILL $(<"${SLURM_CONF%/*}/n/n3/slurmd.pid")
        scontrol update NodeName=n3 State=DOWN Reason=lost' "${RUN[@]}" --batch 4
    ended 'lost node' lost n3 'n[1-4] n[2,4]'
    alone "${RUN[@]}" --batch 4 --metrics whole.jsonl
    same_metrics <(results c/metrics.jsonl) whole.jsonl 1e-4
}

@test "a GPU that begins to give wrong sums is caught at the next save, and its work is dropped" {
    need_simulator
    local options=(--backend cuda-sim --deterministic --model "$MODELS/gpu-llama.json" --data "$TEXT"
        --seq 8 --batch 2 --steps 12 --lr 1e-3)
    survives 3 1 'touch failing-n3' "${options[@]}" --checkpoint-every 4 --keep 1
    ended 'blamed rank' blamed n3 'n[1,3] n[1-2]'
    local step
    step=$(sed -n 's/.*rank 1 on n3: GPU 0, .* wrong answers: .* step \([0-9]*\) is set aside.*/\1/p' c.log)
    grep "resuming after step $((step - 4))," c.log
    compgen -G "c/set-aside-0*$step-*/manifest.json"
    [[ $(echo c/step-*) == c/step-00000012 ]]
    on 2 dp=2 "${options[@]}" --no-save --metrics whole.jsonl
    identical c/metrics.jsonl whole.jsonl
}

@test "wrong sums in the last steps leave no export, and the same GPU cannot start again" {
    need_simulator
    local options=(--backend cuda-sim --model "$MODELS/gpu-llama.json" --data "$TEXT" --seq 8 --batch 2
        --steps 2 --checkpoint c --export out)
    export PENTAD_SIM_WRONG_SUMS=$PWD/failing
    hold 2 dp=2 "${options[@]}"
    touch failing
    release 1
    (($(grep -c 'has begun to give wrong answers: .* step 2 is set aside' log) == 1))
    [[ ! -e out && -z $(saved c) ]]
    refused 1 'GPU 0, .* failed its check before the first step' pentad-train "${options[@]}"
}
