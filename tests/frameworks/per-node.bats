#!/usr/bin/env bats
# per-node, stack= and etp= at launch. tests/peers/ has the same with the real torchrun.
# shellcheck disable=SC2016 # shells in the sandbox expand these

load ../slurm/helpers

export SHOW='echo $SLURMD_NODENAME $PET_NODE_RANK/$PET_NNODES $PET_NPROC_PER_NODE $WORLD_SIZE'

@test "per-node: torchrun's node ranks follow the switches, and the world is the GPU count" {
    in_sandbox <<'END'
export RANK=9 LOCAL_RANK=9 PENTAD_NIC=old PET_RDZV_BACKEND=c10d PET_RDZV_ENDPOINT=old PET_STANDALONE=1
srun -N4 --gpus-per-node=4 --parallel-layout=per-node,tp=4,pp=2 sh -c "$SHOW"' \
    $GROUP_RANK $LOCAL_WORLD_SIZE $PENTAD_DP_SIZE $CUDA_VISIBLE_DEVICES $PET_RDZV_BACKEND \
    $RANK$LOCAL_RANK$PENTAD_TP_RANK$PENTAD_NIC$PET_RDZV_ENDPOINT$PET_STANDALONE
    echo $PET_MASTER_ADDR:$PET_MASTER_PORT >>endpoints
    echo $MASTER_ADDR:$MASTER_PORT >>endpoints'
END
    succeeded_quietly
    printed {'n1 0/4 4 16 0','n3 1/4 4 16 1','n2 2/4 4 16 2','n4 3/4 4 16 3'}' 4 2 0,1,2,3 static'
    [[ $(sort -u endpoints) =~ ^"$(first_node_address)":[0-9]+$ ]]
}

@test "per-node inherited from sbatch is not taken for a helper step, and plan agrees with it" {
    in_sandbox <<'END'
sbatch --quiet --wait -N2 --ntasks-per-node=2 --gpus-per-node=2 -o log \
    --parallel-layout=per-node,tp=2,world=4 --wrap 'srun -n2 --ntasks-per-node=1 sh -c "$SHOW"'
grep -v 'may lock only' log | cut -d' ' -f2-
pentad plan --layout per-node,tp=2 --nodes 2:dgx-h100 --json | jq .world
END
    succeeded_quietly
    printed '0/2 2 4' '1/2 2 4' 16
}

@test "per-node inherited from salloc skips a step on some of the job's nodes" {
    in_sandbox <<'END'
salloc --quiet -N2 --gpus-per-node=2 --parallel-layout=per-node,tp=4 \
    srun -N1 -n1 sh -c 'echo ${PET_NNODES-unplaced}'
END
    [[ $status == 0 && $output == unplaced ]]
    said_once "skips this helper step*1 of the job's 2"
}

@test "per-node without the plugin, and without Slurm" {
    in_sandbox <<'END'
srun -N2 -w n1,n3 --gpus-per-node=3 pentad run --layout per-node,pp=2 -- sh -c "$SHOW"
END
    succeeded_quietly
    printed 'n1 0/2 3 6' 'n3 1/2 3 6'

    run -0 --separate-stderr pentad run --layout per-node,tp=8 --node dgx-h100 -- sh -c "$SHOW"
    printed '0/1 8 8'
    run -0 --separate-stderr pentad run -n 1 --layout per-node,tp=8 --node dgx-h100 -- sh -c "$SHOW"
    printed '0/1 8 8'
}

@test "per-node refuses several tasks on a node, no GPUs, and degrees that miss the GPU count" {
    in_sandbox <<<'srun -N2 --ntasks-per-node=2 --gpus-per-node=2 --parallel-layout=per-node echo x'
    refused 'has 2; use --ntasks-per-node=1'
    in_sandbox <<<'srun -N2 --parallel-layout=per-node echo x'
    refused 'ask for them with --gpus-per-node'
    in_sandbox <<<'srun -N2 --gpus-per-node=4 --parallel-layout=per-node,tp=3 echo x'
    refused 'does not divide the 8 ranks'

    run --separate-stderr pentad plan --layout per-node --nodes 2:dgx-h100 --tasks-per-node 4
    refused 'leave --tasks-per-node out'
}

@test "tasks get the stack's flags and expert ranks; with no stack, none, and a warning" {
    in_sandbox <<'END'
export PENTAD_STACK_ARGS=old
for stack in stack=megatron ''; do
    srun -N1 -n4 --gpus-per-node=4 --parallel-layout=tp=2,ep=2,$stack \
        sh -c 'echo $RANK $PENTAD_EP_RANK ${PENTAD_STACK_ARGS-unset}'
done
END
    said_once 'tp=2 with ep=2 is placed for etp=1*add stack=NAME'
    local flags='--tensor-model-parallel-size 2 --pipeline-model-parallel-size 1'
    flags+=' --context-parallel-size 1 --expert-model-parallel-size 2'
    flags+=' --expert-tensor-parallel-size 2 --sequence-parallel'
    printed {'0 0','1 0','2 1','3 1'}" $flags" {'0 0','1 1','2 0','3 1'}' unset'
}

@test "sbatch refuses a layout that the stack cannot run" {
    in_sandbox <<<'sbatch --parallel-layout=tp=2,cp=2,stack=deepspeed --wrap true'
    refused 'stack=deepspeed cannot run cp=2'
}
