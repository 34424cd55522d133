"""Llama, Qwen2 and Qwen3 in plain PyTorch, written for speed: fused projections and SDPA."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass(frozen=True)
class Shape:
    layers: int
    hidden: int
    ffn: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    tied: bool
    qkv_bias: bool
    qk_norm: bool
    theta: float
    epsilon: float
    deviation: float


def read_shape(config: dict[str, Any]) -> Shape:
    """Raises ValueError for a model that this file would get wrong."""
    family = config.get("model_type")
    if family not in ("llama", "qwen2", "qwen3"):
        raise ValueError(f"the PyTorch side has llama, qwen2 and qwen3, not {family}")
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if rope.get("rope_type", rope.get("type", "default")) != "default":
        raise ValueError("the PyTorch side has no RoPE scaling; take it out of the config")
    for key in ("attention_bias", "mlp_bias"):
        if config.get(key):
            raise ValueError(f"the PyTorch side has no {key}; take it out of the config")
    heads = config["num_attention_heads"]
    return Shape(
        layers=config["num_hidden_layers"],
        hidden=config["hidden_size"],
        ffn=config["intermediate_size"],
        heads=heads,
        kv_heads=config.get("num_key_value_heads") or heads,
        head_size=config.get("head_dim")
        or (128 if family == "qwen3" else config["hidden_size"] // heads),
        vocabulary=config["vocab_size"],
        tied=config.get("tie_word_embeddings", False),
        qkv_bias=family == "qwen2",
        qk_norm=family == "qwen3",
        theta=rope.get("rope_theta", config.get("rope_theta", 10000.0)),
        epsilon=config.get("rms_norm_eps", 1e-6),
        deviation=config.get("initializer_range", 0.02),
    )


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x.chunk(2, dim=-1)
    cos, sin = cos.to(x.dtype), sin.to(x.dtype)
    return torch.cat((a * cos - b * sin, b * cos + a * sin), dim=-1)


class Layer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.head_size = shape.head_size
        self.widths = [n * shape.head_size for n in (shape.heads, shape.kv_heads, shape.kv_heads)]
        qk_norm = nn.RMSNorm if shape.qk_norm else nn.Identity
        self.attention_norm = nn.RMSNorm(shape.hidden, shape.epsilon)
        self.qkv = nn.Linear(shape.hidden, sum(self.widths), bias=shape.qkv_bias)
        self.q_norm = qk_norm(shape.head_size, shape.epsilon)
        self.k_norm = qk_norm(shape.head_size, shape.epsilon)
        self.projection = nn.Linear(self.widths[0], shape.hidden, bias=False)
        self.mlp_norm = nn.RMSNorm(shape.hidden, shape.epsilon)
        self.gate_up = nn.Linear(shape.hidden, 2 * shape.ffn, bias=False)
        self.down = nn.Linear(shape.ffn, shape.hidden, bias=False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        parts = self.qkv(self.attention_norm(x)).split(self.widths, dim=-1)
        q, k, v = (part.unflatten(-1, (-1, self.head_size)) for part in parts)
        q, k = rotate(self.q_norm(q), cos, sin), rotate(self.k_norm(k), cos, sin)
        attended = functional.scaled_dot_product_attention(
            q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), is_causal=True, enable_gqa=True
        )
        x = x + self.projection(attended.transpose(1, 2).flatten(2))
        gate, up = self.gate_up(self.mlp_norm(x)).chunk(2, dim=-1)
        return torch.add(x, self.down(functional.silu(gate) * up))

    def saved_tensors(self) -> Iterator[tuple[str, Tensor]]:
        for kind, fused in self.qkv.named_parameters():
            for letter, part in zip("qkv", torch.split(fused, self.widths), strict=True):
                yield f"self_attn.{letter}_proj.{kind}", part
        for name, part in zip(("gate", "up"), self.gate_up.weight.chunk(2), strict=True):
            yield f"mlp.{name}_proj.weight", part
        for name, module in {
            "input_layernorm": self.attention_norm,
            "self_attn.q_norm": self.q_norm,
            "self_attn.k_norm": self.k_norm,
            "self_attn.o_proj": self.projection,
            "post_attention_layernorm": self.mlp_norm,
            "mlp.down_proj": self.down,
        }.items():
            yield from module.named_parameters(name)


class Head(nn.Module):
    """Holds the loss too, so that the compiler can fuse it with the logits' conversion."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(shape.hidden, shape.epsilon)
        self.output = nn.Linear(shape.hidden, shape.vocabulary, bias=False)

    def forward(self, x: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(self.output(self.norm(x)).flatten(0, 1), targets.flatten())


class Model(nn.Module):
    def __init__(self, shape: Shape, seq: int) -> None:
        super().__init__()
        self.tied = shape.tied
        self.embedding = nn.Embedding(shape.vocabulary, shape.hidden)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))
        self.head = Head(shape)
        if shape.tied:
            self.head.output.weight = self.embedding.weight
        for parameter in self.parameters():
            if parameter.dim() > 1:
                nn.init.normal_(parameter, std=shape.deviation)
        frequencies = shape.theta ** -(torch.arange(0, shape.head_size, 2) / shape.head_size)
        angles = torch.outer(torch.arange(seq), frequencies).unsqueeze(1)
        self.cos, self.sin = angles.cos(), angles.sin()

    def forward(self, tokens: Tensor) -> Tensor:
        """The mean loss of [sequences, seq + 1] tokens."""
        x = self.embedding(tokens[:, :-1])
        for layer in self.layers:
            x = layer(x, self.cos, self.sin)
        loss: Tensor = self.head(x, tokens[:, 1:])
        return loss

    def compile_parts(self) -> None:
        """The layers then share one compilation, and DDP can still reduce between them."""
        for part in (*self.layers, self.head):
            part.compile(fullgraph=True, dynamic=False)

    def saved_tensors(self) -> Iterator[tuple[str, Tensor]]:
        """Under their Hugging Face names."""
        yield "model.embed_tokens.weight", self.embedding.weight
        yield "model.norm.weight", self.head.norm.weight
        if not self.tied:
            yield "lm_head.weight", self.head.output.weight
        for number, layer in enumerate(self.layers):
            assert isinstance(layer, Layer)
            for name, tensor in layer.saved_tensors():
                yield f"model.layers.{number}.{name}", tensor
