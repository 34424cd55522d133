# Signals to srun, and ranks that freeze, under a real Slurm.
# shellcheck disable=SC2016 # shells in the sandbox expand these

load signals
load requeue

@test "srun passes on SIGTERM, Ctrl-C and a hang-up, and the ranks save" {
    cluster srun -N2 --parallel-layout=dp=2 "${WORKER[@]}" <<'END'
start nohup "$@"
await test -s m.jsonl
kill -HUP $pid
steps_on
kill -TERM $pid
ended_with 75
all_saved
grep 'for SIGTERM' log
for how in ctrl_c 'kill -KILL $pid'; do
    in_terminal "$@"
    await test -s m.jsonl
    eval "$how"
    ended_with 75
    all_saved
done
END
}

@test "Ctrl-C again makes srun kill ranks that do not stop" {
    printf '#!/bin/bash\ntrap "" INT USR1; touch up; sleep 300\n' >pentad-train
    chmod +x pentad-train
    cluster <<'END'
in_terminal srun ./pentad-train
await test -e up
keep_pressing
ended_with 137
grep 'Ctrl-C again' log
END
}

@test "a step with a layout ends when a task fails, unless the user says otherwise" {
    cluster <<'END'
task=(sh -c '[ $SLURM_PROCID = 1 ] && exit 3; sleep $0 && touch outlived')
srun -N2 --parallel-layout=dp=2 "${task[@]}" 300 && exit 1
[[ ! -e outlived ]]
for way in 'srun -K0 --parallel-layout=dp=2' 'SLURM_KILL_BAD_EXIT=0 srun --parallel-layout=dp=2' srun; do
    status=0
    env $way -N2 "${task[@]}" 1 || status=$?
    ((status == 3))
    rm outlived
done
END
}

# freezing_worker RANK: bin/pentad-train, in which that rank freezes after the first step. It runs
# on the simulator, where no MPI ends the step for it.
freezing_worker() {
    need_simulator
    FROZEN=$1
    mkdir bin
    cat >bin/pentad-train <<END
#!/bin/bash
if ((RANK == $FROZEN)); then
    echo "\$SLURMD_NODENAME" >frozen
    (await test -s c/metrics.jsonl && sleep 1 && kill -STOP \$\$) >/dev/null 2>&1 &
fi
exec $(command -v pentad-train) "\$@" --backend cuda-sim --model "$MODELS/gpu-overlap.json" \
    --data "$TEXT" --seq 12 --batch 2 --steps 1000000 --stall-timeout 2
END
    chmod +x bin/pentad-train
}

blamed_once() {
    (($(grep -c '^pentad-train: rank .* on n' c.log) == 1))
    grep "rank $FROZEN on $(<frozen) has been silent" c.log
}

@test "a job with a frozen rank, which cannot shrink, is requeued without its node" {
    freezing_worker 1
    cluster <<'END'
job=$(PATH=$PWD/bin:$PATH submit c 2 --parallel-layout=dp=2 "$LONG_RUN" c)
await has "$job" "JobState=PENDING.*Restarts=1.*ExcNodeList=n"
has "$job" "ExcNodeList=$(<frozen) "
END
    blamed_once
}

@test "without the plugin, a frozen rank 0 ends the step" {
    export SCANCEL_NAME=another # which would spare this job
    freezing_worker 0
    cluster <<'END'
: >"${SLURM_CONF%/*}/plugstack.conf"
mkdir c
pentad meet -- srun -N2 --gpus-per-node=1 pentad run --layout dp=2 -- \
    bin/pentad-train --checkpoint c --metrics c/metrics.jsonl 2>c.log || echo $? >status
END
    [[ $(<status) == 137 ]]
    blamed_once
}

@test "so it does under pentad run -n, and is not believed when mpirun wakes it" {
    freezing_worker 0
    mkdir c
    status=0
    SLURMD_NODENAME=n1 timeout -k 10 200 pentad run -n 2 --layout dp=2 -- \
        bin/pentad-train --checkpoint c --metrics c/metrics.jsonl 2>c.log || status=$?
    ((status == 1))
    grep 'rank 0 on n1 has been silent' c.log
    run -1 grep '^pentad-train: rank 1' c.log
}
