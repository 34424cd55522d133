# Signals, preemption and failures under a real Slurm.
# shellcheck disable=SC2016 # shells in the sandbox expand these

load requeue

@test "scancel's signals and preemption save and carry on; scancel itself saves and ends the job" {
    cluster "${TINY[@]}" --steps 1000000 --keep 9 <<'END'
lines() { wc -l <c/metrics.jsonl; }
goes_on() { [[ -s c/metrics.jsonl ]] && (($(lines) > done)); }
job=$(submit c 2 "$LONG_RUN" c "$@") done=0
for how in 'scancel --signal=TERM' 'scancel --full --signal=USR1' 'scontrol requeue'; do
    await goes_on
    $how "$job"
    await has "$job" JobState=PENDING
    done=$(lines)
    hurry "$job"
done
await goes_on
scancel "$job"
await has "$job" 'JobState=CANCELLED.*Restarts=3'
END
    (($(grep -c 'stopped after step' c.log) == 4))
    (($(grep -c 'requeueing after exit status 75' c.log) == 2))
    jq -es 'map(.step) == [range(1; length + 1)]' c/metrics.jsonl
    [[ $(saved c) == *" $(wc -l <c/metrics.jsonl)" ]]
}

@test "a job that loses a slurmd is resubmitted on fewer nodes, and finishes" {
    local options=("${TINY[@]}" --seq 8 --lr 1e-4)
    cluster "${options[@]}" <<'END'
printf '#!/bin/bash\necho $PPID $$ >"pids-$SLURMD_NODENAME"; exec %q "$@"\n' \
    "$(command -v pentad-train)" >pentad-train
chmod +x pentad-train
job=$(PATH=$PWD:$PATH submit c 4 --no-kill=off "$LONG_RUN" c "$@" --steps 1000000 --checkpoint-every 5)
await compgen -G 'c/step-*'
kill -KILL $(<"${SLURM_CONF%/*}/n/n3/slurmd.pid") $(<pids-n3)
# As the controller would after SlurmdTimeout.
scontrol update NodeName=n3 State=DOWN Reason=lost
await has "$job" JobState=PENDING
scancel "$job"
echo $(($(wc -l <c/metrics.jsonl) + 5)) >steps
submit c 3 --wait "$LONG_RUN" c "$@" --steps "$(<steps)"
END
    [[ $(<c.log) == *dp=4*'rank '?' on n3'*dp=3*'resuming after step'* ]]
    alone "${options[@]}" --steps "$(<steps)" --metrics whole.jsonl
    same_metrics <(results c/metrics.jsonl) whole.jsonl 1e-4
}

@test "failures are retried without the node to blame, up to a cap; bad input is not" {
    mkdir bin
    cat >bin/pentad-train <<'END'
#!/bin/bash
echo "$SLURMD_NODENAME" >>starts
echo '{"event": "failure", "nodes": "'"$SLURMD_NODENAME"'"}' >>"$SLURM_PENTAD_RECORD"
exit 1
END
    chmod +x bin/pentad-train
    cluster "${TINY[@]}" <<'END'
bad=$(submit bad 1 "$LONG_RUN" bad "$@" --stesp 1)
job=$(RETRIES=1 PATH=$PWD/bin:$PATH submit c 1 "$LONG_RUN" c "$@")
for start in 1 2; do
    await has "$job" "Restarts=$start"
    hurry "$job"
done
await has "$job" 'JobState=FAILED.*Restarts=2'
await has "$bad" 'JobState=FAILED.*Restarts=0.*ExitCode=2:0'
END
    grep 'giving up: 2 starts in a row' c.log
    [[ $(wc -l <starts) == 2 && $(sort -u starts | wc -l) == 2 ]]
    grep -E 'exit status 1, without n[1-4],n[1-4]$' c.log
}
