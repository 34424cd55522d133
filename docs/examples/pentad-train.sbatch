#!/bin/bash
# A small mixture of experts in five dimensions, with pentad's own worker.
# RUN: in pentad's sandbox, on the cpu backend, by `make check-long`. Not run on GPUs.
# usage: sbatch pentad-train.sbatch tiny-moe.json TEXT.txt [OPTION]...
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --time=10
#SBATCH --parallel-layout=tp=2,cp=2,pp=2,ep=4,world=16,seq=64,batch=8,stack=pentad
set -euo pipefail

srun --parallel-layout-report="placement-$SLURM_JOB_ID.json" \
    pentad-train --model "${1:?give a config.json}" --data "${2:?give a data file}" \
    --steps 80 --lr 2e-3 --metrics "metrics-$SLURM_JOB_ID.jsonl" "${@:3}"
