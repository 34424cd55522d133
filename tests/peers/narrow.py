#!/usr/bin/env python3
"""The narrow types against torchao and gfloat: each operand, each product, and a whole model.

usage: narrow.py PROGRAM, which is tests/peers/narrow. pentad-train must be on PATH.
"""

import itertools
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import gfloat
import numpy as np
import torch
from check_fixtures import STORED, tensor_error
from dropout import stir
from gfloat.formats import format_info_ocp_e2m1
from torch.nn.functional import pad
from torchao.float8 import Float8LinearConfig
from torchao.float8.float8_linear import matmul_with_hp_or_float8_args
from torchao.float8.float8_training_tensor import LinearMMConfig, ScaledMMConfig
from torchao.float8.float8_utils import tensor_to_scale, to_fp8_saturated
from torchao.prototype.blockwise_fp8_training import kernels as blockwise
from torchao.prototype.moe_training.mxfp8_linear import mx_mm
from torchao.prototype.mx_formats import config as mx
from torchao.prototype.mx_formats.kernels import f4_unpacked_to_f32, unpack_uint4
from torchao.prototype.mx_formats.mx_tensor import to_mx
from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize, per_tensor_amax_to_scale
from torchao.prototype.mx_formats.utils import to_blocked
from torchao.quantization.quantize_.common import KernelPreference
from transformers import AutoConfig, AutoModelForCausalLM

sys.path.insert(0, str(STORED))
import generate

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
DEPTH_MULTIPLES = {"fp8": 16, "fp8-block": 128, "mxfp8": 32, "nvfp4": 32}
OPERANDS = list(itertools.product(("input", "weight", "gradient"), (False, True)))
PRODUCTS = ((0, 2), (4, 3), (5, 1))
SHAPES = ((256, 384, 128), (1, 8, 8), (37, 72, 200), (130, 129, 257))
SIGNS = 0x6B1D
SIZES = {
    "vocab_size": 128,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "pad_token_id": 0,
    "eos_token_id": 0,
}
FAMILIES = {
    "phi3": {},
    "qwen2": {},
    "olmo2": {},
    "gemma3_text": {"head_dim": 32},
    "deepseek_v3": {
        "q_lora_rank": 32,
        "kv_lora_rank": 32,
        "qk_nope_head_dim": 32,
        "qk_rope_head_dim": 32,
        "v_head_dim": 32,
    },
}


def raw(x):
    return x.contiguous().flatten().view(torch.uint8).numpy().tobytes()


def padded(x, rows, cols):
    return pad(x, (0, -x.shape[1] % cols, 0, -x.shape[0] % rows)).contiguous()


def ours(program, recipe, x, weight, dy):
    """Each operand's (elements, block scales, tensor scale), and the three products."""
    sizes = map(str, (*x.shape, len(weight)))
    given = b"".join(map(raw, (x, weight, dy)))
    out = subprocess.run([program, recipe, *sizes], input=given, capture_output=True, check=True)
    parts, at = [], 0
    while at < len(out.stdout):
        (size,) = struct.unpack_from("q", out.stdout, at)
        parts.append(out.stdout[at + 8 : at + 8 + size])
        at += 8 + size
    products = [torch.from_numpy(np.frombuffer(p, np.float32).copy()) for p in parts[18:]]
    return [parts[i : i + 3] for i in range(0, 18, 3)], products


# Each of these returns an operand's three parts, or None for one that it lacks, and its values.
def fp8(x, name, _):
    element = E5M2 if name == "gradient" else E4M3
    scale = tensor_to_scale(x, element)
    codes = to_fp8_saturated(x * scale, element)
    return [raw(codes), None, raw(1 / scale)], codes.double() / scale


def fp8_block(x, name, _):
    rows = len(x)
    if name == "weight":
        codes, scales = blockwise.torch_blockwise_scale_weight_quant(padded(x, 128, 128))
        stored, each = padded(scales, 1, 4), scales.repeat_interleave(128, 0)
    else:
        codes, each = blockwise.torch_blockwise_scale_act_quant_lhs(x)
        stored = padded(each.t(), 1, 4)
    values = codes.double() * each.repeat_interleave(128, 1)
    return [raw(codes[:rows]), raw(stored), None], values[:rows]


def mxfp8(x, *_):
    scales, codes = to_mx(x, E4M3, 32, mx.ScaleCalculationMode.RCEIL)
    values = codes.double() * scales.double().repeat_interleave(32, 1)
    return [raw(codes), raw(to_blocked(scales.view(torch.uint8))), None], values


def rotated(x):
    """Sums in the order of a fast Walsh-Hadamard transform, checked against the matrix."""
    signs = torch.tensor([-0.25 if SIGNS >> i & 1 else 0.25 for i in range(16)])
    y = start = x.reshape(-1, 16) * signs
    matrix = torch.ones(1, 1).double()
    for span in 1, 2, 4, 8:
        a, b = y.reshape(len(start), -1, 2, span).unbind(2)
        y = torch.stack((a + b, a - b), 2).reshape(-1, 16)
        matrix = torch.kron(torch.tensor([[1.0, 1], [1, -1]]).double(), matrix)
    assert (y - start.double() @ matrix).abs().max() <= 1e-6 * y.abs().max()
    return y.reshape(x.shape)


def random_bits(shape, transposed):
    """As in kernels/narrow.h, for the place that narrow.c gives."""
    token, column = np.indices(shape)[:: -1 if transposed else 1]
    bits = 1
    for coordinate in 7, 0, 3 + token // 8, 0, int(transposed), token % 8, 100 + column:
        bits = stir(bits, coordinate)
    return (bits >> 16).astype(np.int64)


def nvfp4(x, name, transposed):
    rows = len(x)
    x = rotated(x) if transposed and name != "weight" else x
    # torchao gives a tensor of zeros a scale of 0, and so NaN for its elements.
    outer = per_tensor_amax_to_scale(x.abs().max().clamp(min=1e-12))
    if name == "weight":  # a square is one block of 256 to torchao's rule for the scale
        squares = padded(x, 16, 16).unflatten(0, (-1, 16)).unflatten(2, (-1, 16))
        maxima = squares.abs().amax((1, 3)).repeat_interleave(16, 0).repeat_interleave(16, 1)
        scales, _ = nvfp4_quantize(maxima[:rows].contiguous(), 16, outer)
    else:
        scales, packed = nvfp4_quantize(x, 16, outer)
    each = scales.float().repeat_interleave(16, 1)
    if name == "input":
        elements = f4_unpacked_to_f32(unpack_uint4(packed))
    else:
        scaled = (x * ((1 / outer) / each)).double().numpy()
        mode = gfloat.RoundMode.StochasticFastest if name == "gradient" else None
        rounded = gfloat.round_ndarray(
            format_info_ocp_e2m1,
            scaled,
            mode or gfloat.RoundMode.TiesToEven,
            sat=True,
            srbits=random_bits(x.shape, transposed),
            srnumbits=16,
        )
        codes = torch.from_numpy(gfloat.encode_ndarray(format_info_ocp_e2m1, rounded).astype("u1"))
        elements, packed = torch.from_numpy(rounded), codes[:, ::2] | codes[:, 1::2] << 4
    parts = [raw(packed), raw(to_blocked(scales.view(torch.uint8))), raw(outer)]
    return parts, elements.double() * each.double() * outer.double()


ORACLES = {"fp8": fp8, "fp8-block": fp8_block, "mxfp8": mxfp8, "nvfp4": nvfp4}


def contents(kind, shape):
    x = torch.randn(shape)
    if kind == "ranges":  # rows and columns of very different sizes, and blocks of zeros
        x *= 2.0 ** torch.randint(-24, 24, (shape[0], 1)) * 2.0 ** torch.randint(-8, 8, shape[1:])
        x[: shape[0] // 2, : shape[1] // 2] = 0
    if kind == "ties":  # every scale is a power of two, and many elements lie half-way
        x = torch.randint(-64, 65, shape) * 2.0 ** torch.randint(-14, 3, shape)
        x[::16] = x[:, ::16] = 448
    if kind in ("tiny", "huge", "zeros"):
        x *= {"tiny": 1e-15, "huge": 1e16, "zeros": 0}[kind]
    return x if kind == "fp32" else x.bfloat16().float()


def distance(got, want):
    return float((got.double() - want.flatten()).norm() / want.double().norm().clamp(min=1e-30))


def check_operands(program, recipe, kind, shape):
    tokens, inputs, outputs = shape
    wide = [contents(kind, s) for s in ((tokens, inputs), (outputs, inputs), (tokens, outputs))]
    operands, products = ours(program, recipe, *wide)
    values = []
    for i, (name, transposed) in enumerate(OPERANDS):
        x = padded(wide[i // 2].t() if transposed else wide[i // 2], 1, DEPTH_MULTIPLES[recipe])
        parts, value = ORACLES[recipe](x, name, transposed)
        values.append(value)
        for part, got, want in zip(
            ("elements", "scales", "scale"), operands[i], parts, strict=True
        ):
            assert want in (None, got), (recipe, kind, shape, name, transposed, part)
    for got, (a, b) in zip(products, PRODUCTS, strict=True):
        assert distance(got, values[a] @ values[b].t()) < 1e-5, (recipe, kind, shape, a, b)


def check_lost(program, recipe, poison):
    """An infinity or a NaN in any one operand reaches both of its products."""
    for which, reached in enumerate(((0, 2), (0, 1), (1, 2))):
        wide = [torch.randn(160, 160) for _ in range(3)]
        wide[which][131, 7] = poison
        finite = [bool(p.isfinite().all()) for p in ours(program, recipe, *wide)[1]]
        assert finite == [i not in reached for i in range(3)], (recipe, poison, which)


def emulated(recipe, x, weight):
    """x weight^T, as torchao's linear layers compute it."""
    if recipe == "fp8":
        matmuls = LinearMMConfig(*[ScaledMMConfig(emulate=True)] * 3)
        config = Float8LinearConfig(emulate=True)
        return matmul_with_hp_or_float8_args.apply(x, weight.t(), matmuls, config)
    return mx_mm.apply(
        x,
        weight,
        E4M3,
        E4M3,
        E4M3,
        32,
        KernelPreference.EMULATED,
        mx.MXFP8Dim0CastKernelChoice.TORCH,
        mx.MXFP8Dim1CastKernelChoice.TORCH,
        mx.ScaleCalculationMode.RCEIL,
        False,
    )


def check_layer(program, recipe):
    x, weight, dy = (contents("normal", s) for s in ((96, 160), (224, 160), (96, 224)))
    _, products = ours(program, recipe, x, weight, dy)
    y = emulated(recipe, x.requires_grad_(), weight.requires_grad_())
    y.backward(dy)
    error = max(map(distance, products, (y.detach(), x.grad, weight.grad)))
    print(f"{recipe}: a layer's products are off by {error:.1e}")
    assert error < 1e-5


def model_errors(recipe, family, scratch):
    """Of the worst gradient of a new model, when we train it in the recipe and in fp32."""
    source, theirs = scratch / "model", scratch / "theirs"
    config = AutoConfig.for_model(family, **SIZES, **FAMILIES[family])
    model = AutoModelForCausalLM.from_config(config)
    for name, parameter in model.named_parameters():
        if name.endswith(".bias"):
            parameter.data.normal_(std=0.02)
    model.save_pretrained(source)
    model = generate.load(source)
    for layer in model.model.layers.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.forward = lambda x, linear=layer: (
                emulated(recipe, x, linear.weight) + (0 if linear.bias is None else linear.bias)
            )
    batch = next(generate.batches())
    logits = model(batch[:, :-1]).logits
    torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten()).backward()
    generate.write_gradients(model, source, theirs)
    errors = []
    for dtype in recipe, "fp32":
        options = f"""--backend cpu --dtype {dtype} --seq {generate.SEQ} --batch {generate.BATCH}
            --mbs {generate.BATCH} --steps 1 --no-shuffle --no-save"""
        files = ["--model", source, "--data", STORED / "text.txt", "--gradients", scratch / dtype]
        subprocess.run(["pentad-train", *options.split(), *files], check=True, capture_output=True)
        errors.append(tensor_error(scratch / dtype, theirs))
    return errors


def check_model(recipe, family):
    """In some models, the last bit of a sum rounds an element the other way, and that spreads."""
    for _ in range(8):
        with tempfile.TemporaryDirectory() as scratch:
            narrow, wide = model_errors(recipe, family, Path(scratch))
        print(f"{recipe}: {family}'s worst gradient is off by {narrow:.1e}; in fp32, {wide:.1e}")
        assert narrow < wide / 2
        if narrow < 1e-4:
            return
    raise AssertionError(f"no {family} matches to 1e-4")


def main():
    torch.manual_seed(0)
    program = sys.argv[1]
    kinds = ("normal", "fp32", "ranges", "ties", "tiny", "huge", "zeros")
    for recipe in ORACLES:
        for kind, shape in itertools.product(kinds, SHAPES):
            check_operands(program, recipe, kind, shape)
        for poison in "inf", "-inf", "nan":
            check_lost(program, recipe, float(poison))
        print(f"{recipe}: the operands have the same bits")
    for recipe in "fp8", "mxfp8":
        check_layer(program, recipe)
    # Under fp8, fused matrices share a scale, and only Phi-3 fuses them as we do.
    for recipe, family in [("fp8", "phi3"), *(("mxfp8", family) for family in FAMILIES)]:
        check_model(recipe, family)


if __name__ == "__main__":
    main()
