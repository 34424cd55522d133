#!/usr/bin/env bats
# What programs get that do not read RANK. tests/peers/frameworks.bats runs the real ones.
# shellcheck disable=SC2016 # shells in the sandbox expand these

load ../slurm/helpers

export JOB='-N2 --ntasks-per-node=2 --gpus-per-node=2'

@test "only stack=jax and stack=lightning change Slurm's numbers" {
    with_rank_0_on_n2 <<'END'
for stack in '' ,stack=lightning ,stack=jax; do
    srun $JOB --parallel-layout=pp=2$stack bash -c '[[ $LOCAL_RANK == 0 ]] ||
        echo $SLURMD_NODENAME $RANK $SLURM_PROCID $SLURM_NODEID ${TORCHELASTIC_RUN_ID+torchrun} \
            ${JAX_COORDINATOR_ADDRESS/$MASTER_ADDR:$MASTER_PORT/master} $JAX_LOCAL_DEVICE_IDS \
            ${PENTAD_STACK_ARGS+flags}'
done
END
    succeeded_quietly
    printed 'n2 1 3 1 torchrun' 'n1 3 1 0 torchrun' 'n2 1 1 0' 'n1 3 3 1' \
        'n2 1 1 0 master 1' 'n1 3 3 1 master 1'
}

@test "with per-node, JAX's one process has all of the node's GPUs" {
    with_rank_0_on_n2 <<'END'
srun -N2 --ntasks-per-node=1 --gpus-per-node=3 --parallel-layout=per-node,pp=2,stack=jax \
    sh -c 'echo $SLURMD_NODENAME $SLURM_PROCID $JAX_LOCAL_DEVICE_IDS'
END
    succeeded_quietly
    printed 'n2 0 0,1,2' 'n1 1 0,1,2'
}

@test "Megatron gets --sequence-parallel under tp if the model has experts, whatever ep" {
    in_sandbox <<'END'
for model in mixtral llama; do
    srun -N1 -n2 --parallel-layout=tp=2,stack=megatron --parallel-layout-model="$MODELS/$model" \
        sh -c '[ $RANK = 1 ] || echo $0 $(echo $PENTAD_STACK_ARGS | grep -o -e --sequence-parallel)' $model
done
END
    succeeded_quietly
    printed 'mixtral --sequence-parallel' llama
}

@test "pentad hostfile makes Slurm's numbers the ranks, with the plugin and without" {
    cat >job <<'END'
#!/bin/bash -e
trap 'touch ended' EXIT
export SLURM_HOSTFILE=$PWD/hosts
pentad hostfile --layout tp=2,pp=2 -- -N4 -w 'n[1-4]' >hosts
srun -m arbitrary --parallel-layout=tp=2,pp=2 sh -c 'echo $SLURMD_NODENAME $SLURM_PROCID $RANK'
: >"${SLURM_CONF%/*}/plugstack.conf"
pentad hostfile --layout per-node,tp=2,pp=2 -- -n4 --ntasks-per-node=1 | xargs
END
    in_sandbox <<'END'
sbatch -Q -N4 --ntasks-per-node=2 --gpus-per-node=2 -o out job
wait_for test -e ended
cat out
END
    succeeded_quietly
    printed 'n1 '{'0 0','1 1'} 'n3 '{'2 2','3 3'} 'n2 '{'4 4','5 5'} 'n4 '{'6 6','7 7'} 'n1 n3 n2 n4'
}

@test "pentad hostfile prints nothing for a layout that does not fit, or outside a job" {
    in_sandbox <<<'salloc -Q -N3 pentad hostfile --layout tp=2'
    refused 'tp*3'
    run --separate-stderr env -u SLURM_JOB_ID pentad hostfile --layout tp=2
    refused 'batch script, or under salloc'
    run --separate-stderr pentad hostfile --layout tp=2 ./train
    refused "no command such as './train'"
}
