"""Writes the .bin, the .idx and the .mask that docs/formats.md describes."""

import json
import os
import shutil
import struct
import tempfile
from array import array
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path
from typing import IO, Any

from .encoder import Encoded

RECORD_MAGIC = b"PENTADTK"
TYPE_CODES = {2: 8, 4: 4}  # Megatron's, for uint16 and int32


class Output:
    """The files appear whole or not at all. Until then they are hidden, also from --data DIR."""

    def __init__(self, prefix: str, files: ExitStack) -> None:
        self.prefix, self.files = Path(prefix), files
        # In the order in which they appear. Without the .bin, they are refused as half a data set.
        self.drafts = {suffix: self.open_draft(suffix) for suffix in (".mask", ".idx", ".bin")}
        # The index's arrays wait on disk, so that memory does not grow with the corpus.
        self.lengths, self.offsets, self.bounds = (self.open_scratch() for _ in range(3))
        self.bounds.write(array("q", [0]))
        self.sequences = self.documents = self.tokens = self.width = 0
        self.bits = ""  # that do not fill a byte yet

    def open_draft(self, suffix: str) -> IO[bytes]:
        path = self.prefix.with_name(f".{self.prefix.name}{suffix}.{os.getpid()}.part")
        self.files.callback(path.unlink, missing_ok=True)
        return self.files.enter_context(path.open("xb"))

    def open_scratch(self) -> IO[bytes]:
        return self.files.enter_context(tempfile.TemporaryFile(dir=self.prefix.parent))

    def write_bits(self, bits: str) -> None:
        self.bits += bits
        if whole := len(self.bits) // 8:
            ready, self.bits = self.bits[: 8 * whole], self.bits[8 * whole :]
            self.drafts[".mask"].write(int(ready[::-1], 2).to_bytes(whole, "little"))

    def add(self, batch: Encoded) -> None:
        self.width = batch.ids.itemsize
        self.drafts[".bin"].write(batch.ids)
        self.write_bits("".join(batch.masks))
        self.lengths.write(batch.lengths)
        starts = accumulate(batch.lengths, initial=self.tokens)
        self.offsets.write(array("q", [start * self.width for start in starts][:-1]))
        self.bounds.write(array("q", [self.sequences + end for end in batch.bounds]))
        self.sequences += len(batch.lengths)
        self.documents += len(batch.bounds)
        self.tokens += len(batch.ids)

    def commit(self, record: dict[str, Any]) -> None:
        self.write_bits("0" * (-len(self.bits) % 8))
        index, counts = self.drafts[".idx"], (self.sequences, self.documents + 1)
        index.write(struct.pack("<9sQBQQ", b"MMIDIDX\0\0", 1, TYPE_CODES[self.width], *counts))
        for part in (self.lengths, self.offsets, self.bounds):
            part.seek(0)
            shutil.copyfileobj(part, index)
        # Megatron reads no further than the arrays, and here it cannot be parted from the tokens.
        index.write(RECORD_MAGIC + json.dumps(record).encode())
        for draft in self.drafts.values():  # a full disk must show before any name is taken
            draft.flush()
            os.fsync(draft.fileno())
        # With --force, old tokens must never be found beside a new mask.
        Path(f"{self.prefix}.bin").unlink(missing_ok=True)
        for suffix, draft in self.drafts.items():
            path = Path(f"{self.prefix}{suffix}")
            if suffix != ".mask" or record.get("conversations"):
                os.replace(draft.name, path)
            else:
                path.unlink(missing_ok=True)
