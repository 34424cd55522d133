#!/usr/bin/env python3
"""Gives PENTAD_STACK_ARGS to Megatron-LM's and torchtitan's own parsers, with their checks.

Needs no GPU and no Slurm. Exits with 1 at the first layout that is refused or misread.
"""

import argparse
import contextlib
import io
import operator
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from compare_groups import Ours

H100 = SimpleNamespace(major=9, minor=0)  # Megatron's checks ask which GPU there is
WORLD = 32
SIZES = f"world={WORLD},seq=512,batch=64,mbs=2"
DENSE = (
    "--num-layers 8 --hidden-size 256 --num-attention-heads 8 --max-position-embeddings 512"
    " --tokenizer-type NullTokenizer --vocab-size 1024 --train-iters 1 --lr 1e-4"
)
EXPERTS = "--num-experts 8 --disable-bias-linear"

# Each layout, and what the framework must make of it beyond the degrees and sizes.
MEGATRON: dict[str, dict[str, object]] = {
    "tp=4,pp=2": {"sequence_parallel": False, "bf16": False},
    "tp=2,cp=2,pp=2,zero=1,dtype=bf16": {"use_distributed_optimizer": True, "bf16": True},
    "tp=2,pp=2,ep=4": {"sequence_parallel": True, "expert_tensor_parallel_size": 2},
    "tp=4,pp=2,ep=4,etp=1,order=tp-cp-pp-dp": {
        "use_tp_pp_dp_mapping": True,
        "expert_tensor_parallel_size": 1,
    },
    "tp=2,pp=4,vpp=2": {"virtual_pipeline_model_parallel_size": 2},
    "tp=2,recompute=selective": {"recompute_granularity": "selective"},
    "pp=4,recompute=full": {"recompute_granularity": "full", "recompute_num_layers": 1},
    "tp=2,zero=1,shard=4": {"num_distributed_optimizer_instances": 4},
    "tp=2,dtype=fp8": {"fp8": "hybrid", "bf16": True},
    "tp=2,dtype=fp8-block": {"fp8": "e4m3", "fp8_recipe": "blockwise", "bf16": True},
    "tp=2,dtype=mxfp8": {"fp8": "e4m3", "fp8_recipe": "mxfp8", "bf16": True},
    "tp=2,dtype=nvfp4": {"fp4": "e2m1", "fp4_recipe": "nvfp4", "bf16": True},
}
TORCHTITAN: dict[str, dict[str, object]] = {
    "tp=4,zero=0,dtype=fp32": {
        "parallelism.data_parallel_replicate_degree": 8,
        "training.mixed_precision_param": "float32",
    },
    "tp=2,cp=2,zero=3,dtype=bf16": {
        "parallelism.data_parallel_shard_degree": 8,
        "parallelism.fsdp_reshard_after_forward": "always",
        "training.local_batch_size": 2,
    },
    "tp=2,zero=3,shard=4": {
        "parallelism.data_parallel_shard_degree": 4,
        "parallelism.data_parallel_replicate_degree": 4,
    },
    "tp=2,pp=4,zero=2,schedule=1f1b": {
        "parallelism.pipeline_parallel_schedule": "1F1B",
        "parallelism.pipeline_parallel_microbatch_size": 2,
        "training.local_batch_size": 16,
    },
    "tp=2,pp=4,vpp=2": {"parallelism.pipeline_parallel_schedule": "Interleaved1F1B"},
    "tp=2,ep=4,recompute=none": {"activation_checkpoint": None},
    "tp=2,recompute=selective": {
        "activation_checkpoint.__class__.__qualname__": "SelectiveAC.Config"
    },
    "tp=2,recompute=full": {"activation_checkpoint.__class__.__qualname__": "FullAC.Config"},
}
DEGREES = {"tp": "tensor", "pp": "pipeline", "cp": "context", "ep": "expert"}


def degree(ours: Ours, name: str) -> int:
    return len(ours.answer[name][0])


def require(ours: Ours, parsed: object, expected: dict[str, object]) -> None:
    for name, value in expected.items():
        found = operator.attrgetter(name)(parsed)
        ours.require(found == value, f"{name} is {found!r}, not {value!r}")


def check_megatron(program: Path) -> int:
    from megatron.training import arguments

    os.environ.update(WORLD_SIZE=str(WORLD), CUDA_DEVICE_MAX_CONNECTIONS="1")
    for layout, expected in MEGATRON.items():
        ours = Ours(program, f"{layout},{SIZES},stack=megatron")
        ours.require(ours.answer is not None, ours.refusal)
        model = f"{DENSE} {EXPERTS if degree(ours, 'ep') > 1 else ''}"
        with (
            mock.patch.object(sys, "argv", f"pretrain {ours.answer['flags']} {model}".split()),
            mock.patch("torch.cuda.get_device_properties", return_value=H100),
            mock.patch.object(arguments, "is_te_min_version", return_value="nvfp4" in layout),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            parsed = arguments.validate_args(arguments.parse_args())
        sizes = {
            "data_parallel_size": degree(ours, "dp"),
            "context_parallel_size": degree(ours, "cp"),
            **{f"{DEGREES[d]}_model_parallel_size": degree(ours, d) for d in ("tp", "pp", "ep")},
            "seq_length": 512,
            "global_batch_size": 64,
            "micro_batch_size": 2,
        }
        require(ours, parsed, sizes | expected)
    return len(MEGATRON)


def check_torchtitan(program: Path) -> int:
    from torchtitan.config.manager import ConfigManager

    recipe = "--module llama3 --config llama3_debugmodel --training.disable_cuda_graphs"
    for layout, expected in TORCHTITAN.items():
        ours = Ours(program, f"{layout},{SIZES},stack=torchtitan")
        ours.require(ours.answer is not None, ours.refusal)
        parsed = ConfigManager().parse_args(f"{recipe} {ours.answer['flags']}".split())
        sizes = {
            **{
                f"parallelism.{word}_parallel_degree": degree(ours, d)
                for d, word in DEGREES.items()
            },
            "training.seq_len": 512,
            "training.global_batch_size": 64,
        }
        require(ours, parsed, sizes | expected)
    return len(TORCHTITAN)


if __name__ == "__main__":
    checks = {"megatron": check_megatron, "torchtitan": check_torchtitan}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="tests/peers/groups, which `make check` builds")
    parser.add_argument("peer", choices=checks)
    options = parser.parse_args()
    print(f"{options.peer} accepts {checks[options.peer](options.program.resolve())} layouts")
