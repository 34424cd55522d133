#!/usr/bin/env python3
"""Fine-tunes the real GPT-2 in pentad, under Slurm, and in transformers, and compares the losses.

Needs torch and transformers, and pentad and pentad-train on PATH. Exits with 1 if they disagree.
"""

import argparse
import json
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

MODEL = "openai-community/gpt2"
SEQ, BATCH, STEPS = 128, 4, 5
LR, BETA1, BETA2, EPS, WEIGHT_DECAY, CLIP = 1e-4, 0.9, 0.95, 1e-8, 0.1, 1.0
TOLERANCE = 1e-3
TIME_LIMIT_MINUTES = 20  # so that a hang ends as a failure


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--layout", default="tp=2,pp=2", help="the spec for srun")
    parser.add_argument("--ranks", type=int, default=4, help="the number of tasks")
    parser.add_argument(
        "--text", type=Path, default="/usr/share/common-licenses/GPL-3", help="UTF-8 to train on"
    )
    arguments = parser.parse_args()
    if not arguments.text.is_file():
        parser.error(f"{arguments.text} is not a file; name one with --text")
    if not (shutil.which("pentad") and shutil.which("pentad-train")):
        parser.error("pentad or pentad-train is not on PATH; add build/prefix/bin")
    return arguments


def tokenise(model: Path, text: Path) -> list[int]:
    tokenizer = AutoTokenizer.from_pretrained(model)
    tokens: list[int] = tokenizer.encode(text.read_text(encoding="utf-8"), verbose=False)
    needed = STEPS * BATCH * SEQ + 1
    if len(tokens) < needed:
        sys.exit(f"{text} has {len(tokens)} tokens; give a text of at least {needed}")
    return tokens


def write_megatron(prefix: Path, tokens: list[int]) -> None:
    """One document of one sequence, in 16-bit tokens (type 8)."""
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, 1, 2)
    prefix.with_suffix(".idx").write_bytes(header + struct.pack("<iqqq", len(tokens), 0, 0, 1))
    prefix.with_suffix(".bin").write_bytes(struct.pack(f"<{len(tokens)}H", *tokens))


def train_pentad(model: Path, tokens: list[int], layout: str, ranks: int) -> list[float]:
    with tempfile.TemporaryDirectory() as scratch:
        data, metrics = Path(scratch, "tokens"), Path(scratch, "metrics.jsonl")
        write_megatron(data, tokens)
        options = {
            "model": model,
            "data": data,
            "metrics": metrics,
            "dtype": "fp32",
            "seq": SEQ,
            "batch": BATCH,
            "steps": STEPS,
            "lr": LR,
            "lr-schedule": "constant",
            "warmup": 0,
            "beta1": BETA1,
            "beta2": BETA2,
            "eps": EPS,
            "weight-decay": WEIGHT_DECAY,
            "clip": CLIP,
        }
        command = ["pentad", "sandbox", "--", "srun", f"-n{ranks}", "--gpus-per-node=4"]
        command += [f"--time={TIME_LIMIT_MINUTES}", f"--parallel-layout={layout}"]
        command += ["pentad-train", "--no-shuffle", "--no-save", "--dropout=0"]
        command += [f"--{name}={value}" for name, value in options.items()]
        status = subprocess.run(command, check=False).returncode
        if status:
            sys.exit(f"exit status {status} from: {' '.join(command)}")
        return [json.loads(line)["loss"] for line in metrics.read_text().splitlines()]


def train_transformers(directory: Path, tokens: list[int]) -> list[float]:
    # Evaluation mode turns dropout off and leaves gradients on.
    model = AutoModelForCausalLM.from_pretrained(directory, dtype=torch.float32).eval()
    groups = [
        {"params": [p for p in model.parameters() if p.ndim >= 2], "weight_decay": WEIGHT_DECAY},
        {"params": [p for p in model.parameters() if p.ndim < 2], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=LR, betas=(BETA1, BETA2), eps=EPS)
    samples = torch.tensor(tokens).unfold(0, SEQ + 1, SEQ)
    losses = []
    for step in range(STEPS):
        batch = samples[step * BATCH : (step + 1) * BATCH]
        logits = model(batch[:, :-1]).logits
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(model.parameters(), CLIP)
        optimizer.step()
        losses.append(loss.item())
    return losses


def main() -> None:
    arguments = parse_arguments()
    logging.disable_progress_bar()
    files = ["config.json", "model.safetensors", "tokenizer*.json", "vocab.json", "merges.txt"]
    model = Path(snapshot_download(MODEL, allow_patterns=files))
    tokens = tokenise(model, arguments.text)
    ours = train_pentad(model, tokens, arguments.layout, arguments.ranks)
    theirs = train_transformers(model, tokens)

    print("step      pentad  transformers  difference")
    pairs = list(zip(ours, theirs, strict=True))
    for step, (a, b) in enumerate(pairs, start=1):
        print(f"{step:4}  {a:10.6f}  {b:12.6f}  {abs(a - b):10.1e}")
    if not all(abs(a - b) <= TOLERANCE for a, b in pairs):
        sys.exit(f"FAIL: the losses differ by more than {TOLERANCE}")
    print(f"PASS: the losses agree to within {TOLERANCE}")


if __name__ == "__main__":
    main()
