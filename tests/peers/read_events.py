"""TensorBoard's own readers find in --tensorboard what --metrics has, after going back too."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator

FIXTURES = Path(os.environ["PENTAD_SRCDIR"]) / "tests" / "fixtures"
Curves = dict[str, list[tuple[int, float]]]


def train(*options: str) -> None:
    model = ["--model", str(FIXTURES / "mixtral"), "--seq", "24", "--batch", "4"]
    data = ["--data", str(FIXTURES / "text.txt"), "--eval-data", "held.txt", "--eval-every", "2"]
    command = ["pentad-train", "--backend", "cpu", *model, *data, "--tensorboard", "runs"]
    subprocess.run([*command, *options], check=True)


def from_metrics(path: str) -> Curves:
    lines: list[dict[str, Any]] = []
    for line in map(json.loads, Path(path).read_text().splitlines()):
        lines = [earlier for earlier in lines if earlier["step"] < line["step"]] + [line]
    curves: Curves = {"eval_loss": [(0, lines[0].pop("initial_eval_loss"))]}
    for line in lines:
        for key in line.keys() - {"format", "step", "run", "job", "ranks", "diagnosis"}:
            inner = line[key] if isinstance(line[key], dict) else {"": line[key]}
            for name, value in inner.items():
                curves.setdefault(f"{key}/{name}".strip("/"), []).append((line["step"], value))
    return curves


def from_events(directory: str) -> list[Curves]:
    scripts = event_accumulator.EventAccumulator(directory).Reload()
    server = plugin_event_accumulator.EventAccumulator(directory).Reload()
    return [
        {
            tag: [(event.step, event.value) for event in scripts.Scalars(tag)]
            for tag in scripts.Tags()["scalars"]
        },
        {
            tag: [(event.step, event.tensor_proto.float_val[0]) for event in server.Tensors(tag)]
            for tag in server.Tags()["tensors"]
        },
    ]


def compare(directory: str, metrics: str, steps: int) -> None:
    expected = from_metrics(metrics)
    assert len(expected["loss"]) == steps
    for found in from_events(directory):
        assert found.keys() == expected.keys(), found.keys() ^ expected.keys()
        for tag, points in expected.items():
            assert [step for step, _ in found[tag]] == [step for step, _ in points], tag
            for (_, got), (_, wanted) in zip(found[tag], points, strict=True):
                assert abs(got - wanted) <= 2e-7 * abs(wanted), (tag, got, wanted)


def main() -> None:
    Path("held.txt").write_bytes((FIXTURES / "text.txt").read_bytes()[-1000:])
    first = ["--checkpoint", "saves", "--keep-every", "1", "--metrics", "first.jsonl"]
    train(*first, "--steps", "3")
    train(*first, "--steps", "6")
    compare("runs", "first.jsonl", 6)
    train("--no-save", "--metrics", "second.jsonl", "--steps", "2", "--lr", "0.1")
    train(*first, "--steps", "4", "--resume-from", "2", "--lr", "0.01")
    compare("runs", "first.jsonl", 4)
    (second,) = Path("runs").glob("run-*")
    compare(str(second), "second.jsonl", 2)


if __name__ == "__main__":
    main()
