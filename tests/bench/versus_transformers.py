#!/usr/bin/env python3
"""Times pentad-train and transformers in turns, on the CPU, with the same weights, tokens and BLAS.

transformers gets the fastest of its attention and expert implementations, and fused AdamW. pentad
is made to load the OpenBLAS that PyTorch has, so PyTorch must be a build with OpenBLAS. Needs
pentad-train on PATH.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["USE_HUB_KERNELS"] = "NO"
import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.utils import logging

HEADER = 256  # words, in llm.c's token files


def torch_blas():
    mapped = [line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()]
    return next((path for path in mapped if "libopenblas" in path), None) or sys.exit(
        "this PyTorch does not use OpenBLAS; install conda-forge's cpu_generic build"
    )


def their_steps(work, job, attention, experts):
    """Returns the first loss, and the seconds of each later step."""
    model = AutoModelForCausalLM.from_pretrained(
        work / "model", attn_implementation=attention, experts_implementation=experts
    ).train()
    if job.lora:
        lora = LoraConfig(r=job.lora, lora_alpha=2 * job.lora, target_modules="all-linear")
        model = get_peft_model(model, lora)
    trained = [p for p in model.parameters() if p.requires_grad]
    optimizer = torch.optim.AdamW(trained, 3e-4, (0.9, 0.95), fused=True)
    samples = torch.from_numpy(np.fromfile(work / "tokens.bin", "<i4")[HEADER:]).long()
    samples = samples.unfold(0, job.seq + 1, job.seq)
    losses, seconds = [], []
    for batch in samples.split(job.batch)[: job.steps + 1]:
        began = time.perf_counter()
        optimizer.zero_grad()
        logits = model(batch[:, :-1], use_cache=False).logits
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0, foreach=True)
        optimizer.step()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - began)
    return losses[0], seconds[1:]


def our_steps(work, job):
    (work / "run.jsonl").unlink(missing_ok=True)
    command = (
        f"pentad-train --backend cpu --model model --data tokens.bin --no-shuffle --no-save "
        f"--seq {job.seq} --batch {job.batch} --mbs {job.batch} --steps {job.steps + 1} "
        f"--metrics run.jsonl {f'--lora {job.lora}' if job.lora else ''}"
    )
    settings = {"LD_PRELOAD": torch_blas(), "OMP_NUM_THREADS": str(job.threads)}
    subprocess.run(
        command.split(), cwd=work, env=os.environ | settings, check=True, capture_output=True
    )
    steps = [json.loads(line) for line in (work / "run.jsonl").read_text().splitlines()]
    return steps[0]["loss"], [step["seconds"] for step in steps[1:]]


def fastest_implementations(work, job):
    times = {}
    experts = ("grouped_mm", "eager") if "expert" in job.config.read_text() else ("eager",)
    for choice in itertools.product(("sdpa", "eager"), experts):
        try:
            times[choice] = statistics.median(their_steps(work, job, *choice)[1])
        except ValueError:  # the model lacks it
            continue
    return min(times, key=times.get)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    for name, default in {"seq": 512, "batch": 2, "steps": 3, "rounds": 5, "threads": 2}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--lora", type=int, metavar="RANK", help="compare with PEFT")
    job = parser.parse_args()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    torch.set_num_threads(job.threads)
    torch.manual_seed(0)
    config = AutoConfig.for_model(**json.loads(job.config.read_text()))
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        AutoModelForCausalLM.from_config(config).save_pretrained(work / "model")
        tokens = torch.randint(config.vocab_size, (job.seq * job.batch * (job.steps + 2),))
        header = [20240801, 7, len(tokens)] + [0] * (HEADER - 3)
        np.array(header + tokens.tolist(), "<i4").tofile(work / "tokens.bin")
        choice = fastest_implementations(work, job)
        turns = [(our_steps(work, job), their_steps(work, job, *choice)) for _ in range(job.rounds)]
    if abs(turns[0][0][0] / turns[0][1][0] - 1) > 1e-4:
        sys.exit(f"the first losses differ: {turns[0][0][0]} and {turns[0][1][0]}")
    speeds = [[job.seq * job.batch / statistics.median(s) for _, s in turn] for turn in turns]
    ratios = sorted(ours / theirs for ours, theirs in speeds)
    ours, theirs = map(statistics.median, zip(*speeds, strict=True))
    print(f"tokens/s: pentad {ours:.0f}, transformers {theirs:.0f} (with {', '.join(choice)})")
    print(f"ratio {statistics.median(ratios):.2f}, from {ratios[0]:.2f} to {ratios[-1]:.2f}")


if __name__ == "__main__":
    main()
