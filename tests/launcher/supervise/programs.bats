# `pentad supervise` with programs that know nothing of it, on a real Slurm.
# shellcheck disable=SC2016 # shells in the sandbox expand these

load ../../slurm/helpers

# In the first start, the task on n3 is killed. Each later task prints where it is.
export CRASH='if ((SLURM_PENTAD_RESTARTS)); then echo "$SLURMD_NODENAME $SLURM_NTASKS"
    elif [[ $SLURMD_NODENAME == n3 ]]; then kill -KILL $$; else exec sleep 600; fi'

# causes CAUSE...: of the ends in the record of the sandbox's first job.
causes() {
    cat pentad-1.jsonl
    diff <(printf '%s\n' "$@") <(jq -r '.cause // empty' pentad-1.jsonl)
}

@test "the spare is the node that is alone on its leaf, and replaces that of a killed task" {
    in_sandbox <<<'salloc -Q -N3 -n6 --exclusive pentad supervise --spares 1 -- srun bash -c "$CRASH"'
    ((status == 0))
    [[ $(messages) == *'starting on n[1,3], with n2 to spare'*'on n3 is to blame'* ]]
    printed 'n1 4' 'n1 4' 'n2 4' 'n2 4'
    causes 'blamed rank' 'done'
}

@test "so it is without the plugin" {
    in_sandbox <<'END'
: >"${SLURM_CONF%/*}/plugstack.conf"
salloc -Q -N3 pentad supervise --spares 1 -- \
    pentad meet -- srun pentad run --layout dp=2 -- printenv SLURMD_NODENAME
END
    ((status == 0))
    printed n1 n3
}

@test "with no spare, fewer nodes go on only if the layout keeps the batch" {
    in_sandbox <<'END'
for layout in batch=6 tp=1 batch=3 dp=3,batch=6; do
    salloc -Q -N3 --ntasks-per-node=1 pentad supervise -- srun --parallel-layout=$layout bash -c "$CRASH" ||
        echo "$layout ended"
done
END
    printed 'n1 2' 'n2 2' 'tp=1 ended' 'batch=3 ended' 'dp=3,batch=6 ended'
    (($(messages | grep -c 'submit the job again, with sbatch --requeue --exclude=n3$') == 3))
}

@test "a failure with no culprit is retried in place, for as long as the run saves" {
    in_sandbox <<'END'
salloc -Q -N2 pentad supervise --retries 1 --progress saved -- \
    srun sh -c '[ $SLURM_PENTAD_RESTARTS -gt 1 ] || touch saved; exit 1'
END
    ((status == 1))
    [[ $(messages) == *'giving up: 2 starts in a row have saved no new checkpoint'* ]]
    causes failed failed failed failed
}

@test "a lost node is found while srun still waits for it" {
    in_sandbox <<'END'
salloc -Q -N3 --no-kill pentad supervise --spares 1 -- srun bash -c '
    ((SLURM_PENTAD_RESTARTS)) && exit
    [[ $SLURMD_NODENAME == n3 ]] || { sleep 1; touch began; wait_for test -e gone; exit 1; }
    wait_for test -e began
    kill -KILL $(<"${SLURM_CONF%/*}/n/n3/slurmd.pid") $PPID && touch gone'
END
    causes 'lost node' 'done'
    jq -es '.[1].lost == "n3" and .[2].nodes == "n[1-2]"' pentad-1.jsonl
}

@test "a spare that has been lost is found before it is needed" {
    in_sandbox <<'END'
salloc -Q -N3 --no-kill pentad supervise --spares 1 -- srun bash -c '
    ((SLURM_PENTAD_RESTARTS)) || { scontrol update NodeName=n2 State=DOWN Reason=lost; exit 1; }'
scontrol update NodeName=n2 State=RESUME
END
    causes 'lost node' 'done'
    jq -es '.[1].lost == "n2" and .[2].nodes == "n[1,3]" and .[2].spares == null' pentad-1.jsonl
}

@test "bad input, to the program or to srun, is not retried" {
    in_sandbox <<'END'
salloc -Q -N1 sh -c 'for step in "sh -c \"exit 2\"" "--nosuch true" "--cpus-per-task=99 true"; do
    eval pentad supervise -- srun "$step"; echo $?; done'
END
    printed 2 2 2
    causes 'bad input' 'bad input' 'bad input'
}

@test "a cancel ends the job, and a signal to the script alone has the step stop and the job requeued" {
    in_sandbox <<'END'
for job in 1 2; do
    sbatch -Q --requeue --wrap "exec pentad supervise -- srun sh -c 'trap \"exit 75\" USR1; touch $job; while :; do sleep 0.1; done'"
    wait_for test -e $job
done
scancel 1
scancel --batch --signal=USR1 2
wait_for grep -q '"end"' pentad-1.jsonl
wait_for sh -c 'scontrol show job 2 | grep -q Restarts=1'
scontrol show job 1 | grep Restarts=0
END
    ((status == 0))
    causes cancelled
    jq -es 'map(.event) == ["start", "end", "requeue"] and .[1].cause == "stopped"' pentad-2.jsonl
}

@test "a program that saves on SIGTERM and exits with 0 is not taken to be done" {
    in_sandbox <<'END'
sbatch -Q --requeue --wrap "exec pentad supervise -- srun sh -c 'trap \"touch saved; exit 0\" TERM; touch began; while :; do sleep 0.1; done'"
wait_for test -e began
scancel --batch --signal=TERM 1
wait_for sh -c 'scontrol show job 1 | grep -q Restarts=1'
END
    ((status == 0))
    [[ -e saved ]]
    causes stopped
}

@test "a failure that a straggler of an earlier start reports ends nothing" {
    in_sandbox <<'END'
salloc -Q -N1 pentad supervise -- srun bash -c '
    ((SLURM_PENTAD_RESTARTS)) || { echo "$SLURM_PENTAD_START" >first; exit 1; }
    jq -nc --arg start "$(<first)" "{event: \"failure\", status: 2, nodes: \"n1\", \$start}" >>"$SLURM_PENTAD_RECORD"'
END
    ((status == 0))
    causes failed 'done'
    grep '"failure"' pentad-1.jsonl
}

@test "a node that is lost just before the first start is replaced" {
    mkdir bin
    cat >bin/srun <<END
#!/bin/bash
[[ \${*: -1} != printed || -e lost ]] || { touch lost; scontrol update NodeName=n3 State=DOWN Reason=lost; }
PATH=\${PATH#*:} exec srun "\$@"
END
    chmod +x bin/srun
    in_sandbox <<'END'
salloc -Q -N3 --no-kill sh -c 'PATH=$PWD/bin:$PATH exec pentad supervise --spares 1 -- srun echo printed'
scontrol update NodeName=n3 State=RESUME
END
    printed printed printed
    causes 'lost node' 'done'
}

@test "the step's nodes are all the job's that its tasks and PMIx know of" {
    in_sandbox <<'END'
salloc -Q -N3 pentad supervise --spares 1 -- srun sh -c 'echo "$SLURM_JOB_NODELIST $SLURM_STEP_NODELIST"'
END
    printed 'n[1,3] n[1,3]' 'n[1,3] n[1,3]'
}

@test "what cannot be supervised is refused before anything starts" {
    in_sandbox <<'END'
cat >cases <<'CASES'
for words in '--spares 2 -- srun' '--min-nodes 3 -- srun' '-- env' '-- srun -c 1 -w n1' \
    '--spares 1 -- srun -N2' '-- srun --parallel-layout=tpp=2' '--record /dev/null/r -- srun'; do
    pentad supervise $words echo started || echo $?
done
CASES
salloc -Q -N2 sh cases
salloc -Q -N3 -n6 pentad supervise --spares 1 -- srun echo started || echo $?
pentad supervise -- srun echo started || echo $?
END
    printed 2 2 2 2 2 2 2 2 2
    [[ $(messages) == *'leaves none'*'--min-nodes 3'*'needs an srun'*--nodelist*'asks for 2 nodes'*tpp*/dev/null*uneven*'batch script'* ]]
}
