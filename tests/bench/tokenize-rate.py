#!/usr/bin/env python3
"""pentad-tokenize's rate beside that of `tokenizers` alone, and its peak memory at two sizes.

The library gets its fastest call, on all cores, with the texts in memory, and keeps nothing.
pentad-tokenize, from the PATH, is timed from its start to its exit. A missed target exits with 1.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tokenizers import Tokenizer

LEAST_RATE = 0.8
MOST_GROWTH = 1.2  # of the memory, for four times the input
BATCH = 1024


def make_texts(size: int) -> list[str]:
    """Pieces of Python's own library, which has prose as well as code."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    source, draw = "".join(file.read_text("utf-8", "replace") for file in files), random.Random(0)
    texts = []
    while size > 0:
        start = draw.randrange(len(source))
        texts.append(source[start : start + int(draw.lognormvariate(7.5, 1)) + 1])
        size -= len(texts[-1])
    return texts


def time_library(file: Path, texts: list[str]) -> float:
    tokenizer = Tokenizer.from_file(str(file))
    began = time.perf_counter()
    for i in range(0, len(texts), BATCH):
        tokenizer.encode_batch_fast(texts[i : i + BATCH], add_special_tokens=False)
    return time.perf_counter() - began


def memory_of(pid: int) -> int:
    """Bytes, of the process and its workers. A page that they share counts once."""
    with suppress(OSError, IndexError):
        own = Path(f"/proc/{pid}/smaps_rollup").read_text().split("\nPss:")[1].split()[0]
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return int(own) * 1024 + sum(memory_of(int(child)) for child in children)
    return 0


def time_command(file: Path, texts: list[str]) -> tuple[float, int]:
    """Also returns the peak memory."""
    with tempfile.TemporaryDirectory() as work:
        with (data := Path(work, "corpus.jsonl")).open("w") as out:
            out.writelines(json.dumps({"text": text}) + "\n" for text in texts)
        command = ["pentad-tokenize", "-t", file, "-o", f"{work}/out", data]
        environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        began, peak = time.perf_counter(), 0
        with subprocess.Popen(command, env=environment, stdout=sys.stderr) as tool:
            while tool.poll() is None:
                peak = max(peak, memory_of(tool.pid))
                with suppress(subprocess.TimeoutExpired):
                    tool.wait(0.5)
        if tool.returncode:
            sys.exit(f"pentad-tokenize exited with {tool.returncode}")
        return time.perf_counter() - began, peak


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizer", type=Path, help="a tokenizer.json, or its directory")
    default = 50 * len(os.sched_getaffinity(0))
    parser.add_argument("--megabytes", type=int, default=default, help="of the larger file")
    options = parser.parse_args()
    file = options.tokenizer / "tokenizer.json" if options.tokenizer.is_dir() else options.tokenizer
    texts = make_texts(options.megabytes * 10**6)
    _, small = time_command(file, texts[: len(texts) // 4])
    ours, large = time_command(file, texts)
    theirs = time_library(file, texts)
    print(f"tokenizers alone  {options.megabytes / theirs:.2f} MB/s")
    print(f"pentad-tokenize   {options.megabytes / ours:.2f} MB/s, {theirs / ours:.0%} of that")
    print(f"peak memory       {small / 1e6:.0f} MB for {options.megabytes / 4:g} MB of text")
    print(f"                  {large / 1e6:.0f} MB for {options.megabytes} MB")
    return int(theirs / ours < LEAST_RATE or large > MOST_GROWTH * small)


if __name__ == "__main__":
    sys.exit(main())
