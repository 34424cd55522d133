"""Times PyTorch's cuDNN SDPA at the shape of the attention in one of pentad-train's benchmarks.

See docs/performance.md.
"""

import argparse
import json
from pathlib import Path
from statistics import median

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

PASSES = ("attention", "attention_backward")
WARM_UP, CALLS = 8, 64


def time_passes(shape: dict[str, int]) -> list[float]:
    """As the benchmark does: each call alone, queued behind a copy that empties L2."""

    def operand(heads: int) -> Tensor:
        sizes = (shape["sequences"], shape["queries"], heads, shape["head_size"])
        return torch.randn(sizes, dtype=torch.bfloat16, device="cuda").transpose(1, 2)

    qkv = [operand(shape[name]).requires_grad_() for name in ("heads", "kv_heads", "kv_heads")]
    dout = operand(shape["heads"])
    source, target = torch.ones(2, 1 << 28, device="cuda")
    seconds: list[list[float]] = [[] for _ in PASSES]
    for _ in range(WARM_UP + CALLS):
        events = [torch.cuda.Event(enable_timing=True) for _ in range(4)]
        target.copy_(source)
        events[0].record()
        out = functional.scaled_dot_product_attention(*qkv, is_causal=True, enable_gqa=True)
        events[1].record()
        target.copy_(source)
        events[2].record()
        torch.autograd.grad(out, qkv, dout)
        events[3].record()
        torch.cuda.synchronize()
        for times, start, end in zip(seconds, events[::2], events[1::2], strict=True):
            times.append(start.elapsed_time(end) / 1e3)
    return [median(times[WARM_UP:]) for times in seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", type=Path, help="the JSON of pentad-train --benchmark")
    parser.add_argument("--results", type=Path, help="a file for the JSON, beside the table")
    options = parser.parse_args()
    benchmark = json.loads(options.benchmark.read_text())
    operations = {row["name"]: row for row in benchmark["operations"]}
    shape = operations["attention"]["shape"]
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        theirs = time_passes(shape)
    ours = [operations[name]["seconds"] for name in PASSES]
    pairs = zip((*PASSES, "both"), (*ours, sum(ours)), (*theirs, sum(theirs)), strict=True)
    rows = {name: {"pentad_seconds": a, "pytorch_seconds": b} for name, a, b in pairs}

    print(*(f"{name}={size}" for name, size in shape.items()))
    print(f"{'':20} {'pentad ms':>10} {'PyTorch ms':>11} {'ratio':>6}")
    for name, row in rows.items():
        a, b = row.values()
        print(f"{name:20} {1e3 * a:10.3f} {1e3 * b:11.3f} {a / b:6.3f}")
    if options.results:
        versions = {"pytorch": torch.__version__, "cudnn": torch.backends.cudnn.version()}
        options.results.write_text(json.dumps(versions | {"shape": shape} | rows, indent=2))


if __name__ == "__main__":
    main()
