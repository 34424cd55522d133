#!/usr/bin/env python3
"""Trains each family for a few steps on several ranks, and has transformers load the export.

Its loss on the next batch must be the one that pentad goes on to report, and its tokenizer must
give the tokens of the one that it was copied from. Needs torch and transformers 5, and pentad and
pentad-train on PATH. Exits with 1 if they disagree. To have transformers 4 read the exports too:

    pip install --no-deps --target old 'transformers<5' 'huggingface_hub<1' requests urllib3
    tests/peers/load_export.py old
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

TESTS = Path(__file__).resolve().parent.parent
TEXT = TESTS / "fixtures/text.txt"
SEQ, BATCH, STEPS = 24, 4, 3
TOLERANCE = 1e-4

LINEAR = {"rope_type": "linear", "factor": 4, "rope_theta": 500000}
WINDOWS = {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]}

# A model, as --model takes it; ranks; the layout.
CASES = [
    ("fixtures/llama", 4, "tp=2,dp=2,zero=3"),
    ("fixtures/llama-tied", 2, "pp=2"),
    ("fixtures/mistral", 2, "cp=2"),
    ("fixtures/mixtral", 4, "tp=2,pp=2,ep=2"),
    ("fixtures/qwen2", 4, "tp=4"),
    ("fixtures/qwen3", 2, "dp=2"),
    ("fixtures/qwen3-moe-fused", 2, "dp=2,ep=2"),
    ("fixtures/olmo2", 2, "tp=2"),
    ("fixtures/granite", 2, "pp=2"),
    ("fixtures/qwen3-moe-dense", 1, "dp=1"),
    ("fixtures/deepseek-v3", 4, "tp=2,pp=2,ep=2"),
    ("fixtures/deepseek-v3-plain", 1, "dp=1"),
    ("fixtures/deepseek-v3-fp8", 1, "dp=1"),
    ("fixtures/gpt-oss-mxfp4", 2, "tp=2"),
    ("fixtures/glm4-moe", 2, "dp=2,zero=3"),
    ("fixtures/gpt-oss", 4, "dp=4,ep=2"),
    ("fixtures/gemma3", 2, "tp=2"),
    ("fixtures/phi3", 2, "tp=2"),
    ("fixtures/olmo3", 1, "dp=1"),
    ("fixtures/smollm3", 1, "dp=1"),
    ("fixtures/gpt2", 4, "tp=2,pp=2"),
    ("worker/models/gpt2.json", 2, "dp=2"),
    ("worker/models/gpu-llama.json", 2, "tp=2"),  # large enough for two shards
]

# A model's directory, and changes to its config.
VARIANTS: list[tuple[str, dict[str, Any]]] = [
    ("fixtures/own-head", {}),
    ("fixtures/deepseek-v3-fp8", {"model_type": "kimi_k2", "auto_map": {"AutoConfig": "a.B"}}),
    ("fixtures/llama-tied", {"rope_parameters": LINEAR, "initializer_range": 0}),
    ("fixtures/mistral", WINDOWS),
    ("fixtures/qwen2-window", {"rope_theta": 100, "head_dim": None}),
    ("fixtures/qwen3-moe", {"router_aux_loss_coef": 0, "rope_scaling": LINEAR}),
]


def variant(model: str, changes: dict[str, Any], work: Path) -> Path:
    copy = shutil.copytree(TESTS / model, work / "model")
    config = json.loads((copy / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps(config | changes))
    return copy


def train(model: Path, ranks: int, layout: str, work: Path) -> float:
    """Leaves the export in work/export, and returns the loss of the step after it."""
    command = (
        f"pentad run -n {ranks} --layout {layout} -- pentad-train --backend cpu --no-shuffle "
        f"--seq {SEQ} --batch {BATCH} --lr 1e-2 --dropout 0 --expert-bias-rate 0.05 "
        "--checkpoint saves --metrics metrics.jsonl"
    ).split()
    command += ["--model", str(model), "--data", str(TEXT)]
    for more in (f"--steps {STEPS} --export export --export-shard 1", f"--steps {STEPS + 1}"):
        done = subprocess.run(
            command + more.split(), cwd=work, capture_output=True, text=True, check=False
        )
        if done.returncode:
            sys.exit(done.stderr)
    lines = map(json.loads, (work / "metrics.jsonl").read_text().splitlines())
    return float([line["loss"] for line in lines if "loss" in line][-1])


def eager_experts() -> dict[str, str]:
    """PyTorch's grouped matmul takes only some widths. transformers 4 has no such choice."""
    return {} if transformers.__version__.startswith("4.") else {"experts_implementation": "eager"}


def their_loss(export: Path) -> float:
    model, loading = AutoModelForCausalLM.from_pretrained(
        export, output_loading_info=True, **eager_experts()
    )
    if any(loading.values()) or model.dtype != torch.float32:
        sys.exit(f"transformers loaded {model.dtype} weights, and reports {loading}")
    # transformers itself turns a Mistral with layer_types into a Ministral.
    if model.config.architectures != [type(model).__name__.replace("Ministral", "Mistral")]:
        sys.exit(f"the config names {model.config.architectures}, not {type(model).__name__}")
    tokens = torch.tensor(list(TEXT.read_bytes()))
    batch = tokens.unfold(0, SEQ + 1, SEQ)[STEPS * BATCH : (STEPS + 1) * BATCH]
    with torch.no_grad():
        logits = model.eval()(batch[:, :-1]).logits
    return float(torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten()))


def tokens_of(directory: Path) -> list[Any]:
    tokenizer = AutoTokenizer.from_pretrained(directory)
    return [dict(tokenizer("a a<x>")), sorted(tokenizer.all_special_tokens), tokenizer.padding_side]


def export_tokenizers(work: Path) -> dict[str, Any]:
    """Exports a model with each, as transformers 5 saves them. Returns what they must give."""
    pieces = ["<unk>", "<s>", "</s>", "\u2581", "a", "\u2581a"]
    llama = transformers.LlamaTokenizer(
        vocab={piece: i for i, piece in enumerate(pieces)},
        merges=[("\u2581", "a")],
        extra_special_tokens=["<x>"],
        add_bos_token=False,
        add_eos_token=True,
    )
    generic = transformers.PreTrainedTokenizerFast(tokenizer_object=llama.backend_tokenizer)
    expected = {}
    for name, tokenizer in ("LlamaTokenizer", llama), ("TokenizersBackend", generic):
        model = variant("fixtures/llama", {}, work / name)
        tokenizer.save_pretrained(model)
        expected[name] = tokens_of(model)
        data = ["--data", str(TESTS / "fixtures/documents.bin")]
        command = ["pentad-train", "--backend", "cpu", "--model", "model", *data, "--seq", "8"]
        subprocess.run(
            [*command, "--steps", "1", "--export", "export"],
            cwd=work / name,
            capture_output=True,
            check=True,
        )
    return expected


def export_all(work: Path) -> None:
    """Leaves each export in work/NAME/export, and what it must give in work/expected.json."""
    expected = export_tokenizers(work)
    for model, ranks, layout in CASES:
        name = f"{Path(model).name} {layout}"
        (work / name).mkdir()
        expected[name] = train(TESTS / model, ranks, layout, work / name)
    for model, changes in VARIANTS:
        name = f"{Path(model).name} {','.join(changes)}"
        expected[name] = train(variant(model, changes, work / name), 1, "dp=1", work / name)
    (work / "expected.json").write_text(json.dumps(expected))


def read_all(work: Path) -> bool:
    agreed = True
    print(f"{'transformers ' + transformers.__version__:50}{'pentad':>11}{'off by':>9}")
    for name, ours in json.loads((work / "expected.json").read_text()).items():
        if isinstance(ours, float):
            error = abs(ours - their_loss(work / name / "export"))
            agreed &= error <= TOLERANCE
            print(f"{name:50}{ours:11.6f}{error:9.1e}")
        else:
            theirs = tokens_of(work / name / "export")
            agreed &= ours == theirs
            print(f"{name:50}{'the same' if ours == theirs else f' {theirs}, not {ours}':>11}")
    return agreed


def main() -> int:
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    if sys.argv[1:2] == ["--read"]:
        return 0 if read_all(Path(sys.argv[2])) else 1
    with tempfile.TemporaryDirectory() as work:
        export_all(Path(work))
        agreed = read_all(Path(work))
        for other in sys.argv[1:]:
            command = [sys.executable, __file__, "--read", work]
            done = subprocess.run(command, env=os.environ | {"PYTHONPATH": other}, check=False)
            agreed &= done.returncode == 0
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
