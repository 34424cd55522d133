#!/usr/bin/env bats
# The exchange for steps without PMIx.
# shellcheck disable=SC2016 # shells in the sandbox expand these

load helpers

failed_without_starting() {
    [[ $status != 0 && $status != 124 && -z $output ]]
}

@test "it needs nothing from plugstack.conf, and leaves no trace in the task" {
    in_sandbox <<'END'
sed -i 's/ exchange=[a-z]*//' "${SLURM_CONF%/*}/plugstack.conf"
srun $ALL_GPUS --parallel-layout=tp=4,pp=2 sh -c '[ $LOCAL_RANK != 0 ] || echo $SLURMD_NODENAME $RANK
    ! env | grep -e ^PMIX_ -e ^SLURM_PENTAD'
END
    succeeded_quietly
    printed 'n1 0' 'n3 4' 'n2 8' 'n4 12'
}

@test "records reach nodes beyond those that srun feeds itself" {
    in_sandbox --nodes 18:dgx-h100 <<'END'
srun -N18 -n21 -m cyclic --mpi=none --parallel-layout=dp=21 printenv RANK
END
    [[ $status == 0 ]]
    printed {0..20}
}

@test "unlike nodes are told apart, and tasks that Slurm deals in turn find their ranks, by either exchange" {
    in_sandbox --nodes 2:dgx-h100 --nodes 2:dgx-a100 <<'END'
for mpi in $MPI_TYPES; do
    srun -N4 -n8 -m cyclic --gpus-per-node=2 --mpi=$mpi --parallel-layout=tp=2,pp=2 \
        --parallel-layout-report=placed.json sh -c 'echo $SLURMD_NODENAME $RANK' | sort >ranks
    jq -r '.ranks[] | "\(.host) \(.rank)"' placed.json | sort | diff - ranks
    [[ $(jq '.kinds | length' placed.json) == 2 ]]
done
END
    [[ $status == 0 ]]
}

@test "exchange=tcp is used even where there is PMIx, which stays whole for the program" {
    need_pmix
    need_mpi_program
    in_sandbox <<'END'
site exchange=tcp
# Two on each: a task alone on its node can crash in MPI_Init, with or without the plugin.
srun -N2 --ntasks-per-node=2 --mpi=pmix --parallel-layout=dp=4 \
    sh -c '! printenv PMIX_MCA_gds | grep -x hash && exec "$SUM_RANKS"'
END
    succeeded_quietly
    printed 'sum 6'
}

@test "PMIx variables left by an outer step are not taken for this step's" {
    in_sandbox <<'END'
PMIX_NAMESPACE=slurm.pmix.1.7 PMIX_RANK=0 srun -N2 --mpi=none --parallel-layout=dp=2 printenv RANK
END
    succeeded_quietly
    printed 0 1
}

@test "the secret is new for each step, and on no command line" {
    in_sandbox <<'END'
launcher 'secret=${SLURM_PENTAD_MEETING##*:}; echo $secret >>secrets
[[ $(cat /proc/[0-9]*/cmdline 2>/dev/null | tr "\0" " ") != *$secret* ]] && exec "$REAL" "$@"'
for step in a b; do srun -N2 --mpi=none --parallel-layout=dp=2 true; done
sort -u secrets | grep -c -x '[0-9a-f]\{32\}'
END
    succeeded_quietly
    printed 2
}

@test "srun listens within SrunPortRange, else within ports=, and says when that is full" {
    in_sandbox <<'END'
launcher 'echo $SLURM_PENTAD_MEETING | cut -d: -f2 | cut -c1-3; exec "$REAL" "$@"'
site exchange=tcp ports=23400-23499
srun -N2 --parallel-layout=dp=2 true
cp "$SLURM_CONF" plain.conf
echo SrunPortRange=24500-24599 >>"$SLURM_CONF"
srun -N2 --parallel-layout=dp=2 true
cp plain.conf "$SLURM_CONF"
site ports=23300-23300
perl -MIO::Socket::INET -e '$^F = 99; $taken = IO::Socket::INET->new(LocalAddr => "127.0.0.1:23300", Listen => 1);
    exec @ARGV' srun -N2 --parallel-layout=dp=2 echo started
END
    [[ $status == 1 ]]
    said_once "no port from 23300 to 23300 is free"
    printed 234 234 245 245
}

@test "a node without the plugin is named at the deadline, and its tasks are ended" {
    in_sandbox <<'END'
site timeout=3
launcher '[ $SLURMD_NODENAME != n1 ] || exec sleep 600; exec "$REAL" "$@"'
srun -N3 --ntasks-per-node=2 --mpi=none --parallel-layout=tp=2 echo started
END
    failed_without_starting
    said_once "2 of 6 tasks did not arrive within 3 s: tasks 0-1 on n1;"
}

@test "tasks that have exited, or lack the secret, are named too" {
    in_sandbox <<'END'
site timeout=3
launcher '[ $SLURMD_NODENAME != n2 ] || kill -KILL $$
[ $SLURM_PROCID != 7 ] || SLURM_PENTAD_MEETING=${SLURM_PENTAD_MEETING%:*}:$(printf %032d 0)
exec "$REAL" "$@"'
srun -K0 -N4 --ntasks-per-node=2 --mpi=none --parallel-layout=tp=2 echo started
END
    failed_without_starting
    local tasks=2-3
    if slurm_since 26.05; then tasks=4-5; fi
    said_once "3 of 8 tasks did not arrive within 3 s: tasks $tasks,7 on n\[2,4\];"
}

@test "a task that dies in the exchange is named without waiting for the deadline" {
    mkfifo report
    in_sandbox <<'END'
launcher 'echo $$ >pid$SLURM_PROCID; exec "$REAL" "$@"'
srun -w n1,n2 --ntasks-per-node=2 --mpi=none --parallel-layout=timeout=600 --parallel-layout-report=report \
    echo started &
# The report keeps the launch from ending. Once all have come, task 3 has a line to srun and one to its leader.
all_came() { (($(find "/proc/$(<pid3)/fd" -lname 'socket:*' | wc -l) >= 2)); }
wait_for test -s pid3
wait_for all_came
kill -KILL "$(<pid3)"
wait $!
END
    failed_without_starting
    said_once "task 3 on n2 died"
}

@test "a task that hangs in the exchange is named at the deadline" {
    mkfifo report
    in_sandbox <<'END'
srun -n3 --mpi=none --parallel-layout=timeout=3 --parallel-layout-report=report echo started
END
    failed_without_starting
    said_once "stalled for over 3 s, waiting for task 0 on n1"
}

@test "when no task can reach srun, the first says so" {
    in_sandbox <<'END'
launcher 'SLURM_PENTAD_MEETING=tcp:1:${SLURM_PENTAD_MEETING##*:} exec "$REAL" "$@"'
srun -N2 -n4 --mpi=none --parallel-layout=dp=4 echo started
END
    failed_without_starting
    said_once "n1 cannot reach srun at 127.0.0.1 port 1 *firewall"
}

@test "wrong input is refused once, as it is under PMIx" {
    in_sandbox <<<'srun $ALL_GPUS --mpi=none pentad run --layout tp=2,qq=1 -- echo started'
    refused "'qq'"
    in_sandbox --nodes 9:dgx-h100 <<'END'
site interface=nowhere0
srun -N9 --mpi=none --parallel-layout=dp=9 echo started
END
    refused "nowhere0*use one of: lo"
}

@test "a cancel during the exchange starts no task" {
    in_sandbox <<'END'
launcher 'touch waiting$SLURM_PROCID; [ $SLURM_PROCID = 0 ] || exec sleep 600; exec "$REAL" "$@"'
srun -N2 --mpi=none --parallel-layout=dp=2 echo started &
wait_for test -e waiting0 -a -e waiting1
scancel --me
wait $!
END
    failed_without_starting
    [[ -z $(messages) ]]
}

@test "without the plugin, pentad run is refused with a fix that works" {
    in_sandbox <<'END'
: >"${SLURM_CONF%/*}/plugstack.conf"
step=(srun -N2 --ntasks-per-node=2 pentad run --layout tp=2 -- printenv RANK)
pentad meet --address 127.0.0.1 -- "${step[@]}"
pentad meet --address 127.0.0.1 -- srun sh -c 'exit 7' || echo "status $?"
"${step[@]}"
END
    [[ $status == 2 ]]
    said_once "no PMIx and no rendezvous*pentad meet -- srun"
    printed 0 1 2 3 'status 7'
}
