#!/usr/bin/env python3
"""Computes everything in tests/fixtures again, from the stored weights, and compares the two.

The worker's tests trust those files. Needs torch and transformers 5. Exits with 1 if any differs.
"""

import json
import math
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

from safetensors.torch import load_file

STORED = Path(__file__).resolve().parent.parent / "fixtures"
# What pentad itself once wrote, and the generator does not.
OUR_OWN = {"checkpoint-1", "run-1"}
# As for the worker. Another BLAS sums in another order, which five steps of AdamW magnify to 1e-5.
TOLERANCE = 1e-4


def generate_into(directory: Path) -> None:
    """The weights are copied, since another release draws other random numbers."""
    sys.path.insert(0, str(STORED))
    import generate

    def copy_model(fixture: generate.Fixture, target: Path) -> None:
        ignore = shutil.ignore_patterns("expected.*")
        shutil.copytree(
            STORED / fixture.name,
            target,
            ignore=ignore,
            copy_function=shutil.copyfile,
            dirs_exist_ok=True,
        )

    shutil.copyfile(STORED / "text.txt", directory / "text.txt")
    with mock.patch.multiple(generate, HERE=directory, write_model=copy_model):
        generate.main()


def tensor_error(stored: Path, fresh: Path) -> float:
    """The worst tensor's. One that is 0 but for rounding is held to the largest one's scale."""
    ours, theirs = ({k: x.double() for k, x in load_file(p).items()} for p in (stored, fresh))
    if {k: x.shape for k, x in ours.items()} != {k: x.shape for k, x in theirs.items()}:
        return math.inf
    floor = 1e-2 * max(float(x.norm()) for x in theirs.values())
    return worst(
        [float((ours[k] - x).norm()) / max(float(x.norm()), floor) for k, x in theirs.items()]
    )


def value_error(ours: Any, theirs: Any) -> float:
    if isinstance(theirs, float) and theirs:
        return float(abs(ours / theirs - 1))
    return 0 if ours == theirs else math.inf


def line_error(stored: Path, fresh: Path) -> float:
    ours, theirs = (list(map(json.loads, p.read_text().splitlines())) for p in (stored, fresh))
    if [line.keys() for line in ours] != [line.keys() for line in theirs]:
        return math.inf
    return worst([value_error(a[k], b[k]) for a, b in zip(ours, theirs, strict=True) for k in b])


def worst(errors: list[float]) -> float:
    """Python's max() can pass over a NaN."""
    return math.inf if any(map(math.isnan, errors)) else max(errors)


def error_of(stored: Path, fresh: Path) -> float:
    if not (stored.is_file() and fresh.is_file()):
        return math.inf
    if fresh.suffix == ".safetensors":
        return tensor_error(stored, fresh)
    if fresh.suffix == ".jsonl":
        return line_error(stored, fresh)
    return 0 if stored.read_bytes() == fresh.read_bytes() else math.inf


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        fresh = Path(scratch)
        generate_into(fresh)
        # A config names the release that wrote it.
        names = {p.relative_to(fresh) for p in fresh.rglob("*.*") if p.name != "config.json"}
        names |= {
            p.relative_to(STORED)
            for p in STORED.glob("*/expected.*")
            if p.parent.name not in OUR_OWN
        }
        errors = {name: error_of(STORED / name, fresh / name) for name in sorted(names)}
    for name, error in errors.items():
        print(f"{name!s:50}{error:9.1e}{'  DIFFERS' if error > TOLERANCE else ''}")
    return 1 if max(errors.values()) > TOLERANCE else 0


if __name__ == "__main__":
    sys.exit(main())
