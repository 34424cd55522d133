#!/usr/bin/env python3
"""Gives transformers' GPT-2 our dropout masks in place of its own, and compares every gradient.

So dropout is where transformers has it, with its scaling, in both passes. Needs torch and
transformers 5, and pentad-train on PATH. Exits with 1 if they disagree.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from check_fixtures import STORED, TOLERANCE, tensor_error

sys.path.insert(0, str(STORED))
import generate
from generate import BATCH, SEQ, mix64

SEED = 3
OUTPUT, PROBABILITIES = 0, 1
ATTENTION, MLP, EMBEDDING = 0, 1, 2


def stir(seed, coordinate):
    """As in kernels/dropout.h."""
    x = (seed + np.asarray(coordinate, np.uint64) * 0x9E3779B9) % 2**32
    x = (x ^ x >> 16) * 0x7FEB352D % 2**32
    x = (x ^ x >> 15) * 0x846CA68B % 2**32
    return x ^ x >> 16


def sites(layers):
    """In the order in which transformers comes to them."""
    yield 0, EMBEDDING, OUTPUT
    for layer in range(layers):
        yield layer, ATTENTION, PROBABILITIES
        yield layer, ATTENTION, OUTPUT
        yield layer, MLP, OUTPUT


def drop(site, x, probability):
    layer, module, place = site
    key = mix64(mix64(mix64(mix64(2**64 - 1 - SEED) + layer) + module) + place)
    shape = x.shape if place == PROBABILITIES else (BATCH, 1, *x.shape[1:])
    sample, head, row, column = np.indices(shape)
    bits = 1
    for coordinate in key % 2**32, key >> 32, sample, 0, head, row, column:
        bits = stir(bits, coordinate)
    kept = bits >= int(np.float32(probability) * 2**32)
    return x * torch.from_numpy(kept).reshape(x.shape) / (1 - probability)


def main():
    source = STORED / "gpt2"
    model = generate.load(source).train()
    order = sites(model.config.n_layer)
    with mock.patch("torch.nn.functional.dropout", lambda x, p, *_, **__: drop(next(order), x, p)):
        generate.backward(model, next(generate.batches()), 0)
    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs = Path(scratch, "ours"), Path(scratch, "theirs")
        generate.write_gradients(model, source, theirs)
        options = f"--backend cpu --seq {SEQ} --batch {BATCH} --steps 1 --seed {SEED} --no-shuffle"
        files = ["--model", source, "--data", STORED / "text.txt", "--gradients", ours]
        subprocess.run(["pentad-train", "--no-save", *options.split(), *files], check=True)
        error = tensor_error(ours, theirs)
    print(f"the worst gradient is off by {error:.1e}")
    return 0 if error <= TOLERANCE and next(order, None) is None else 1


if __name__ == "__main__":
    sys.exit(main())
