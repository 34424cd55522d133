#!/usr/bin/env python3
"""Trains adapters for each family in pentad and in PEFT, from pentad's initial ones.

The losses must agree, and so must those of pentad's trained adapter and of its merged model when
PEFT and transformers load them. Needs pentad-train on PATH. Exits with 1 if they disagree.
"""

import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM
from transformers.utils import logging

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"
TEXT = FIXTURES / "text.txt"
SEQ, BATCH, STEPS, LR, EPS = 24, 4, 3, 0.02, 1e-4
TOLERANCE = 1e-4

CASES = [
    ("llama", "all-linear,lm_head"),
    ("llama-tied", "q_proj,v_proj"),
    ("qwen2", "all-linear"),
    ("gpt2", "all-linear"),
    ("phi3", "all-linear"),
    ("gemma3", "all-linear"),
    ("granite", "all-linear"),
    ("mixtral", "all-linear"),
    ("qwen3-moe", "all-linear"),
    ("qwen3-moe", "down_proj"),
    ("qwen3-moe-dense", "all-linear"),
    ("deepseek-v3", "all-linear"),
    ("glm4-moe", "all-linear"),
    ("gpt-oss", "all-linear"),
]


def pentad(work, *options):
    command = ["pentad-train", *map(str, options)]
    done = subprocess.run(command, cwd=work, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)


def our_losses(model, targets, work):
    """Leaves the exports initial, trained and merged. The last loss is theirs."""
    options = (
        f"--backend cpu --no-shuffle --seq {SEQ} --batch {BATCH} --lr-schedule constant --warmup 0 "
        f"--eps {EPS} --weight-decay 0.1 --dropout 0 --lora 3 --lora-alpha 5"
    ).split()
    options += ["--model", model, "--data", TEXT, "--lora-targets", targets]
    if "expert" in (model / "config.json").read_text():
        options += ["--aux-loss", 0]
    pentad(work, *options, "--lr", 0, "--steps", 1, "--no-save", "--export", "initial")
    options += ["--lr", LR, "--checkpoint", "saves", "--metrics", "metrics.jsonl"]
    pentad(work, *options, "--steps", STEPS, "--export", "trained")
    pentad(work, "--checkpoint", "saves", "--export", "merged", "--merge")
    pentad(work, *options, "--steps", STEPS + 1)
    lines = map(json.loads, (work / "metrics.jsonl").read_text().splitlines())
    return [line["loss"] for line in lines if "loss" in line]


def load(model, adapter=None):
    base = AutoModelForCausalLM.from_pretrained(
        model, dtype=torch.float32, experts_implementation="eager"
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Found missing adapter keys")
        return (
            PeftModel.from_pretrained(base, adapter, is_trainable=True) if adapter else base
        ).eval()


def loss_at(model, step):
    tokens = torch.tensor(list(TEXT.read_bytes()))
    batch = tokens.unfold(0, SEQ + 1, SEQ)[step * BATCH : (step + 1) * BATCH]
    logits = model(batch[:, :-1]).logits
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())


def their_losses(model):
    trained = [p for p in model.parameters() if p.requires_grad]
    optimizer = torch.optim.AdamW(trained, LR, (0.9, 0.95), EPS, weight_decay=0.1)
    losses = []
    for step in range(STEPS + 1):
        loss = loss_at(model, step)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        losses.append(loss.item())
    return losses


def main():
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    agreed = True
    print(f"{'off by':40}{'training':>10}{'adapter':>10}{'merged':>10}{'untrained':>10}")
    for name, targets in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            work, model = Path(scratch), FIXTURES / name
            ours = our_losses(model, targets, work)
            theirs = their_losses(load(model, work / "initial"))
            errors = [max(abs(a - b) for a, b in zip(ours, theirs, strict=True))]
            for loaded in load(model, work / "trained"), load(work / "merged"), load(model):
                errors.append(abs(ours[-1] - loss_at(loaded, STEPS).item()))
        agreed &= max(errors[:3]) <= TOLERANCE < errors[3] / 10
        print(f"{name + ' ' + targets:40}" + "".join(f"{error:10.1e}" for error in errors))
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
