#!/bin/bash
# Megatron-LM, one task per GPU: a model of Mixtral 8x7B's size, on mock data.
# NOT RUN with Megatron. `make check-long` submits it to the sandbox with a stand-in for python.
# usage: sbatch megatron.sbatch [FLAG]..., from a checkout of Megatron-LM
#SBATCH --nodes=8
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --parallel-layout=tp=2,pp=4,ep=8,etp=1,world=64,seq=4096,batch=256,mbs=1,zero=1,dtype=bf16,stack=megatron
set -euo pipefail

export CUDA_DEVICE_MAX_CONNECTIONS=1 # Megatron asks for this with tp or cp, before Blackwell

# PENTAD_STACK_ARGS exists only inside the task, so a shell there expands it.
# shellcheck disable=SC2016
srun bash -c 'exec python pretrain_gpt.py $PENTAD_STACK_ARGS "$@"' bash \
    --num-layers 32 --hidden-size 4096 --ffn-hidden-size 14336 --num-attention-heads 32 \
    --group-query-attention --num-query-groups 8 --num-experts 8 --moe-router-topk 2 \
    --swiglu --disable-bias-linear --normalization RMSNorm \
    --position-embedding-type rope --max-position-embeddings 4096 \
    --mock-data --tokenizer-type NullTokenizer --vocab-size 32000 \
    --train-iters 100 --lr 1e-4 --eval-iters 0 --eval-interval 100 "$@"
