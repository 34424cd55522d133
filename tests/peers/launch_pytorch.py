#!/usr/bin/env python3
"""Runs mesh.py under srun --parallel-layout in the sandbox, and checks its groups by the report.

Needs torch, and pentad on PATH. Exits with 1 if a launch fails, or if the two disagree.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

DEGREES = {"pp": 2, "dp": 2, "tp": 2}  # in the order of mesh.py's arguments
EXCHANGES = {"with PMIx": "--mpi=pmix", "without PMIx": "--mpi=none"}
# The sandbox's switches make the placed order n1, n3, n2, n4.
STARTS = {
    "one task per GPU": ("--ntasks-per-node=2", "", [sys.executable]),
    "torchrun": (
        "--ntasks-per-node=1",
        ",per-node",
        [str(Path(sys.executable).with_name("torchrun"))],
    ),
}
TIME_LIMIT_MINUTES = 5  # so that a hang ends as a failure


def groups_in(report: dict[str, Any]) -> list[dict[str, list[list[object]]]]:
    """For each rank and dimension, the host and GPU of every member of its group."""

    def together(a: dict[str, Any], b: dict[str, Any], name: str) -> bool:
        return all(a["coordinates"][d] == b["coordinates"][d] for d in DEGREES if d != name)

    ranks = report["ranks"]
    return [
        {name: [[b["host"], b["gpu"]] for b in ranks if together(a, b, name)] for name in DEGREES}
        for a in ranks
    ]


def launch(exchange: str, start: str, directory: Path) -> bool:
    tasks, word, program = STARTS[start]
    report, found = directory / "report.json", directory / "found.json"
    layout = ",".join(f"{name}={degree}" for name, degree in DEGREES.items()) + word
    srun = ["srun", "-N4", "--gpus-per-node=2", tasks, f"--time={TIME_LIMIT_MINUTES}"]
    srun += [
        EXCHANGES[exchange],
        f"--parallel-layout={layout}",
        f"--parallel-layout-report={report}",
    ]
    script = [str(Path(__file__).with_name("mesh.py")), *map(str, DEGREES.values()), str(found)]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    command = ["pentad", "sandbox", "--", *srun, *program, *script]
    if subprocess.run(command, env=environment, check=False).returncode:
        print(f"{exchange}, {start}: the launch failed")
        return False

    placement = json.loads(report.read_text())
    agree = json.loads(found.read_text()) == groups_in(placement)
    hosts = " ".join(dict.fromkeys(rank["host"] for rank in placement["ranks"]))
    print(
        f"{exchange}, {start}: groups on {hosts} {'match' if agree else 'DIFFER FROM'} the report"
    )
    return agree


def main() -> int:
    results = []
    for exchange, start in itertools.product(EXCHANGES, STARTS):
        with tempfile.TemporaryDirectory() as directory:
            results.append(launch(exchange, start, Path(directory)))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
