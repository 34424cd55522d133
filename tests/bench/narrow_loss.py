#!/usr/bin/env python3
"""What each narrow type does to the held-out loss of a small model, on the CPU.

    narrow_loss.py TEXT DIRECTORY [CURVES.svg]

Trains narrow-small.json on the bytes of TEXT, in each type and with three seeds. DIRECTORY keeps
the metrics, and a run that is already there is not repeated.
"""

import json
import statistics
import subprocess
import sys
from pathlib import Path

COLOURS = {
    "fp32": "#555",
    "fp8": "#0072b2",
    "fp8-block": "#009e73",
    "mxfp8": "#e69f00",
    "nvfp4": "#d55e00",
}
SEEDS = (1, 2, 3)
STEPS, EVERY = 2000, 200
HELD_OUT = 20  # one run of lines in so many
LINES = 20
OPTIONS = f"""--backend cpu --seq 128 --batch 4 --mbs 4 --steps {STEPS} --lr 2e-3 --warmup 100
    --lr-schedule cosine --eval-every {EVERY} --eval-batches 64 --no-save""".split()

Curves = dict[str, list[list[float]]]  # by type, seed and evaluation


def split(text: Path, directory: Path) -> None:
    lines = text.read_bytes().splitlines(keepends=True)
    for name, held in (("train.txt", False), ("held-out.txt", True)):
        chosen = (line for i, line in enumerate(lines) if (i // LINES % HELD_OUT == 0) == held)
        (directory / name).write_bytes(b"".join(chosen))


def train(directory: Path, dtype: str, seed: int) -> list[float]:
    metrics = directory / f"{dtype}-{seed}.jsonl"
    if not metrics.exists():
        unfinished = metrics.with_suffix(".part")
        unfinished.unlink(missing_ok=True)
        subprocess.run(
            [
                "pentad-train",
                "--model",
                str(Path(__file__).with_name("narrow-small.json")),
                "--data",
                str(directory / "train.txt"),
                "--eval-data",
                str(directory / "held-out.txt"),
                "--dtype",
                dtype,
                "--seed",
                str(seed),
                "--metrics",
                str(unfinished),
                *OPTIONS,
            ],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        unfinished.rename(metrics)
    steps = map(json.loads, metrics.read_text().splitlines())
    return [step["eval_loss"] for step in steps if "eval_loss" in step]


def mean_curve(runs: list[list[float]]) -> list[float]:
    return [statistics.mean(losses) for losses in zip(*runs, strict=True)]


def gaps(curves: Curves, dtype: str) -> list[float]:
    """Of the mean over seeds, in percent."""
    pairs = zip(mean_curve(curves[dtype]), mean_curve(curves["fp32"]), strict=True)
    return [100 * (narrow / wide - 1) for narrow, wide in pairs]


def panel(left: int, title: str, lines: dict[str, list[float]]) -> list[str]:
    width, top, height = 300, 30, 180
    low, high = min(map(min, lines.values())), max(map(max, lines.values()))

    def y(value: float) -> float:
        return top + height * (high - value) / (high - low)

    parts = [f'<text x="{left}" y="18">{title}</text>']
    for value in (low + (high - low) * i / 4 for i in range(5)):
        parts.append(
            f'<path d="M{left} {y(value):.1f}h{width}" stroke="#ddd"/>'
            f'<text x="{left - 6}" y="{y(value) + 4:.1f}" text-anchor="end">'
            f"{value:.2f}</text>"
        )
    parts += [
        f'<text x="{left + width * step / STEPS:.0f}" y="{top + height + 18}" '
        f'text-anchor="middle">{step}</text>'
        for step in range(0, STEPS + 1, 500)
    ]
    for dtype, values in lines.items():
        points = " ".join(
            f"{left + width * (i + 1) * EVERY / STEPS:.0f},{y(value):.1f}"
            for i, value in enumerate(values)
        )
        parts.append(
            f'<polyline points="{points}" fill="none" stroke="{COLOURS[dtype]}" '
            'stroke-width="1.5"/>'
        )
    return parts


def draw(curves: Curves) -> str:
    return "\n".join(
        [
            '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 265" '
            'font-family="sans-serif" font-size="12">',
            '<rect width="760" height="265" fill="#fff"/>',
            *panel(50, "Held-out loss, by step", {d: mean_curve(r) for d, r in curves.items()}),
            *panel(430, "Above fp32, in percent", {d: gaps(curves, d) for d in curves}),
            *(
                f'<text x="{200 + 80 * i}" y="255" fill="{colour}">{dtype}</text>'
                for i, (dtype, colour) in enumerate(COLOURS.items())
            ),
            "</svg>\n",
        ]
    )


def main() -> None:
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    directory = Path(sys.argv[2])
    directory.mkdir(exist_ok=True)
    split(Path(sys.argv[1]), directory)
    curves = {dtype: [train(directory, dtype, seed) for seed in SEEDS] for dtype in COLOURS}
    print("| Type | Held-out loss | Lowest and highest seed | Above fp32 |\n|---|---|---|---|")
    for dtype, runs in curves.items():
        last = [run[-1] for run in runs]
        print(
            f"| `{dtype}` | {statistics.mean(last):.4f} | {min(last):.4f}, {max(last):.4f} | "
            f"{gaps(curves, dtype)[-1]:.2f}% |"
        )
    if len(sys.argv) == 4:
        Path(sys.argv[3]).write_text(draw(curves))


if __name__ == "__main__":
    main()
