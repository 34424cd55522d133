#!/usr/bin/env python3
"""Fine-tunes SmolLM2-135M-Instruct on a few conversations under pp=2,cp=2, in full and with LoRA.

pentad packs them, and transformers takes them one by one. The losses must agree, PEFT must get our
held-out loss from the adapter, and the tuned model must give the answers that it was taught, and
stop. Needs pentad and pentad-train on PATH.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from peft import PeftModel
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHATS = Path(__file__).resolve().parent.parent / "fixtures/chats.jsonl"
HELD_OUT = [
    {"role": "user", "content": "Who has the key of the tower?"},
    {"role": "assistant", "content": "The heron has it."},
]
STEPS, LORA_EPOCHS, FULL_LR, LORA_LR = 5, 12, 1e-4, 1e-3
TOLERANCE = 1e-3


class Chat:
    """transformers' template and tokenizer.json, and a mask that owes nothing to pentad."""

    def __init__(self, directory):
        self.template = AutoTokenizer.from_pretrained(directory)
        self.tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))

    def tokens(self, messages, prompt=False):
        text = self.template.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=prompt
        )
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def sample(self, messages):
        tokens = torch.tensor(self.tokens(messages))
        labels = torch.full_like(tokens, -100)
        for turn in range(1, len(messages), 2):
            # The template ends a turn with a line feed, which the model need not write.
            first, end = (
                len(self.tokens(messages[:turn], True)),
                len(self.tokens(messages[: turn + 1])) - 1,
            )
            labels[first:end] = tokens[first:end]
        return tokens[:-1], labels[1:]


def pentad(work, name, *options, layout="pp=2,cp=2"):
    launcher = ["pentad", "run", "-n", "4", "--layout", layout, "--"] if layout else []
    command = [
        *launcher,
        "pentad-train",
        "--model",
        MODEL,
        "--data",
        CHATS.name,
        "--backend",
        "cpu",
    ]
    command += ["--seq", 128, "--batch", 3, "--no-save", "--metrics", f"{name}.jsonl", *options]
    python = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run(list(map(str, command)), cwd=work, env=os.environ | python, check=True)
    return [json.loads(line) for line in (work / f"{name}.jsonl").read_text().splitlines()]


def load(directory, adapter=None):
    base = AutoModelForCausalLM.from_pretrained(directory, dtype=torch.float32)
    return (PeftModel.from_pretrained(base, adapter, is_trainable=True) if adapter else base).eval()


def mean_loss(model, samples):
    total = sum(
        torch.nn.functional.cross_entropy(model(ids[None]).logits[0], labels, reduction="sum")
        for ids, labels in samples
    )
    return total / sum((labels >= 0).sum() for _, labels in samples)


def their_losses(model, samples, lr):
    trained = [p for p in model.parameters() if p.requires_grad]
    groups = [
        {"params": [p for p in trained if p.ndim >= 2], "weight_decay": 0.1},
        {"params": [p for p in trained if p.ndim < 2], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, lr, (0.9, 0.95), fused=True)
    for _ in range(STEPS):
        loss = mean_loss(model, samples)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        yield loss.item()


def agree(what, ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        print(f"{what:10}{a:10.6f}{b:10.6f}{abs(a - b):10.1e}")
        assert abs(a - b) <= TOLERANCE


def recorded(lines, key):
    return [line[key] for line in lines if key in line]


def check(work):
    files = ["*config.json", "model.safetensors", "tokenizer.json", "special_tokens_map.json"]
    directory = Path(snapshot_download(MODEL, allow_patterns=files))
    chat = Chat(directory)
    conversations = [json.loads(line)["messages"] for line in CHATS.read_text().splitlines()]
    samples = list(map(chat.sample, conversations))
    shutil.copy(CHATS, work)
    (work / "held.jsonl").write_text(json.dumps({"messages": HELD_OUT}))

    # All the conversations fit in one batch, so an epoch is a step.
    constant = ["--lr-schedule", "constant", "--warmup", 0]
    full = pentad(work, "full", *constant, "--lr", FULL_LR, "--epochs", STEPS)
    agree("in full", recorded(full, "loss"), their_losses(load(directory), samples, FULL_LR))

    lora = [*constant, "--lora", 16, "--export-dtype", "fp32"]
    pentad(work, "initial", *lora, "--lr", 0, "--steps", 1, "--export", "initial", layout=None)
    lora += ["--lr", LORA_LR, "--epochs", LORA_EPOCHS, "--eval-data", "held.jsonl"]
    tuned = pentad(work, "lora", *lora, "--export", "tuned")
    theirs = their_losses(load(directory, work / "initial"), samples, LORA_LR)
    agree("LoRA", recorded(tuned, "loss")[:STEPS], theirs)

    model = load(directory, work / "tuned")
    held_out = mean_loss(model, [chat.sample(HELD_OUT)]).item()
    agree("held out", recorded(tuned, "eval_loss")[-1:], [held_out])
    for question, answer, *_ in conversations:
        prompt = torch.tensor([chat.tokens([question], True)])
        reply = model.generate(input_ids=prompt, max_new_tokens=20, do_sample=False)
        text = chat.tokenizer.decode(reply[0, prompt.shape[1] :].tolist(), False)
        print(question["content"], text)
        assert text == answer["content"] + "<|im_end|>"


if __name__ == "__main__":
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch:
        check(Path(scratch))
