"""Trains one model in pentad and in PyTorch, in turns, and compares their speed and memory.

Run it with a Python that has torch, and with pentad-train on PATH. See docs/performance.md.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

from contestant import Contestant, Failure
from modes import MODES, Job, check_same_model

SHORTEST_TURN = 1.0  # seconds
TUNING = re.compile(r"(G?OMP|KMP|OPENBLAS|MKL|MALLOC|ATEN|PYTORCH|PENTAD_CPU)_|TORCH|LD_PRELOAD")


@dataclass
class Score:
    seconds: list[float] = field(default_factory=list)  # of a step, in each round
    peak_bytes: int = 0  # if unknown
    failure: str | None = None


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"takes a whole number from 1, not {text!r}")
    return int(text)


def mode_list(text: str) -> list[str]:
    names = list(dict.fromkeys(name.strip() for name in text.split(",")))
    if not set(names) <= set(MODES):
        raise argparse.ArgumentTypeError(f"takes some of {','.join(MODES)}, not {text!r}")
    return names


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", type=Path, required=True, help="a config.json")
    add("--seq", type=count, required=True, help="tokens per sequence")
    add("--batch", type=count, required=True, help="sequences per step")
    add("--mbs", type=count, required=True, help="sequences per micro-batch")
    add("--backend", default="cpu", help="pentad's; PyTorch follows it onto a GPU (cpu)")
    add(
        "--modes",
        type=mode_list,
        default="pentad,eager,compiled",
        help=f"some of {','.join(MODES)} (%(default)s)",
    )
    add("--ranks", type=count, default=2, help="of pentad-dp and ddp (2)")
    add("--threads", type=count, help="of each rank in every mode (the CPUs over the most ranks)")
    add("--rounds", type=count, default=5, help="timed turns of each mode (5)")
    add("--json", action="store_true", help="print the results as JSON")
    add("--results", type=Path, help="a file for the JSON, beside the table")
    add("--no-check", action="store_true", help="leave out the check on a tiny copy of the model")
    options = parser.parse_args()

    if not any(MODES[name].parallel for name in options.modes):
        options.ranks = 1
    options.threads = options.threads or max(1, len(os.sched_getaffinity(0)) // options.ranks)
    if options.batch % (options.mbs * options.ranks):
        parser.error(f"--batch must be a multiple of --mbs times the {options.ranks} rank(s)")
    try:
        int(json.loads(options.model.read_text())["vocab_size"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"--model takes a config.json with a vocab_size: {error}")
    for program in ["pentad-train"] + ["pentad"] * ("pentad-dp" in options.modes):
        if not shutil.which(program):
            parser.error(f"{program} is not on PATH; add the directory that it was installed in")
    if not find_spec("torch"):
        parser.error(f"{sys.executable} has no torch; run this with a Python that has")
    return options


def say(message: str) -> None:
    print(f"compare.py: {message}", file=sys.stderr, flush=True)


def gpu_memory_used() -> list[int]:
    """Bytes on each GPU, as the driver counts them; nothing if it cannot be asked."""
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    try:
        return [int(mib) << 20 for mib in subprocess.check_output(query).split()]
    except (OSError, ValueError, subprocess.CalledProcessError):
        return []


def turn_on_gpu(job: Job, name: str, score: Score) -> None:
    """A GPU has room for one job, so each turn starts it anew. Neither side gives memory back."""
    before = gpu_memory_used()
    with closing(job.start(name)) as contestant:
        contestant.warm_up()
        score.seconds.append(contestant.take_turn(SHORTEST_TURN))
        taken = [new - old for new, old in zip(gpu_memory_used(), before, strict=False)]
        score.peak_bytes = max([score.peak_bytes, *taken])


def race(job: Job, names: list[str], rounds: int) -> dict[str, Score]:
    """A mode that fails, as by running out of memory, leaves the others to finish."""
    scores = {name: Score() for name in names}
    warm: dict[str, Contestant] = {}
    with ExitStack() as stack:

        def turn_on_cpu(job: Job, name: str, score: Score) -> None:
            if name not in warm:
                warm[name] = stack.enter_context(closing(job.start(name)))
                warm[name].warm_up()
            score.seconds.append(warm[name].take_turn(SHORTEST_TURN))
            score.peak_bytes = warm[name].peak_resident()

        for number in range(1, rounds + 1):
            for name, score in scores.items():
                if score.failure:
                    continue
                try:
                    (turn_on_gpu if job.on_gpu else turn_on_cpu)(job, name, score)
                    say(f"round {number} of {rounds}: {name} took {score.seconds[-1]:.4g} s a step")
                except Failure as failure:
                    score.failure = str(failure)
                    say(f"{name} failed:\n{failure}")
    return scores


def summarise(job: Job, scores: dict[str, Score], software: list[str]) -> dict[str, Any]:
    results: dict[str, dict[str, Any]] = {
        name: {
            "step_seconds": score.seconds,
            "tokens_per_second": job.batch * job.seq / median(score.seconds),
            "peak_bytes": score.peak_bytes or None,
        }
        for name, score in scores.items()
        if not score.failure
    }
    ratios = [
        {
            "of": name,
            "to": other,
            "speed": ours["tokens_per_second"] / theirs["tokens_per_second"],
            "memory": ours["peak_bytes"] / theirs["peak_bytes"]
            if ours["peak_bytes"] and theirs["peak_bytes"]
            else None,
        }
        for name, ours in results.items()
        for other, theirs in results.items()
        if MODES[name].ours and other not in (name, "pentad-dp")
    ]
    settings = ("backend", "seq", "batch", "mbs", "ranks", "threads")
    variables = sorted(job.environment().items())
    return {
        "format": 1,
        "job": {"model": job.config.name} | {name: getattr(job, name) for name in settings},
        "software": software,
        "environment": {key: value for key, value in variables if TUNING.match(key)},
        "modes": results,
        "ratios": ratios,
        "failed": [name for name, score in scores.items() if score.failure],
    }


def print_table(report: dict[str, Any]) -> None:
    for title in ("job", "environment"):
        print(f"{title:12}", *(f"{key}={value}" for key, value in report[title].items()))
    for line in report["software"]:
        print(f"{'software':12}", line)
    print(f"\n{'mode':22} {'tokens/s':>10} {'peak GiB':>9}  seconds a step, in each round")
    for name, result in report["modes"].items():
        peak = f"{result['peak_bytes'] / 2**30:.2f}" if result["peak_bytes"] else "-"
        rounds = (f"{seconds:.4g}" for seconds in result["step_seconds"])
        print(f"{name:22} {result['tokens_per_second']:10.1f} {peak:>9} ", *rounds)
    for name in report["failed"]:
        print(f"{name:22} {'failed':>10}")
    for ratio in report["ratios"]:
        memory = f"{ratio['memory']:.2f}x" if ratio["memory"] else "-"
        print(f"{ratio['of'] + ' / ' + ratio['to']:22} {ratio['speed']:9.2f}x {memory:>9}")


def main() -> int:
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="pentad-compare-") as directory:
        sizes = (options.seq, options.batch, options.mbs, options.ranks, options.threads)
        job = Job(Path(directory), options.model, options.backend, *sizes)
        software = []
        if not options.no_check:
            try:
                software = check_same_model(job, options.modes)
            except Failure as failure:
                say(str(failure))
                return 1
            say("on a tiny copy of the model, the losses and gradient norms agree")
        job.write_tokens()
        report = summarise(job, race(job, options.modes, options.rounds), software)
    if options.results:
        options.results.write_text(json.dumps(report, indent=2))
    if options.json:
        print(json.dumps(report, indent=2))
    else:
        print_table(report)
    return 1 if report["failed"] else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
