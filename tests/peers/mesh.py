"""usage: mesh.py PP DP TP FILE

An ordinary PyTorch program, which knows nothing of pentad. It builds a device mesh, and writes to
FILE whom each rank really talks to along each dimension.
"""

import json
import os
import sys
from pathlib import Path

import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh


def gather(value: object, group: dist.ProcessGroup | None = None) -> list[object]:
    values: list[object] = [None] * dist.get_world_size(group)
    dist.all_gather_object(values, value, group=group)
    return values


def main() -> None:
    dist.init_process_group("gloo")
    names = ("pp", "dp", "tp")
    mesh = init_device_mesh("cpu", tuple(map(int, sys.argv[1:4])), mesh_dim_names=names)
    device = int(os.environ["CUDA_VISIBLE_DEVICES"].split(",")[int(os.environ["LOCAL_RANK"])])
    place = [os.environ["SLURMD_NODENAME"], device]
    everyone = gather({name: gather(place, mesh.get_group(name)) for name in names})
    if dist.get_rank() == 0:
        Path(sys.argv[4]).write_text(json.dumps(everyone))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
