#!/usr/bin/env bats
# When a launch goes wrong: one message, no task started, no node drained (in_sandbox checks that).
# shellcheck disable=SC2016 # shells in the sandbox expand these

load helpers

# leave_n3 NAME SCRIPT: starts a step whose tasks run SCRIPT, and then all but n3's run the launcher.
leave_n3() {
    mkdir "$BATS_FILE_TMPDIR/$1"
    {
        cd "$BATS_FILE_TMPDIR/$1" || return
        timeout 200 pentad sandbox -- srun -N4 --ntasks-per-node=2 --mpi=pmix bash -c "$2"'
            [ $SLURMD_NODENAME != n3 ] && exec pentad run --layout timeout=4 -- echo started' \
            >out 2>err || echo "failed with $?" >>out
        touch ended
    } </dev/null 3>&- &
}

# Slurm spends half a minute calling a node that has left, so these run beside the other tests. If
# the node left just as the others began to fence, Slurm would cancel the step by itself.
setup_file() {
    leave_n3 before 'has_left() { [ -e came ] && ! compgen -G "${SLURM_CONF%/*}/n/n3/*pmix.*"; }
        if [ $SLURMD_NODENAME = n3 ]; then touch came; else wait_for has_left >/dev/null; fi'
    leave_n3 during '[ $SLURMD_NODENAME != n3 ] || sleep 3'
}

# n3_is_named NAME
n3_is_named() {
    cd "$BATS_FILE_TMPDIR/$1" || return
    wait_for test -e ended || wait_for test -e ended
    stderr=$(<err)
    echo "$stderr"
    [[ $(<out) == 'failed with '* ]]
    local tasks=4-5
    if slurm_since 26.05; then tasks=2-3; fi
    said_once "2 of 8 tasks did not arrive within 4 s: tasks $tasks on n3;"
}

@test "a model that is missing, cut short or does not fit is refused once" {
    in_sandbox <<<'srun $ALL_GPUS --parallel-layout=tp=2 --parallel-layout-model=gone echo started'
    refused "/gone"
    head -c 40 "$MODELS/llama/config.json" >short.json
    in_sandbox <<<'srun -n4 --parallel-layout=tp=2 --parallel-layout-model=short.json echo started'
    refused "short.json"
    in_sandbox <<<'srun -n7 --parallel-layout=tp=7 --parallel-layout-model=$MODELS/llama echo started'
    refused "tp=7*heads"
}

@test "a report that cannot be written stops the step" {
    in_sandbox <<<'srun -N2 --parallel-layout=dp=2 --parallel-layout-report=no/such echo started'
    refused "cannot write the report"
}

@test "one node's trouble stops all, and that node is named" {
    in_sandbox <<'END'
rm "${SLURM_CONF%/*}/n/n3/node"
srun $ALL_GPUS --parallel-layout=tp=2 echo started
END
    refused "n3: *n3/node"
}

@test "trouble on every node is still one message" {
    in_sandbox <<'END'
site interface=nowhere0
srun $ALL_GPUS --parallel-layout=tp=2 echo started
END
    refused "nowhere0*use one of: lo"
}

@test "a mistake in pentad run's own arguments is reported once under srun" {
    in_sandbox <<<'srun $ALL_GPUS pentad run --layout tp=2,qq=1 -- echo started'
    refused "'qq'"
    in_sandbox <<<'srun $ALL_GPUS pentad run --layout tp=3 -- echo started'
    refused "3*16"
}

@test "tasks with different layouts are refused" {
    need_pmix
    in_sandbox <<'END'
srun -n2 --mpi=pmix sh -c 'exec pentad run --layout tp=$((SLURM_PROCID + 1)) -- echo started'
END
    refused "task 1 has the layout"
    in_sandbox <<'END'
srun -N2 --ntasks-per-node=2 --mpi=pmix sh -c 'exec pentad run --layout tp=$((SLURM_NODEID + 1)) -- echo started'
END
    refused "task 2 has the layout*but task 0 has"
}

@test "no task starts after a broken launcher, whether the plugin is optional or required" {
    for kind in optional required; do
        in_sandbox <<END
sed -i s/^optional/$kind/ "\${SLURM_CONF%/*}/plugstack.conf"
crash='LD_PRELOAD= exec kill -SEGV \$\$' # out of a sanitizer's sight
for fault in 'exit 0' 'exit 3' "\$crash" 'kill -KILL \$\$' 'printf "SRANK=0\\0" >&3'; do
    launcher "\$fault"
    srun -N1 -n2 --parallel-layout=dp=2 echo started && echo succeeded
done
site launcher=/no/such/pentad
srun -N1 -n2 --parallel-layout=dp=2 echo started
END
        [[ $status == 1 && -z $output && $(messages | wc -l) == 5 ]]
        [[ $(messages) == *'cut short'*'status 3'*'signal 11'*'cut short'*'cannot run /no/such'* ]]
    done
}

@test "a node without the plugin is named at the deadline, and its tasks are ended" {
    need_pmix
    in_sandbox <<'END'
srun $ALL_GPUS --mpi=pmix sh -c '[ $SLURMD_NODENAME != n3 ] || exec sleep 600
    exec pentad run --layout tp=2,timeout=4 -- echo started'
END
    [[ $status != 0 && $status != 124 && -z $output ]]
    local tasks=8-11
    if slurm_since 26.05; then tasks=4-7; fi
    said_once "4 of 16 tasks did not arrive within 4 s: tasks $tasks on n3;"
}

@test "tasks that die before the exchange are named, even the first" {
    in_sandbox <<'END'
site timeout=2
launcher 'case $SLURM_PROCID in 0 | 3) kill -KILL $$ ;; esac; exec "$REAL" "$@"'
srun -K0 -N2 --ntasks-per-node=2 --parallel-layout=tp=2 echo started
END
    [[ $status != 0 && $status != 124 && -z $output ]]
    said_once "2 of 4 tasks did not arrive within 2 s: tasks 0,3 on "
}

@test "a report that never finishes ends the step at the deadline" {
    mkfifo stuck
    in_sandbox <<<'srun -n3 --parallel-layout=timeout=2 --parallel-layout-report=stuck echo started'
    [[ $status != 0 && $status != 124 && -z $output ]]
    said_once "stalled"
}

@test "a cancel during the exchange starts no task" {
    in_sandbox <<'END'
launcher 'touch waiting$SLURM_PROCID; [ $SLURM_PROCID = 0 ] || exec sleep 600; exec "$REAL" "$@"'
srun -N2 --parallel-layout=dp=2 echo started &
wait_for test -e waiting0 -a -e waiting1
scancel --me
wait $!
END
    [[ $status != 0 && $status != 124 && -z $output && -z $(messages) ]]
}

@test "a node whose tasks have all exited is named too" {
    need_pmix
    n3_is_named before
}

# n2 has a connection to n3, so its questions are not held up, while n1's are.
@test "a node that leaves during the fence is named, and not one that is busy calling it" {
    need_pmix
    n3_is_named during
}
