# Ranks that die, freeze or stall: the job ends, with one message that blames the right one.
# shellcheck disable=SC2016 # the variables are the ranks'

load ../training
load ../slow

# ends RANKS LAYOUT SCRIPT OPTION...: the hindrances begin after the first steps.
ends() {
    local status=0
    hindered "$1" "$2" "SLOW_AFTER=run.jsonl; $3" --steps 100000 --stall-timeout 2 "${@:4}" ||
        status=$?
    ((status != 0 && status != 124))
}

# signal RANK SIGNAL: a script that sends it once the others know where the ranks are.
signal() {
    echo "((RANK == $1)) &&
        { (until [[ -s run.jsonl ]]; do sleep 0.1; done; sleep 0.7; kill -$2 \$\$) >/dev/null 2>&1 & }"
}

IN='in an? [a-z-]+ of the [a-z-]+ group'

@test "a rank that is stuck is blamed, not those that wait for it" {
    ends 4 tp=2,pp=2 '((RANK == 3)) && SLOW_COMPUTE_MS=-1'
    said "no progress for 2 s: rank 3 on n2 is stuck computing, at step [0-9]+; \
rank [12] waits for it $IN;.* --exclude=n2$"
}

@test "on the simulator too, where the hosts run ahead of their devices" {
    [[ -e $PENTAD_BUILDDIR/sim/pentad-backend-cuda-sim.so ]] || skip "no simulator"
    MODEL=$MODELS/gpu-overlap.json ends 2 tp=2 'SLOW_BACKEND=cuda-sim PENTAD_SIM_SEED=1
        ((RANK == 1)) && SLOW_COMPUTE_MS=-1' --seq 12 --batch 1
    said 'rank 1 on n1 is stuck computing.*rank 0 waits for it in .* of the tensor group'
}

@test "a collective that never finishes is blamed on its group" {
    ends 4 dp=2,tp=2 '((RANK > 1)) && SLOW_NETWORK_MS=-1'
    said "rank 2 on n2, like 1 more, is $IN that all its ranks have started.* --exclude=n2$"
}

@test "a rank that hangs in a save is named" {
    ends 2 dp=2 '((RANK == 1)) && SLOW_PATH=/saves/ SLOW_MS=-1' --checkpoint saves \
        --checkpoint-every 2
    said 'rank 1 on n1 is stuck writing a checkpoint.* --exclude=n1$'
}

@test "a lone rank that hangs in a read is named" {
    ends 1 "" 'SLOW_PATH=text.txt SLOW_MS=-1' --stall-timeout 1
    said 'rank 0 on n1 is stuck waiting for its data'
}

@test "a rank that freezes is named, with the collective that waits for it" {
    ends 2 dp=2 "$(signal 1 STOP)"
    said "rank 1 on n1 has been silent for [12] s.*; rank 0 was $IN; .* --exclude=n1$"
}

@test "so is a rank that dies, also if it is rank 0" {
    for rank in 0 1; do
        ends 2 dp=2 "$(signal "$rank" KILL)"
        said "rank $rank on n1 died.*; rank $((1 - rank)) was (last )?$IN; .* --exclude=n1$"
    done
}

@test "a step may outlast the deadline while it moves" {
    hindered 1 "" 'SLOW_AFTER=run.jsonl SLOW_COMPUTE_MS=25' --steps 2 --batch 12 --stall-timeout 1
    jq -es '.[1].seconds > 1.5' run.jsonl
}
