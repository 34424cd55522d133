#!/usr/bin/env python3
"""Seeded sequences of train, kill, resume, go back, export and rerun. Needs pentad-train on PATH.

After each command, no kept checkpoint, export or metrics line may be lost, and an export must have
the very weights of an unbroken replay of what was asked for, with every option spelt out.
"""

import argparse
import hashlib
import itertools
import json
import random
import re
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

SEQ, SAMPLES = 8, 24
DEFAULTS = {"lr": "3e-4", "batch": 8, "keep": 3, "keep-every": 0, "checkpoint-every": 0}
CHOICES = {
    "lr": ["1e-2", "3e-2"],
    "batch": [2, 3],
    "keep": [1, 2],
    "keep-every": [2, 3, 5],
    "checkpoint-every": [1, 2],
}
CONFIG = {
    "model_type": "llama",
    "vocab_size": 256,
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
# Each model's first weights, and its rope_theta.
MODELS = {
    "a.json": ("random", 100),
    "b.json": ("random", 7),
    "w1": ("w1", 100),
    "w1-rope": ("w1", 7),
    "w2": ("w2", 100),
}


@dataclass(frozen=True)
class State:
    """What the manual says that a checkpoint or an export is of."""

    weights: str
    theta: int
    settings: dict
    branch: object
    history: tuple = ()  # each step's theta, lr and batch
    resumed_from: str = ""

    def after(self, steps):
        step = (self.theta, self.settings["lr"], self.settings["batch"])
        return replace(self, history=self.history + (step,) * (steps - len(self.history)))

    def leads_to(self, later):
        return self.branch is later.branch and self.history == later.history[: len(self.history)]


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def words_of(options):
    return ["pentad-train", "--backend=cpu", *(f"--{k}={v}" for k, v in options.items())]


class Inputs:
    """The models and the data, and replays on them."""

    def __init__(self, root):
        self.root, self.replays = root, {}
        self.data = {"data": root / "data.txt", "seq": SEQ}
        self.data["data"].write_bytes(
            bytes(random.Random(0).choices(b"abc de", k=SEQ * SAMPLES + 1))
        )
        for name in ("a.json", "b.json"):
            (root / name).write_text(json.dumps(CONFIG | {"rope_theta": MODELS[name][1]}))
        for seed, name in enumerate(("w1", "w2"), 1):
            self.run(model="a.json", seed=seed, steps=1, checkpoint=f"{name}.saves", export=name)
        shutil.copytree(root / "w1", root / "w1-rope")
        shutil.copy(root / "b.json", root / "w1-rope/config.json")

    def run(self, **options):
        subprocess.run(
            words_of(self.data | options), cwd=self.root, check=True, capture_output=True
        )

    def replay(self, weights, history):
        """A directory with the checkpoint and the export after that history."""
        if (weights, history) not in self.replays:
            theta, lr, batch = history[-1]
            start = len(tuple(itertools.dropwhile(history[-1].__eq__, reversed(history))))
            options = {"lr": lr, "batch": batch, "steps": len(history)}
            if start:
                options["resume-from"] = self.replay(weights, history[:start]) / "c"
                options["model"] = "a.json" if theta == 100 else "b.json"
            else:
                options["model"] = next(k for k, v in MODELS.items() if v == (weights, theta))
            place = Path(tempfile.mkdtemp(dir=self.root))
            self.run(**options, checkpoint=place / "c", export=place / "out")
            self.replays[weights, history] = place
        return self.replays[weights, history]


class Sequence:
    def __init__(self, inputs, seed, counts):
        self.inputs, self.random, self.counts = inputs, random.Random(seed), counts
        self.root = Path(tempfile.mkdtemp(dir=inputs.root))
        self.states, self.protected = {}, set()  # of checkpoints, by id
        self.exports, self.lines, self.log = {}, set(), []
        self.model, self.previous, self.seconds = self.random.choice(list(MODELS)), None, 0.05

    def checkpoints(self, pattern):
        """Their directories, by id."""
        found = sorted(self.root.glob(f"{pattern}/manifest.json"))
        return {json.loads(path.read_text())["id"]: path.parent for path in found}

    def steps_in(self, directory):
        states = (self.states[name] for name in self.checkpoints(f"{directory}/step-*"))
        return {len(state.history): state for state in states}

    def draw(self):
        chance, choose = self.random.random, self.random.choice
        if self.previous and chance() < 0.2:
            return self.previous
        options = {"checkpoint": choose("cccd")} if chance() < 0.9 else {}
        steps = self.steps_in(options.get("checkpoint", "none"))
        if steps and chance() < 0.15:
            back = {"resume-from": choose(list(steps))} if chance() < 0.5 else {}
            return options | back | {"export": "out"}
        model = self.model if chance() < 0.8 else choose(list(MODELS))
        options |= {"model": self.inputs.root / model, **self.inputs.data}
        options |= {name: choose(values) for name, values in CHOICES.items() if chance() < 0.4}
        if chance() < 0.85:
            options["steps"] = max(max(steps, default=0) + self.random.randint(-1, 6), 1)
        other = "d" if options.get("checkpoint") == "c" else "c"
        if steps and chance() < 0.25:
            options["resume-from"] = choose(list(steps))
        elif self.steps_in(other) and chance() < 0.2:
            options["resume-from"] = other
        for name, value in (("export", "out"), ("metrics", "m.jsonl")):
            if chance() < 0.65:
                options[name] = value
        return options

    def find_start(self, options):
        """The state that the command goes on from or None, and whether that is a step back."""
        steps = self.steps_in(options.get("checkpoint", "none"))
        latest, back = steps.get(max(steps, default=0)), options.get("resume-from")
        if not back:
            return latest, False
        theta = MODELS[options["model"].name][1] if "model" in options else None
        if latest and (latest.resumed_from, latest.theta) == (str(back), theta):
            return latest, False
        source = steps if isinstance(back, int) else self.steps_in(back)
        return source.get(back if isinstance(back, int) else max(source, default=0)), True

    def predict(self, options):
        """The state at the first step and the last step's number; None if it must be refused."""
        start, back = self.find_start(options)
        if back and not start:
            return None
        if "model" not in options:
            return start, len(start.history)
        weights, theta = MODELS[options["model"].name]
        then = start or State(weights, theta, DEFAULTS, object())
        config_only = weights == "random" and "resume-from" in options
        if (weights != then.weights and not config_only) or (theta != then.theta and not back):
            return None
        settings = {name: options.get(name, value) for name, value in then.settings.items()}
        done, samples = len(then.history), sum(step[2] for step in then.history)
        steps = options.get("steps") or done + max(SAMPLES - samples, 0) // settings["batch"]
        changed = any(settings[name] != then.settings[name] for name in ("lr", "batch"))
        if "export" in options and (done > steps or (done == steps and changed)):
            return None
        branch, resumed_from = (
            object() if back else then.branch,
            str(options.get("resume-from", "")),
        )
        return State(then.weights, theta, settings, branch, then.history, resumed_from), steps

    def execute(self, options):
        began = time.monotonic()
        process = subprocess.Popen(
            words_of(options), cwd=self.root, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        kills, moment = self.random.random() < 0.3, self.random.uniform(0.3, 1)
        if kills:
            time.sleep(moment * self.seconds)
            process.kill()
        output = process.communicate(timeout=300)[0].decode()
        if process.returncode == 0:
            self.seconds = time.monotonic() - began
        self.log.append(f"$ {' '.join(process.args)}\n{output}status {process.returncode}")
        return process.returncode

    def check_checkpoints(self, options, state, before):
        now = self.checkpoints("*/step-*") | self.checkpoints("*/set-aside-*")
        for name in now.keys() - self.states.keys():
            step = int(now[name].name.split("-")[1])
            self.states[name] = state.after(step)
            if state.settings["keep-every"] and step % state.settings["keep-every"] == 0:
                self.protected.add(name)
        assert self.protected <= now.keys(), "a kept checkpoint is gone"
        for name in before.keys() - now.keys():
            self.counts["checkpoints pruned"] += 1
            gone, directory = self.states[name], options.get("checkpoint")
            assert before[name].parent.name == directory and gone.branch is state.branch, before[
                name
            ]
            later = [step for step in self.steps_in(directory) if step > len(gone.history)]
            assert len(later) >= state.settings["keep"], f"{before[name]} went too soon"

    def check_exports(self, options, wanted, status):
        found = [*self.root.glob("out/*.safetensors"), *self.root.glob("out.set-*/*.safetensors")]
        now = {(digest(path), path.stat().st_mtime_ns): path.parent for path in found}
        new = now.keys() - self.exports.keys()
        assert len(new) == ("export" in options and status == 0) or status < 0
        for key in new:
            self.counts["exports"] += 1
            replay = self.inputs.replay(wanted.weights, wanted.history) / "out/model.safetensors"
            assert now[key].name == "out" and key[0] == digest(replay), "the wrong weights"
            assert json.loads((now[key] / "config.json").read_text())["rope_theta"] == wanted.theta
            self.exports[key] = wanted
        for key in self.exports.keys() - now.keys():
            self.counts["exports replaced"] += 1
            assert new and self.exports.pop(key).leads_to(wanted), "an export is gone"

    def check_metrics(self):
        files = [re.findall(r".*\n", path.read_text()) for path in self.root.glob("m.jsonl*")]
        lines = set(itertools.chain(*files))
        assert self.lines <= lines, "a line of metrics is gone"
        assert all(len({json.loads(line)["run"] for line in file}) <= 1 for file in files)
        self.counts["lines of metrics"] += len(lines - self.lines)
        self.lines = lines

    def play(self):
        options = self.previous = self.draw()
        prediction, back = self.predict(options), self.find_start(options)[1]
        state, steps = prediction or (None, 0)
        before = self.checkpoints("*/step-*") | self.checkpoints("*/set-aside-*")
        status = self.execute(options)
        self.counts[{0: "finished", 2: "refused"}.get(status, "killed")] += 1
        assert status in (-9, 0 if prediction else 2), "the wrong exit status"
        if back and status == 0 and "model" in options:
            self.counts["went back"] += 1
            own = self.checkpoints(f"{options.get('checkpoint')}/step-*").keys() & before.keys()
            aside = self.checkpoints("*/set-aside-*").keys() & before.keys()
            self.protected |= aside | {n for n in own if self.states[n].history == state.history}
        self.check_checkpoints(options, state, before)
        self.check_exports(options, state and state.after(steps), status)
        self.check_metrics()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sequences", type=int, nargs="?", default=500)
    parser.add_argument("--first", type=int, default=0, help="the first sequence's seed")
    arguments, counts = parser.parse_args(), Counter()
    with tempfile.TemporaryDirectory() as root:
        inputs = Inputs(Path(root))
        for seed in range(arguments.first, arguments.first + arguments.sequences):
            sequence = Sequence(inputs, seed, counts)
            try:
                for _ in range(10):
                    sequence.play()
            except Exception:
                print(f"sequence {seed}:", *sequence.log, sep="\n")
                raise
            shutil.rmtree(sequence.root)
    print(f"{arguments.sequences} sequences:", ", ".join(f"{n} {k}" for k, n in counts.items()))


if __name__ == "__main__":
    main()
