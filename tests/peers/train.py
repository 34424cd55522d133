"""usage: train.py FRAMEWORK

Ordinary programs, which know nothing of pentad. Each takes one step of data-parallel SGD, and
prints the rank that its framework gave it, its node, its GPU and the weight that it ends with.

The weight starts at 0, and rank r's gradient is r + 1. So n ranks that have all heard from each
other end at -(n + 1) / 2.
"""

import os
import socket
import sys
import tempfile
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import torch


class Outcome(NamedTuple):
    rank: int
    device: int  # the ordinal that it would use
    weight: float


def new_model() -> "torch.nn.Linear":
    import torch

    model = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(model.weight)
    return model


def loss_of(model: "torch.nn.Module", rank: int) -> "torch.Tensor":
    import torch

    return model(torch.tensor([[rank + 1.0]])).sum()


def with_pytorch() -> Outcome:
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    model, rank = new_model(), dist.get_rank()
    replica = torch.nn.parallel.DistributedDataParallel(model)
    loss_of(replica, rank).backward()
    torch.optim.SGD(model.parameters(), lr=1).step()
    dist.destroy_process_group()
    return Outcome(rank, int(os.environ["LOCAL_RANK"]), model.weight.item())


def with_transformers() -> Outcome:
    import transformers

    class Trainer(transformers.Trainer):
        def compute_loss(self, model: Any, *_: object, **__: object) -> "torch.Tensor":
            return loss_of(model, self.args.process_index)

    model = new_model()
    with tempfile.TemporaryDirectory() as directory:
        arguments = transformers.TrainingArguments(
            directory,
            use_cpu=True,
            ddp_backend="gloo",
            max_steps=1,
            optim="sgd",
            learning_rate=1,
            max_grad_norm=0,
            save_strategy="no",
            disable_tqdm=True,
        )
        Trainer(model, arguments, train_dataset=[{"input": [0.0]}] * 64).train()
    return Outcome(arguments.process_index, arguments.local_process_index, model.weight.item())


def with_lightning() -> Outcome:
    import lightning
    import torch

    class Module(lightning.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.model = new_model()

        def training_step(self, _: object) -> torch.Tensor:
            return loss_of(self.model, self.global_rank)

        def configure_optimizers(self) -> torch.optim.Optimizer:
            return torch.optim.SGD(self.parameters(), lr=1)

    module = Module()
    trainer = lightning.Trainer(
        accelerator="cpu", strategy="ddp", num_nodes=2, devices=2, max_steps=1, barebones=True
    )
    trainer.fit(module, torch.utils.data.DataLoader([0] * 64))
    print("environment", type(trainer.strategy.cluster_environment).__name__, file=sys.stderr)
    return Outcome(trainer.global_rank, trainer.local_rank, module.model.weight.item())


def with_deepspeed() -> Outcome:
    import deepspeed
    import torch

    # On CPUs it would first compile a shared-memory all-reduce, which takes minutes.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    model = new_model()
    engine, *_ = deepspeed.initialize(
        model=model,
        optimizer=torch.optim.SGD(model.parameters(), lr=1),
        config={"train_micro_batch_size_per_gpu": 1, "gradient_clipping": 0},
    )
    engine.backward(loss_of(engine, engine.global_rank))
    engine.step()
    return Outcome(engine.global_rank, engine.local_rank, model.weight.item())


def with_jax() -> Outcome:
    import jax
    from jax.experimental import multihost_utils

    jax.distributed.initialize()
    rank = jax.process_index()
    gradient = jax.grad(lambda weight: weight * (rank + 1))(0.0)
    weight = -multihost_utils.process_allgather(gradient).mean()
    return Outcome(rank, int(jax.config.values["jax_cuda_visible_devices"]), float(weight))


PROGRAMS: dict[str, Callable[[], Outcome]] = {
    "pytorch": with_pytorch,
    "transformers": with_transformers,
    "lightning": with_lightning,
    "deepspeed": with_deepspeed,
    "jax": with_jax,
}

if __name__ == "__main__":
    rank, device, weight = PROGRAMS[sys.argv[1]]()
    gpu = os.environ["CUDA_VISIBLE_DEVICES"].split(",")[device]
    sys.stdout.write(f"rank {rank} {socket.gethostname()} {gpu} {weight}\n")
