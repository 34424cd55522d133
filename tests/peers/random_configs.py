#!/usr/bin/env python3
"""usage: random_configs.py [COUNT [FIRST]]

Draws configs of every family from transformers' own classes. For each, pentad-train must either
refuse it with one message, or give transformers' loss and every gradient, and an export that
transformers takes for the same model. A case depends on its number alone. Needs torch and
transformers 5, and pentad-train on PATH. Exits with 1 if any disagrees, or if few were compared.
"""

import dataclasses
import json
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import torch
from check_fixtures import STORED, TOLERANCE, tensor_error
from safetensors.torch import load_file, save_file
from transformers import CONFIG_MAPPING
from transformers.utils import logging

sys.path.insert(0, str(STORED))
import generate
from generate import BATCH, SEQ

FAMILIES = [
    *("deepseek_v3", "gpt_oss", "glm4_moe", "gemma3_text", "phi3", "olmo3", "smollm3", "olmo2"),
    *("granite", "llama", "mistral", "mixtral", "qwen2", "qwen3", "qwen3_moe", "gpt2"),
]
ACTIVATIONS = ["silu", "silu", "swish", "gelu", "gelu_pytorch_tanh", "gelu_new"] * 4 + ["relu"]

# Every key of a class that is here is drawn; so is every flag, and every real is scaled.
CHOICES = {
    **{key: [0, 101, None] for key in ("pad_token_id", "bos_token_id", "eos_token_id")},
    **{key: ACTIVATIONS for key in ("hidden_act", "hidden_activation", "activation_function")},
    **{key: [4, 8] for key in ("num_local_experts", "num_experts", "n_routed_experts")},
    **{key: [None] * 9 + [5.0] for key in ("final_logit_softcapping", "attn_logit_softcapping")},
    **{key: [1, 2, 3] for key in ("num_hidden_layers", "n_layer", "no_rope_layer_interval")},
    **{key: [16, 24] for key in ("hidden_size", "n_embd")},
    **{key: [2, 4] for key in ("num_attention_heads", "n_head")},
    **{key: [32, 128] for key in ("max_position_embeddings", "n_positions")},
    **{key: [6, 8, 12] for key in ("head_dim", "v_head_dim", "qk_nope_head_dim", "kv_lora_rank")},
    **{key: [5, 8, 20] for key in ("intermediate_size", "moe_intermediate_size", "n_inner")},
    **{key: [0, 1, 2] for key in ("first_k_dense_replace", "max_window_layers")},
    **{key: [1, 2] for key in ("n_group", "topk_group", "decoder_sparse_step", "n_shared_experts")},
    "vocab_size": [128, 131],
    "num_key_value_heads": [1, 2],
    "num_experts_per_tok": [1, 2],
    "q_lora_rank": [None, 7, 16],
    "qk_rope_head_dim": [4, 8],
    "sliding_window": [3, 10, 100],
    "mlp_only_layers": [[], [0]],
    "original_max_position_embeddings": [16, 64],
    "query_pre_attn_scalar": [5, 64],
    "swiglu_limit": [0.7, 7.0],
    "rms_norm_eps": [1e-6, 1e-2],
}
# These would mostly be refused, and leave little to compare.
RARE_FLAGS = {"add_cross_attention", "use_bidirectional_attention", "scale_attn_weights"}
RARE_FLAGS |= {"scale_attn_by_inverse_layer_idx"}


def draw_rope(draw, family, head_dim):
    fraction = draw.choice([1.0, 0.5]) if family in ("phi3", "glm4_moe") else 1.0
    kinds = ["default", "linear", "llama3", "yarn", "yarn", "longrope"] * 4 + ["dynamic"]
    kind = draw.choice(["default", "longrope"] if family == "phi3" else kinds)
    rope = {"rope_type": kind, "rope_theta": draw.choice([30.0, 1e4])}
    if family in ("phi3", "glm4_moe"):
        rope["partial_rotary_factor"] = fraction
    if kind != "default":
        rope["factor"] = draw.choice([2.0, 40.0])
    if kind in ("llama3", "yarn", "longrope"):
        rope["original_max_position_embeddings"] = draw.choice([16, 64])
    if kind == "llama3":
        rope |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
    if kind == "longrope":
        pairs = int(head_dim * fraction) // 2
        for key in "short_factor", "long_factor":
            rope[key] = [draw.uniform(1, 5) for _ in range(pairs)]
    optional = {"attention_factor": 1.2} if kind in ("yarn", "longrope") else {}
    if kind == "yarn":
        optional |= {"mscale": 0.8, "mscale_all_dim": 1.3, "beta_fast": 4.0, "beta_slow": 0.5}
        optional |= {"truncate": False}
    return rope | {key: value for key, value in optional.items() if draw.random() < 0.5}


def draw_config(draw, family):
    fields = {field.name: field.default for field in dataclasses.fields(CONFIG_MAPPING[family])}
    own = CONFIG_MAPPING[family].__annotations__
    config = {"model_type": family}
    for key, default in fields.items():
        if key in CHOICES:
            config[key] = draw.choice(CHOICES[key])
        elif key in own and isinstance(default, bool) and key != "output_router_logits":
            config[key] = default ^ (draw.random() < (0.1 if key in RARE_FLAGS else 0.5))
        elif key in own and isinstance(default, float):
            config[key] = default * draw.choice([1, 0.6])
    if family == "deepseek_v3":
        config["num_key_value_heads"] = config["num_attention_heads"]
    if "n_group" in fields:
        config["topk_group"] = min(config["topk_group"], config["n_group"])
    if "layer_types" in fields and draw.random() < 0.7:
        kinds = ["sliding_attention", "full_attention"]
        config["layer_types"] = draw.choices(kinds, k=config["num_hidden_layers"])
    if "rope_parameters" in fields:
        derived = config["hidden_size"] // config["num_attention_heads"]
        size = config.get("qk_rope_head_dim", config.get("head_dim", derived))
        nested = family in ("gemma3_text", "olmo3")
        config["rope_parameters"] = (
            {f"{kind}_attention": draw_rope(draw, family, size) for kind in ("sliding", "full")}
            if nested
            else draw_rope(draw, family, size)
        )
    return config


def in_the_older_form(config):
    """As transformers 4 wrote RoPE's keys."""
    rope = config.pop("rope_parameters", None)
    if rope is None or "full_attention" in rope:
        return config | ({"rope_parameters": rope} if rope else {})
    outer = {key: rope.pop(key) for key in ("rope_theta", "partial_rotary_factor") if key in rope}
    return config | outer | {"rope_scaling": None if rope["rope_type"] == "default" else rope}


def their_step(source, gradients):
    """Returns the loss. Experts that no token chose have no gradient in PyTorch."""
    model = generate.load(source)
    for router in generate.biased_routers(model):
        router.register_forward_hook(generate.count_choices)
    if not any("experts" in name for name, _ in model.named_parameters()):
        model.config.num_experts_per_tok = 0
    loss = generate.backward(model, next(generate.batches()), 0)["loss"]
    for parameter in model.parameters():
        parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
    generate.write_gradients(model, source, gradients)
    # Of two tied tensors, transformers may save both.
    tensors = load_file(gradients)
    if model.config.tie_word_embeddings:
        tensors.pop("lm_head.weight", None)
    save_file(tensors, gradients)
    return loss


def run_case(number, work):
    """Returns its outcome, and the details."""
    draw = random.Random(number)
    config = draw_config(draw, FAMILIES[number % len(FAMILIES)])
    source = work / "model"
    try:
        generate.write_model(generate.Fixture("", config, torch.float32, seed=number), source)
        if draw.random() < 0.4:
            saved = json.loads((source / "config.json").read_text())
            (source / "config.json").write_text(json.dumps(in_the_older_form(saved)))
        loss = their_step(source, work / "theirs")
    except (Exception, SystemExit) as error:  # transformers has no such model, or two experts tie
        return "void", " ".join(str(error).split())[:90]
    options = f"--backend cpu --seq {SEQ} --batch {BATCH} --steps 1 --no-shuffle --dropout 0 --lr 0"
    options += " --aux-loss 0 --expert-bias-rate 0 --gradients ours --metrics run --export export"
    command = ["pentad-train", "--model", source, "--data", STORED / "text.txt", *options.split()]
    done = subprocess.run(command, cwd=work, capture_output=True, text=True, check=False)
    if done.returncode:
        refused = done.returncode == 2 and done.stderr.count("\n") == 1
        return "refused" if refused else "WRONG", done.stderr.strip().split("model: ", 1)[-1]
    errors = [
        abs(json.loads((work / "run").read_text().splitlines()[0])["loss"] / loss - 1),
        tensor_error(work / "ours", work / "theirs"),
        abs(their_step(work / "export", work / "again") / loss - 1),
    ]
    right = all(error <= TOLERANCE for error in errors)
    return "matched" if right else "WRONG", " ".join(f"{error:.1e}" for error in errors)


def main():
    logging.set_verbosity(logging.CRITICAL)
    logging.disable_progress_bar()
    torch.set_num_threads(1)
    count, first = [*map(int, sys.argv[1:]), *(160, 0)[len(sys.argv) - 1 :]]
    outcomes = Counter()
    for number in range(first, first + count):
        with tempfile.TemporaryDirectory() as work:
            outcome, details = run_case(number, Path(work))
        print(f"{number:5} {FAMILIES[number % len(FAMILIES)]:12} {outcome:8} {details}", flush=True)
        outcomes[outcome] += 1
    print(dict(outcomes))
    return 1 if outcomes["WRONG"] or outcomes["matched"] < count / 2 else 0


if __name__ == "__main__":
    sys.exit(main())
