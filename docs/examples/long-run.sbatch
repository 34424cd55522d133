#!/bin/bash
# A run that carries on by itself across failures, preemption and time limits, under one job id.
# SPARES of its nodes stand by. The layout leaves dp open, so it can also go on with fewer.
# RUN: in pentad's sandbox, on the cpu backend, by `make check-long`. Not run on GPUs.
# usage: [SPARES=N] sbatch long-run.sbatch DIRECTORY --model PATH --data PATH --steps N [OPTION]...
#SBATCH --nodes=4 --ntasks-per-node=4 --gpus-per-node=4 --time=4:00:00
#SBATCH --no-kill --requeue --open-mode=append
#SBATCH --parallel-layout=tp=4,stack=pentad
directory=${1:?give a directory for the checkpoints}
exec pentad supervise --spares "${SPARES:-0}" --retries "${RETRIES:-3}" \
    --record "$directory/record-$SLURM_JOB_ID.jsonl" -- \
    srun pentad-train --checkpoint "$directory" --metrics "$directory/metrics.jsonl" "${@:2}"
