#!/bin/bash
# A PyTorch script in a pyxis container, one task per GPU. The image needs nothing of pentad, but
# plugstack.conf must list pentad.so before pyxis, and pentad-apply.so after it.
# NOT RUN with pyxis. `make check-long` submits it to the sandbox, less the --container options.
# usage: sbatch pyxis.sbatch IMAGE SCRIPT.py [ARGUMENT]...
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --parallel-layout=tp=8,pp=2,world=32
set -euo pipefail

srun --container-image="${1:?give an image}" --container-mounts="$PWD:/work" \
    --container-workdir=/work python "${2:?give a script}" "${@:3}"
