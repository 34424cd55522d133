"""Writes files of tokens for the tests, with no tokenizer. Each token is below 128.

make_tokens.py chats PREFIX LENGTH:FIRST...  conversations, each trained from its token FIRST on;
                                             PREFIX-N.raw has conversation N alone, as uint16
make_tokens.py formats DIRECTORY             the same 4,000 tokens in each format that has no .idx
"""

import itertools
import json
import random
import struct
import sys
from pathlib import Path


def pack(code: str, values: list[int]) -> bytes:
    return struct.pack(f"<{len(values)}{code}", *values)


def index(lengths: list[int]) -> bytes:
    count = len(lengths)
    starts = [0, *itertools.accumulate(2 * length for length in lengths)][:-1]
    header = struct.pack("<9sQBQQ", b"MMIDIDX", 1, 8, count, count + 1)
    return header + pack("i", lengths) + pack("q", starts) + pack("q", list(range(count + 1)))


def draw(count: int, seed: str) -> list[int]:
    return random.Random(seed).choices(range(128), k=count)


def write_chats(prefix: str, shapes: list[str]) -> None:
    tokens: list[int] = []
    lengths = []
    mask = 0
    for number, shape in enumerate(shapes):
        length, first = map(int, shape.split(":"))
        own = draw(length, shape)
        Path(f"{prefix}-{number}.raw").write_bytes(pack("H", own))
        mask |= ((1 << length) - (1 << first)) << len(tokens)
        tokens += own
        lengths.append(length)
    record = {
        "tokenizer": "none",
        "vocabulary": {"ranges": [], "digest": "0"},
        "special": {},
        "largest": max(tokens),
        "conversations": True,
    }
    Path(f"{prefix}.bin").write_bytes(pack("H", tokens))
    Path(f"{prefix}.idx").write_bytes(index(lengths) + b"PENTADTK" + json.dumps(record).encode())
    Path(f"{prefix}.mask").write_bytes(mask.to_bytes((len(tokens) + 7) // 8, "little"))


def numpy_header(kind: str, shape: tuple[int, ...]) -> bytes:
    text = f"{{'descr': '{kind}', 'fortran_order': False, 'shape': {shape}, }}".ljust(117) + "\n"
    return b"\x93NUMPY\x01\x00" + pack("H", [len(text)]) + text.encode()


def write_formats(directory: Path) -> None:
    tokens = draw(4000, "formats")
    narrow, wide = pack("H", tokens), pack("I", tokens)
    files = {
        "whole.bin": narrow,
        "whole.idx": index([1000, 3000]),
        "narrow.bin": narrow,
        "olmo/part-0.npy": wide,
        "flat.npy": numpy_header("<u2", (4000,)) + narrow,
        "rows.npy": numpy_header("<i8", (4, 1000)) + pack("q", tokens),
        "floats.npy": numpy_header("<f4", (4000,)) + wide,
        "described/0.ds": narrow,
        "described/0.ds.metadata": b"gpt2|2\n4000\n4.00 kT",
        "indexed/0.ds": wide,
        "indexed/0.ds.index": pack("Q", [1000, 4000]),
        "pile/document-00000-of-00001.bin": narrow[:5000],
        "pile/document-00001-of-00001.bin": narrow[5000:],
        "pile/document.idx": index([1000, 3000]),
    }
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


if sys.argv[1] == "chats":
    write_chats(sys.argv[2], sys.argv[3:])
else:
    write_formats(Path(sys.argv[2]))
