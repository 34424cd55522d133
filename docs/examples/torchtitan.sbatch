#!/bin/bash
# torchtitan 0.3, through torchrun: Llama 3 8B. For 0.4 and later, see frameworks.md.
# NOT RUN with torchtitan. `make check-long` submits it to the sandbox with a stand-in for torchrun.
# usage: sbatch torchtitan.sbatch [FLAG]..., from a checkout of torchtitan
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --parallel-layout=per-node,tp=2,cp=2,world=32,seq=8192,batch=64,mbs=1,zero=3,stack=torchtitan
set -euo pipefail

# torchrun needs no flags: it reads the PET_* variables. PENTAD_STACK_ARGS exists only inside the
# task, so a shell there expands it.
# shellcheck disable=SC2016
srun bash -c 'exec torchrun -m torchtitan.train "$@" $PENTAD_STACK_ARGS' bash \
    --module llama3 --config llama3_8b "$@"
