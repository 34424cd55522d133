"""A PyTorch script that knows nothing of pentad, and resumes from its own checkpoint.

Usage: resume.py CHECKPOINT [STEP]. Unless it has resumed, rank 1 is killed when STEP is saved.
"""

import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist

STEPS = 10


def main() -> None:
    checkpoint = Path(sys.argv[1])
    fatal = int(sys.argv[2]) if len(sys.argv) > 2 else None
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    layer = torch.nn.Linear(1, 1)
    first = 0
    if checkpoint.exists():
        first, state = torch.load(checkpoint)
        layer.load_state_dict(state)
    model = torch.nn.parallel.DistributedDataParallel(layer)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(first, STEPS):
        if step == fatal and not first and dist.get_rank() == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        sample = torch.tensor([[step / STEPS + dist.get_rank()]])
        optimizer.zero_grad()
        (model(sample) - 3 * sample).square().sum().backward()
        optimizer.step()
        if dist.get_rank() == 0:
            torch.save((step + 1, layer.state_dict()), checkpoint.with_suffix(".partial"))
            checkpoint.with_suffix(".partial").replace(checkpoint)
        dist.barrier()
    if dist.get_rank() == 0:
        print(f"from {first}, weight {layer.weight.item()!r}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
