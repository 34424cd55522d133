"""The PyTorch side of compare.py: trains as pentad-train does, and prints its metrics lines.

With WORLD_SIZE above 1 it is one rank of DistributedDataParallel.
"""

import argparse
import json
import os
import re
import signal
import struct
import sys
import time
from array import array
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from pathlib import Path

import torch
from torch import Tensor, distributed, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch_model import Model, read_shape

RANK, WORLD = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
SHARD_HEADER_BYTES = 1024


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True, help="a config.json")
    parser.add_argument("--data", type=Path, required=True, help="an llm.c shard of 32-bit tokens")
    for name in ("--seq", "--batch", "--mbs", "--steps"):
        parser.add_argument(name, type=int, required=True)
    parser.add_argument("--lr", type=float, required=True)
    parser.add_argument("--device", choices=("cpu", "cuda"), required=True)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--meet", type=Path, help="a new file, through which the ranks meet")
    parser.add_argument("--save", type=Path, help="where to write the initial weights")
    return parser.parse_args()


def save_weights(model: Model, path: Path) -> None:
    """As safetensors, without that package or NumPy. Only for small models."""
    header, data = {}, array("f")
    for name, tensor in model.saved_tensors():
        start = 4 * len(data)
        data.extend(tensor.flatten().tolist())
        header[name] = {
            "dtype": "F32",
            "shape": list(tensor.shape),
            "data_offsets": [start, 4 * len(data)],
        }
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data.tobytes())


def gpu_rate(work: int, run: Callable[[], object]) -> float:
    best = float("inf")
    for _ in range(4):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(20):
            run()
        torch.cuda.synchronize()
        best = min(best, time.perf_counter() - start)
    return 20 * work / best


def describe_gpu() -> str:
    """With peak rates that owe nothing to pentad's kernels, to hold its own against."""
    side = 8192
    a, b, out = torch.randn(3, side, side, dtype=torch.bfloat16, device="cuda")
    flops = gpu_rate(2 * side**3, lambda: torch.mm(a, b.T, out=out))
    source, target = torch.ones(2, 4 * side**2, device="cuda")
    bandwidth = gpu_rate(2 * source.nbytes, lambda: target.copy_(source))
    return (
        f"{torch.cuda.get_device_name()}, bf16 autocast, "
        f"matmul {flops / 1e12:.0f} TFLOP/s, copy {bandwidth / 1e9:.0f} GB/s"
    )


def describe_cpu() -> str:
    blas = re.search(r"BLAS_INFO=(\w+)", torch.__config__.show())
    return f"CPU, {torch.get_num_threads()} threads, BLAS {blas[1] if blas else 'unknown'}"


def train(model: nn.Module, options: argparse.Namespace) -> None:
    raw = bytearray(options.data.read_bytes()[SHARD_HEADER_BYTES:])
    tokens = torch.frombuffer(raw, dtype=torch.int32).to(options.device, torch.int64)
    samples = tokens.unfold(0, options.seq + 1, options.seq)
    groups = [
        {"params": [p for p in model.parameters() if p.dim() > 1], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, options.lr, betas=(0.9, 0.95), eps=1e-8, fused=True)

    without_reducing = getattr(model, "no_sync", nullcontext)

    def accumulate(batch: Tensor) -> Tensor:
        total = torch.zeros((), device=options.device)
        parts = torch.split(batch, options.mbs)
        for part in parts:
            with nullcontext() if part is parts[-1] else without_reducing():
                with torch.autocast(options.device, torch.bfloat16, options.device == "cuda"):
                    loss = model(part) / len(parts)
                loss.backward()
            total += loss.detach()
        return total

    mine = torch.arange(options.batch, device=options.device).chunk(WORLD)[RANK]
    for step in range(options.steps):
        loss = accumulate(samples[(step * options.batch + mine) % len(samples)])
        norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        if WORLD > 1:
            distributed.all_reduce(loss)
        # item() waits for all that is queued, so the line marks the end of the step.
        metrics = {"step": step + 1, "loss": loss.item() / WORLD, "grad_norm": norm.item()}
        if RANK == 0:
            print(json.dumps(metrics), flush=True)


def main(stack: ExitStack) -> None:
    options = parse_options()
    # The usual way to end. Dying of it would leave the OpenMP runtime's file in /dev/shm.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        shape = read_shape(json.loads(options.model.read_text()))
    except ValueError as error:
        sys.exit(str(error))
    on_gpu = options.device == "cuda"
    if on_gpu:
        if not torch.cuda.is_available():
            sys.exit(f"PyTorch {torch.__version__} sees no GPU; use a build of it for CUDA")
        torch.cuda.set_device(RANK)
        # Its fastest attention wherever it can run, which is not always PyTorch's own choice.
        fastest = [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]
        stack.enter_context(sdpa_kernel(fastest, set_priority=True))
    if options.save:
        print(f"PyTorch {torch.__version__} ({describe_gpu() if on_gpu else describe_cpu()})")

    torch.manual_seed(0)
    with torch.device(options.device):
        model = Model(shape, options.seq)
    if options.save:
        save_weights(model, options.save)
    if options.compile:
        model.compile_parts()
    if WORLD == 1:
        train(model, options)
        return
    distributed.init_process_group(
        "nccl" if on_gpu else "gloo", options.meet.as_uri(), rank=RANK, world_size=WORLD
    )
    train(nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True), options)
    distributed.destroy_process_group()


if __name__ == "__main__":
    with ExitStack() as contexts:
        main(contexts)
