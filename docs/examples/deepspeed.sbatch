#!/bin/bash
# Megatron-DeepSpeed, one task per GPU, without the `deepspeed` launcher or a host file: GPT 13B.
# NOT RUN with DeepSpeed. `make check-long` submits it to the sandbox with a stand-in for python.
# usage: sbatch deepspeed.sbatch --data-path PREFIX --vocab-file FILE --merge-file FILE [FLAG]...,
#        from a checkout of Megatron-DeepSpeed
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --parallel-layout=tp=4,pp=2,world=32,seq=2048,batch=256,mbs=2,zero=1,dtype=bf16,stack=deepspeed
set -euo pipefail

# DeepSpeed takes these from its own file alone. They must agree with the layout.
config=deepspeed-$SLURM_JOB_ID.json
cat >"$config" <<'END'
{
  "train_batch_size": 256,
  "train_micro_batch_size_per_gpu": 2,
  "zero_optimization": {"stage": 1},
  "bf16": {"enabled": true}
}
END

# PENTAD_STACK_ARGS exists only inside the task, so a shell there expands it.
# shellcheck disable=SC2016
srun bash -c 'exec python pretrain_gpt.py $PENTAD_STACK_ARGS "$@"' bash \
    --deepspeed_config "$config" \
    --num-layers 40 --hidden-size 5120 --num-attention-heads 40 --max-position-embeddings 2048 \
    --tokenizer-type GPT2BPETokenizer --train-iters 100 --lr 1e-4 "$@"
