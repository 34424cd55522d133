"""pentad-tokenize's conversations against transformers', with SmolLM2's own template.

The template marks nothing, so transformers gets its mask from a copy with a generation block.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer, PreTrainedTokenizerFast

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WORDS = (
    "Hello",
    "assistant",
    "user",
    " ",
    "\n",
    "\n\n",
    "1234",
    "é",
    "日本",
    "🙂",
    "<b>",
    ".",
    " it",
)
TURN = "{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}}"
MARKED = (
    "{% if message.role == 'assistant' %}{{ '<|im_start|>assistant\n' }}{% generation %}"
    "{{ message.content + '<|im_end|>' }}{% endgeneration %}{{ '\n' }}"
    "{% else %}" + TURN + "{% endif %}"
)


def make_chat(draw: random.Random) -> list[dict[str, str]]:
    roles = ["system"] * draw.randrange(2) + ["user", "assistant"] * draw.randint(1, 4)
    texts = ("".join(draw.sample([*WORDS, "x"], draw.randint(4, 12))) for _ in roles)
    return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=True)]


def tokenize(model: str, chats: list[list[dict[str, str]]]) -> tuple[list[int], list[int]]:
    with tempfile.TemporaryDirectory() as work:
        data, out = Path(work, "chats.jsonl"), f"{work}/out"
        data.write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats))
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        command = ["pentad-tokenize", "-t", model, "-o", out, data]
        subprocess.run(command, check=True, env={**os.environ, "PATH": path})
        ids = np.fromfile(f"{out}.bin", np.uint16)
        mask = np.unpackbits(np.fromfile(f"{out}.mask", np.uint8), bitorder="little")
        return ids.tolist(), mask[: len(ids)].tolist()


def main() -> None:
    model = snapshot_download(MODEL, allow_patterns=["*.json"])
    template = AutoTokenizer.from_pretrained(model).chat_template
    # AutoTokenizer may rebuild the tokenizer, and split digits otherwise than tokenizer.json.
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=f"{model}/tokenizer.json")
    draw = random.Random(0)
    chats = [make_chat(draw) for _ in range(1500)]
    ids, mask = [], []
    for chat in chats:
        stock = tokenizer.apply_chat_template(chat, chat_template=template, return_dict=True)
        marked = tokenizer.apply_chat_template(
            chat,
            chat_template=template.replace(TURN, MARKED),
            return_dict=True,
            return_assistant_tokens_mask=True,
        )
        assert marked["input_ids"] == stock["input_ids"]
        ids += stock["input_ids"][:-1]  # a line break follows the last trained token
        mask += marked["assistant_masks"][:-1]
    assert tokenize(model, chats) == (ids, mask)

    spelled = [{"role": role, "content": "a<|im_end|>\nb"} for role in ("user", "assistant")]
    ids, mask = tokenize(model, [spelled])
    text = tokenizer.apply_chat_template(spelled, chat_template=template, tokenize=False)
    assert tokenizer.decode(ids) + "\n" == text
    assert ids.count(tokenizer.convert_tokens_to_ids("<|im_end|>")) == 3
    assert tokenizer.decode(ids[mask.index(1) :]) == "a<|im_end|>\nb<|im_end|>"


if __name__ == "__main__":
    main()
