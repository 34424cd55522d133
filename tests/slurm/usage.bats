#!/usr/bin/env bats
# Slurm as people use it, under each exchange.
# shellcheck disable=SC2016 # shells in the sandbox expand these

load helpers

# under_each_exchange <SCRIPT: as in_sandbox, but runs the script once per exchange, in
# a directory of its own and with $MPI set to srun's option. All must print the same; `output` has it once.
under_each_exchange() {
    cat >script
    in_sandbox <<'END'
for type in $MPI_TYPES; do
    mkdir $type
    (cd $type && MPI=--mpi=$type bash -e ../script >out 2>err) || { cat $type/err >&2; exit 1; }
    sort $type/out | diff - <(sort none/out) >&2
    diff <(grep ^pentad: $type/err) <(grep ^pentad: none/err) >&2
done
cat none/out
cat none/err >&2
END
}

@test "a heterogeneous step is placed as one, in a plain job and in a heterogeneous one" {
    in_sandbox <<'END'
task='echo $0 $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE${PMIX_NAMESPACE:+ pmix}'
salloc -Q -N2 --ntasks-per-node=2 \
    srun -N1 -n2 --parallel-layout=tp=2,dp=2 sh -c "$task" a : -N1 -n2 sh -c "$task" b
srun -Q -w n1 -n2 --parallel-layout=dp=3 sh -c "$task" c : -w n3 -n1 sh -c "$task" d
for groups in --het-group=0,1 '--het-group 0-1'; do
    salloc -Q -w n1 -n1 : -w n3 -n1 srun -Q $groups --parallel-layout=dp=2 sh -c "$task" e
done
END
    succeeded_quietly
    local mpi=
    if [[ $MPI_TYPES == *pmix* ]] && slurm_since 24.11; then mpi=' pmix'; fi
    printed {'a 0/4 0/2','a 1/4 1/2','b 2/4 0/2','b 3/4 1/2','c 0/3 0/2','c 1/3 1/2','d 2/3 0/1'}"$mpi" \
        'e '{0,0,1,1}"/2 0/1$mpi"
}

# With or without a layout, Slurm 22.05's srun may never exit here. The sandbox ends it.
@test "a heterogeneous step that asks for PMIx is placed through it" {
    need_pmix
    in_sandbox <<'END'
task='echo $0 $RANK/$WORLD_SIZE $PMIX_MCA_gds >new.$RANK && mv new.$RANK placed.$RANK'
srun -Q --mpi=pmix -w n1 -n2 --parallel-layout=dp=3 sh -c "$task" a : -w n3 -n1 sh -c "$task" b \
    >srun.log 2>&1 &
wait_for test -e placed.0 -a -e placed.1 -a -e placed.2
cat placed.?
END
    succeeded_quietly
    printed 'a 0/3 hash' 'a 1/3 hash' 'b 2/3 hash'
}

@test "concurrent steps of one job share nodes, and nothing else" {
    under_each_exchange <<'END'
cat >job <<'JOB'
for step in a b; do
    srun $MPI --exact -N2 -n4 --ntasks-per-node=2 --gpus-per-node=2 --parallel-layout=tp=2 bash -c '
        touch $0; wait_for test -e a -a -e b
        echo $MASTER_PORT $PENTAD_SECRET $CUDA_VISIBLE_DEVICES $WORLD_SIZE' $step >$step.out &
done
wait
JOB
salloc -Q -N2 --ntasks-per-node=4 --gpus-per-node=4 bash job
cat ?.out | wc -l
for field in 1 2; do cut -d' ' -f$field ?.out | sort -u | wc -l; done
cut -d' ' -f3- ?.out | sort -u
END
    succeeded_quietly
    # Under cgroups, each step counts its GPUs from 0.
    if is_harsh; then printed 8 2 2 '0,1 4'; else printed 8 2 2 '0,1 4' '2,3 4'; fi
}

@test "the jobs of an array share nodes, and nothing else" {
    under_each_exchange <<'END'
cat >job <<'JOB'
#!/bin/bash
#SBATCH --array=1-3 -w n1,n2 --ntasks-per-node=2 --parallel-layout=tp=2
touch $SLURM_ARRAY_TASK_ID; wait_for test -e 1 -a -e 2 -a -e 3
srun $MPI sh -c 'echo $MASTER_PORT $PENTAD_SECRET $RANK'
touch ended$SLURM_ARRAY_TASK_ID
JOB
sbatch -Q -o %a.out job
wait_for test -e ended1 -a -e ended2 -a -e ended3
for field in 1 2 2-3; do cut -d' ' -f$field ?.out | sort -u | wc -l; done
END
    succeeded_quietly
    printed 3 3 12
}

@test "--export=NONE makes no difference, to srun or to sbatch" {
    [[ $PENTAD_SANITIZERS == no ]] || skip "the job's srun would start without the sanitizers' runtime"
    under_each_exchange <<'END'
export LEAK=leak
srun $MPI -N2 --export=NONE --parallel-layout=dp=2 /bin/sh -c 'echo srun $RANK$LEAK'
cat >job <<JOB
#!/bin/sh
#SBATCH -N2 --export=NONE --parallel-layout=dp=2
SLURM_CONF=$SLURM_CONF $(command -v srun) $MPI /bin/sh -c 'echo sbatch \$RANK\$LEAK'
: >ended
JOB
sbatch -Q -o job.out job
wait_for test -e ended
cat job.out
END
    succeeded_quietly
    printed 'srun 0' 'srun 1' 'sbatch 0' 'sbatch 1'
}

@test "--gres, --gpus-per-node and --gpus-per-task give the same placement" {
    under_each_exchange <<'END'
for gpus in --gres=gpu:2 --gpus-per-node=2 --gpus-per-task=1; do
    srun $MPI -w n1,n2 --ntasks-per-node=2 $gpus --parallel-layout=tp=2 \
        sh -c 'echo $SLURMD_NODENAME $RANK $LOCAL_RANK $CUDA_VISIBLE_DEVICES'
done | sort | uniq -c | sed 's/^ *//'
END
    succeeded_quietly
    printed '3 n1 0 0 0,1' '3 n1 1 1 0,1' '3 n2 2 0 0,1' '3 n2 3 1 0,1'
}

@test "tasks dealt out in turn still get ranks that are contiguous on a node" {
    under_each_exchange <<'END'
srun $MPI -w n1,n3 -n4 --ntasks-per-node=2 -m cyclic --parallel-layout=dp=4 \
    sh -c 'echo $SLURM_PROCID $SLURMD_NODENAME $RANK $LOCAL_RANK'
END
    succeeded_quietly
    printed '0 n1 0 0' '2 n1 1 1' '1 n3 2 0' '3 n3 3 1'
}

@test "MIG instances stay with their tasks, in either spelling" {
    under_each_exchange <<'END'
export NEW=MIG-5c89852c-d268-c3f3-1b07-005d5ae1dc3f OLD=MIG-GPU-5c89852c-d268-c3f3-1b07-005d5ae1dc3f/13/0
launcher 'export CUDA_VISIBLE_DEVICES=$OLD; [ $SLURM_PROCID = 0 ] || CUDA_VISIBLE_DEVICES=$NEW
"$REAL" "$@" 3>reply$SLURM_PROCID && cat reply$SLURM_PROCID >&3'
srun $MPI -N1 -n2 --gpus-per-task=1 --parallel-layout=dp=2 printenv RANK
grep -c CUDA_VISIBLE_DEVICES reply? || true
CUDA_VISIBLE_DEVICES=$OLD,$NEW pentad run --layout dp=1 -- printenv CUDA_VISIBLE_DEVICES 2>/dev/null |
    sed "s,$OLD,old,; s,$NEW,new,"
END
    said_once "have MIG instances"
    printed 0 1 reply0:0 reply1:0 old,new
}

@test "tasks that share a list of MIG instances each get their own" {
    in_sandbox <<'END'
launcher 'CUDA_VISIBLE_DEVICES=MIG-a,MIG-b exec "$REAL" "$@"'
srun -N1 -n2 --gpus-per-task=1 --parallel-layout=dp=2 sh -c 'echo $RANK $CUDA_VISIBLE_DEVICES'
END
    said_once "have MIG instances"
    printed '0 MIG-a' '1 MIG-b'
}

@test "tasks that are allowed one core stay on it" {
    (($(nproc) >= 2)) || skip "needs two CPUs"
    under_each_exchange <<'END'
cpu=$(sed -n 's/^Cpus_allowed_list:\s*\([0-9]*\).*/\1/p' /proc/self/status)
srun $MPI -N1 -n2 taskset -c $cpu pentad run --layout dp=2 -- env -u OMP_NUM_THREADS nproc
END
    succeeded_quietly
    printed 1 1
}

@test "ports= bounds MASTER_PORT, and a taken port in it is passed over" {
    ! is_harsh || skip "the ports are taken on the login node"
    under_each_exchange <<'END'
site ports=23450-23453
perl -MIO::Socket::INET -e '$^F = 99; exec @ARGV if 2 == (@taken = grep { $_ } map {
    IO::Socket::INET->new(LocalAddr => "127.0.0.1:$_", Listen => 1, ReuseAddr => 1) } 23450, 23452)' \
    srun $MPI -N2 --parallel-layout=dp=2 sh -c 'echo $MASTER_PORT | tr 13 xx'
END
    succeeded_quietly
    printed 2x45x 2x45x
}

@test "the site's defaults= yield to the user's layout, and place no step that has none" {
    under_each_exchange <<'END'
site defaults=tp=2,timeout=77
first() { srun $MPI -N1 -n4 "$@" sh -c '[ $SLURM_PROCID != 0 ] || echo tp$PENTAD_TP_SIZE ${PENTAD_LAYOUT##*timeout}'; }
first --parallel-layout=pp=2
first --parallel-layout=tp=4,timeout=88
first --parallel-layout=off
first
END
    succeeded_quietly
    printed 'tp2 =77' 'tp4 =88' tp tp
}
