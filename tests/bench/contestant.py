"""A training job that is timed from outside, and that can be frozen between its turns."""

import json
import os
import re
import select
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


class Failure(Exception):
    pass


@dataclass(frozen=True)
class Command:
    words: list[str]
    environment: dict[str, str]


def descendants(roots: list[int]) -> list[int]:
    """With the roots, parents first. mpirun gives each rank a process group of its own."""
    children: dict[int, list[int]] = {}
    for directory in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            parent = int((directory / "stat").read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(directory.name))
    found = list(roots)
    for pid in found:
        found += children.get(pid, [])
    return found


def send(number: signal.Signals, pids: list[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


class Contestant:
    """Starts the commands, which between them print one line of JSON for each step."""

    def __init__(self, commands: list[Command], log: Path) -> None:
        self.log = log
        self.steps: list[dict[str, float]] = []
        self.remarks: list[str] = []
        self.unread = b""
        self.output, inlet = os.pipe()
        with log.open("wb") as errors:
            # In groups of their own, the kernel hangs up on frozen ones if this script is killed.
            self.processes = [
                subprocess.Popen(
                    command.words,
                    env=command.environment,
                    stdin=subprocess.DEVNULL,
                    stdout=inlet,
                    stderr=errors,
                    preexec_fn=os.setpgrp,
                )
                for command in commands
            ]
        os.close(inlet)
        self.pids = [process.pid for process in self.processes]

    def failure(self) -> Failure:
        lines = self.log.read_text(errors="replace").strip().splitlines()
        return Failure("\n".join(lines[-10:]) or "it ended without a word; is memory short?")

    def read(self) -> None:
        """Takes in some output. A rank that has died would leave the others waiting."""
        while not select.select([self.output], [], [], 1)[0]:
            if any(process.poll() for process in self.processes):
                raise self.failure()
        data = os.read(self.output, 1 << 16)
        if not data:
            raise self.failure()
        *lines, self.unread = (self.unread + data).split(b"\n")
        for line in lines:
            if line.startswith(b"{"):
                self.steps.append(json.loads(line))
            else:
                self.remarks.append(line.decode(errors="replace"))

    def await_steps(self, count: int) -> None:
        while len(self.steps) < count:
            self.read()

    def warm_up(self) -> None:
        """Leaves it frozen after its first step."""
        self.await_steps(1)
        send(signal.SIGSTOP, descendants(self.pids))

    def take_turn(self, at_least: float) -> float:
        """Thaws it for whole steps, and returns the seconds that one took.

        It is frozen a moment after a step ends, so each turn does the first moment of the next
        turn's work, and is spared as much of its own.
        """
        pids, before, start = descendants(self.pids), len(self.steps), time.perf_counter()
        send(signal.SIGCONT, pids)
        while len(self.steps) == before or time.perf_counter() - start < at_least:
            self.await_steps(len(self.steps) + 1)
        send(signal.SIGSTOP, pids)
        return (time.perf_counter() - start) / (len(self.steps) - before)

    def peak_resident(self) -> int:
        """In bytes, of its largest process."""
        peaks = [0]
        for pid in descendants(self.pids):
            with suppress(OSError):
                status = Path(f"/proc/{pid}/status").read_text()
                peaks += map(int, re.findall(r"VmHWM:\s*(\d+)", status))
        return 1024 * max(peaks)

    def close(self) -> None:
        """Asks first, so that mpirun can remove its shared memory."""
        pids = descendants([process.pid for process in self.processes if process.poll() is None])
        send(signal.SIGTERM, pids)
        send(signal.SIGCONT, pids)
        for process in self.processes:
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                send(signal.SIGKILL, descendants([process.pid]))
                process.wait()
        os.close(self.output)
