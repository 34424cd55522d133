#!/usr/bin/env python3
"""Compares pentad's groups with those of megatron-core, torchtitan and DeepSpeed.

The layouts are seeded and random. Needs no GPU and no Slurm. Exits with 1 at the first difference.
"""

import argparse
import dataclasses
import json
import random
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

AXES = ("tp", "cp", "dp", "pp")
USUAL_ORDER, DATA_LAST_ORDER = "tp-cp-dp-pp", "tp-cp-pp-dp"


@dataclasses.dataclass(frozen=True)
class Layout:
    tp: int
    cp: int
    dp: int
    pp: int
    ep: int
    etp: int
    order: str = USUAL_ORDER

    @property
    def world(self) -> int:
        return self.tp * self.cp * self.dp * self.pp

    def __str__(self) -> str:
        items = {**dataclasses.asdict(self), "world": self.world}
        return ",".join(f"{key}={value}" for key, value in items.items())


class Ours:
    """What pentad makes of a spec."""

    def __init__(self, program: Path, spec: str) -> None:
        done = subprocess.run([program, spec], capture_output=True, text=True, check=False)
        self.spec, self.refusal = spec, done.stderr
        self.answer = json.loads(done.stdout) if done.returncode == 0 else None

    def require(self, holds: bool, otherwise: str) -> None:
        if not holds:
            sys.exit(f"{self.spec}: {otherwise}")

    def require_groups(self, name: str, theirs: Iterable[Iterable[int]]) -> None:
        self.require(self.answer is not None, self.refusal)
        ours, theirs = self.answer[name], sorted(map(list, theirs))
        self.require(ours == theirs, f"our {name} groups are {ours}, and theirs {theirs}")


def draw_divisor(rng: random.Random, number: int) -> int:
    return rng.choice([i for i in range(1, number + 1) if number % i == 0])


def draw_layout(rng: random.Random) -> Layout:
    tp, cp, dp, pp = (rng.choice((1, 2, 2, 3, 4)) for _ in AXES)
    ep = draw_divisor(rng, tp * cp * dp)
    return Layout(tp, cp, dp, pp, ep, draw_divisor(rng, tp * cp * dp // ep))


def megatron_groups(at: Layout, order: str) -> dict[str, list[list[int]]]:
    """As initialize_model_parallel makes them; the dense ones alone, where it would refuse."""
    from megatron.core.parallel_state import RankGenerator

    order = "tp-cp-ep-pp-dp" if order == DATA_LAST_ORDER else order.replace("dp", "ep-dp")
    edp = at.tp * at.cp * at.dp // (at.etp * at.ep)
    dense = RankGenerator(tp=at.tp, ep=1, dp=at.dp, pp=at.pp, cp=at.cp, order=order)
    expert = RankGenerator(tp=at.etp, ep=at.ep, dp=edp, pp=at.pp, cp=1, order=order)
    groups = {axis: dense.get_ranks(axis) for axis in AXES}
    if expert.get_ranks("pp") == groups["pp"]:
        for name, token in {"etp": "tp", "ep": "ep", "edp": "dp"}.items():
            groups[name] = expert.get_ranks(token)
    return groups


def compare_megatron(program: Path, rng: random.Random) -> list[str]:
    """With stack=megatron, in the order that our flags choose."""
    at = dataclasses.replace(draw_layout(rng), order=rng.choice((USUAL_ORDER, DATA_LAST_ORDER)))
    ours = Ours(program, f"{at},stack=megatron")
    if ours.answer is None:
        ours.require("ep" not in megatron_groups(at, at.order), ours.refusal)
        return ["refused by both"]
    order = DATA_LAST_ORDER if "--use-tp-pp-dp-mapping" in ours.answer["flags"] else USUAL_ORDER
    theirs = megatron_groups(at, order)
    ours.require("ep" in theirs, "Megatron refuses this")
    for name, groups in theirs.items():
        ours.require_groups(name, groups)
    both = ["all seven groups, with ep and etp over 1"] if at.ep > 1 and at.etp > 1 else []
    return ["all seven groups", f"all seven groups, in the order {order}", *both]


def compare_megatron_orders(program: Path, rng: random.Random) -> list[str]:
    """In any order, which a program can give to initialize_model_parallel itself."""
    order = rng.sample(AXES, len(AXES))
    at = dataclasses.replace(draw_layout(rng), order="-".join(order))
    ours, theirs = Ours(program, str(at)), megatron_groups(at, at.order)
    # pentad always counts et fastest. Megatron counts it where tp stands in the order.
    if at.etp > 1 and order.index("dp") < order.index("tp"):
        theirs = {axis: theirs[axis] for axis in AXES}
    for name, groups in theirs.items():
        ours.require_groups(name, groups)
    return ["all seven groups" if "ep" in theirs else "the four dense groups alone"]


def compare_torchtitan(program: Path, rng: random.Random) -> list[str]:
    """Gives our flags to its parser, and builds its meshes as one rank of a fake process group."""
    import torch.distributed as dist
    import tyro
    from torch.testing._internal.distributed.fake_pg import FakeStore
    from torchtitan.config.configs import ParallelismConfig, TrainingConfig
    from torchtitan.distributed import parallel_dims

    at = dataclasses.replace(draw_layout(rng), etp=1)
    zero = rng.choice((0, 2, 3)) if at.cp == 1 and at.tp % at.ep == 0 else rng.choice((2, 3))
    sizes = f"seq=96,batch={8 * at.dp},mbs=2,zero={zero},dtype={rng.choice(('bf16', 'fp32'))}"
    ours = Ours(program, f"{at},{sizes},stack=torchtitan")
    ours.require(ours.answer is not None, ours.refusal)
    sections = [("parallelism", ParallelismConfig), ("training", TrainingConfig)]
    config = tyro.cli(
        dataclasses.make_dataclass("Config", sections), args=ours.answer["flags"].split()
    )

    rank = rng.randrange(at.world)
    dist.init_process_group("fake", rank=rank, world_size=at.world, store=FakeStore())
    parallel_dims.device_type = "cpu"
    dims = parallel_dims.ParallelDims.from_config(config.parallelism, at.world)
    for name, axis in {"tp": "tp", "cp": "cp", "dp": "batch", "pp": "pp", "ep": "ep"}.items():
        mesh = dims.get_optional_mesh(axis)
        theirs = [rank] if mesh is None else mesh.mesh.tolist()
        ours.require(theirs in ours.answer[name], f"rank {rank} has the {name} group {theirs}")
    dist.destroy_process_group()
    return ["flags parsed, and one rank's groups"]


def compare_deepspeed(program: Path, rng: random.Random) -> list[str]:
    from deepspeed.runtime.pipe.topology import PipeModelDataParallelTopology
    from deepspeed.utils.groups import _get_expert_parallel_ranks

    at = draw_layout(rng)
    at = dataclasses.replace(at, cp=1, etp=at.tp, ep=draw_divisor(rng, at.dp))
    ours = Ours(program, f"{at},stack=deepspeed")
    topology = PipeModelDataParallelTopology(num_pp=at.pp, num_mp=at.tp, num_dp=at.dp)
    for name, axis in {"tp": "model", "dp": "data", "pp": "pipe"}.items():
        ours.require_groups(name, topology.get_axis_comm_lists(axis))
    experts, copies = _get_expert_parallel_ranks(at.world, at.tp, at.ep, at.pp)
    ours.require_groups("ep", experts)
    ours.require_groups("edp", copies)
    return ["dense and expert groups"]


PEERS: dict[str, Callable[[Path, random.Random], list[str]]] = {
    "megatron": compare_megatron,
    "megatron-orders": compare_megatron_orders,
    "torchtitan": compare_torchtitan,
    "deepspeed": compare_deepspeed,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="tests/peers/groups, which `make check` builds")
    parser.add_argument("peers", nargs="+", choices=PEERS)
    parser.add_argument("--layouts", type=int, default=600, help="for each peer")
    arguments = parser.parse_args()
    for name in arguments.peers:
        rng = random.Random(1)
        counts: Counter[str] = Counter()
        for _ in range(arguments.layouts):
            counts.update(PEERS[name](arguments.program.resolve(), rng))
        print(f"{name}: no difference in {arguments.layouts} layouts")
        for what, count in sorted(counts.items()):
            print(f"{count:6}  {what}")


if __name__ == "__main__":
    main()
