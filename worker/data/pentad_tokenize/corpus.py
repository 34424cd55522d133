"""Reads files as they are published: text, JSON and Parquet, compressed or not."""

import codecs
import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, count
from typing import Any, Literal, NamedTuple

from .conversation import KEYS
from .errors import BadInputError, BadRecordError, check_text, need

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
JSON_OBJECT = re.compile(r'[\s\ufeff]*\{[ \t]*"')
JSON_SPACE = re.compile(r"[ \t\n]*")
# As pt_text_format() in tokens.c. A bare .json beside other text is that text's metadata.
SURELY_TEXT = re.compile(
    r"\.(parquet|(txt|jsonl|ndjson)(\.(gz|zst|xz|bz2))?|json\.(gz|zst|xz|bz2))$"
)
GZIP_MAGIC = b"\x1f\x8b"
ZSTD_MAGICS = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")  # pzstd starts with a skippable frame
PARQUET_MAGIC = b"PAR1"
OTHER_MAGICS = {
    b"\xfd7zX": "xz",
    b"BZh9": "bzip2",
    b"\x04\x22\x4d\x18": "lz4",
    b"PK\x03\x04": "zip",
}
LFS_POINTER = b"version https://git-lfs"
# Characters. Encoding takes about a hundred times the text's size in memory.
PIECE = 1 << 16
LONGEST_PIECE = 1 << 21
LONGEST_LINE = 1 << 27
BUFFER_BYTES = 1 << 20
PARQUET_ROWS = 128


class Item(NamedTuple):
    """A piece of a text file, a line of JSON that is yet to be parsed, or a parsed record."""

    kind: Literal["text", "line", "record"]
    value: Any
    place: str  # for messages
    size: int  # in characters, roughly
    first: bool = True  # of its document
    last: bool = True


def list_directory(directory: str) -> list[str]:
    """In pentad-train's order, with part2 before part10."""
    names = [name for name in os.listdir(directory) if not name.startswith(".")]
    found = [name for name in names if SURELY_TEXT.search(name.lower())]
    found = found or [name for name in names if name.lower().endswith(".json")]
    if not found:
        raise BadInputError(
            f"{directory} has no .txt, .jsonl or .parquet file directly in it; "
            "name the directory that has them"
        )
    found.sort(key=lambda name: (re.sub("[0-9]+", lambda n: n[0].zfill(255), name), name))
    return [os.path.join(directory, name) for name in found]


class CountedFile(io.FileIO):
    """Moves the progress bar by the bytes on disk, whose total is known even if compressed."""

    bar: Any

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer) or 0
        self.bar.update(count)
        return count


class ZstdFile(io.RawIOBase):
    """zstandard's own reader takes a file that was cut short for a whole one."""

    def __init__(self, file: Any) -> None:
        self.file, self.library = file, need("zstandard", "zstandard")
        # The Pile and others were written with --long.
        self.context = self.library.ZstdDecompressor(max_window_size=1 << 31)
        self.frame = self.context.decompressobj()
        self.ready = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self.ready:
            # Little at a time, since it can expand 30,000 times.
            data = (self.frame.eof and self.frame.unused_data) or self.file.read(4096)
            if not data and self.frame.eof:
                return 0
            if not data:
                raise EOFError("it ends within a frame")
            if self.frame.eof:
                self.frame = self.context.decompressobj()
            try:
                self.ready = memoryview(self.frame.decompress(data))
            except self.library.ZstdError as error:
                raise EOFError(error) from error
        size = min(len(buffer), len(self.ready))
        buffer[:size], self.ready = self.ready[:size], self.ready[size:]
        return size


def open_text(file: Any, name: str) -> io.TextIOWrapper:
    """Every kind of line end becomes \\n."""
    data: Any = file
    if file.peek(4).startswith(GZIP_MAGIC):
        data = gzip.GzipFile(fileobj=file)
    elif file.peek(4).startswith(ZSTD_MAGICS):
        data = io.BufferedReader(ZstdFile(file), BUFFER_BYTES)
    if data.peek(4).startswith(LFS_POINTER):
        raise BadInputError(f"{name} is a Git LFS pointer; run `git lfs pull` there")
    start = data.peek(4)[:4]
    if start == PARQUET_MAGIC:
        raise BadInputError(f"{name} is Parquet in a stream; give it as a file of its own")
    if start in OTHER_MAGICS:
        raise BadInputError(
            f"{name} is a {OTHER_MAGICS[start]} file; pipe in its text or JSON Lines, as -"
        )
    wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Bytes that are no UTF-8 get through, so that check_text() can name their line.
    return io.TextIOWrapper(data, "utf-16" if wide else "utf-8-sig", "surrogateescape")


def read_lines(start: str, text: io.TextIOWrapper, name: str) -> Iterator[tuple[str, str]]:
    """Yields each line with its place. `start` has been read from the text already."""
    head = io.StringIO(start + text.readline(LONGEST_LINE - len(start.rpartition("\n")[2])))
    for number, line in enumerate(chain(head, iter(lambda: text.readline(LONGEST_LINE), "")), 1):
        if len(line) == LONGEST_LINE and not line.endswith("\n"):
            raise BadInputError(
                f"{name}, line {number} reaches the limit of {LONGEST_LINE} "
                "characters; split it into several documents"
            )
        yield line, f"{name}, line {number}"


def text_pieces(lines: Iterable[tuple[str, str]]) -> Iterator[Item]:
    """One document, cut after a lone line break, where tokenizers split anyway."""
    held: list[str] = []
    size, first = 0, True
    for line, place in lines:
        if "\0" in line:
            raise BadInputError(
                f"{place}: this is binary, or UTF-16 with no byte-order mark; "
                "give the text in UTF-8"
            )
        clean = size >= PIECE and not line[0].isspace() and held[-1][-2:-1].strip()
        if clean or size >= LONGEST_PIECE:
            yield Item("text", "".join(held), place, size, first, last=False)
            held, size, first = [], 0, False
        try:
            held.append(check_text(line))
        except BadRecordError as error:
            raise BadInputError(f"{place}: {error}") from error
        size += len(line)
    if held:
        yield Item("text", "".join(held), place, size, first)


class JsonArray:
    """One array of records, as ShareGPT is published, which need not fit into memory."""

    def __init__(self, start: str, text: io.TextIOWrapper, name: str) -> None:
        self.held, self.text, self.name = start, text, name
        self.at, self.line = 0, 1

    def read_more(self) -> bool:
        rest = self.held[self.at :]
        more = self.text.read(max(len(rest), PIECE)) if len(rest) < LONGEST_LINE else ""
        self.held, self.at = rest + more, 0
        return bool(more)

    def move(self, to: int) -> None:
        self.line += self.held.count("\n", self.at, to)
        self.at = to

    def take(self, wanted: str) -> bool:
        """Passes white space, and then this character if it is next. "" is the file's end."""
        while True:
            self.move(space.end() if (space := JSON_SPACE.match(self.held, self.at)) else self.at)
            if self.at < len(self.held) or not self.read_more():
                break
        found = self.held[self.at : self.at + 1] == wanted
        self.at += found
        return found

    def refusal(self, cause: object, line: int) -> BadInputError:
        return BadInputError(
            f"{self.name}, line {line}: not JSON ({cause}); "
            "give one array of objects, or one object on each line"
        )

    def value(self) -> tuple[Any, int]:
        while True:
            try:
                value, end = json.JSONDecoder().raw_decode(self.held, self.at)
            except json.JSONDecodeError as error:
                line = self.line + self.held.count("\n", self.at, error.pos)
                if not self.read_more():
                    raise self.refusal(error.msg, line) from error
            except (ValueError, RecursionError) as error:
                raise self.refusal(error, self.line) from error
            else:
                size = end - self.at
                self.move(end)
                return value, size

    def __iter__(self) -> Iterator[Item]:
        self.take("[")
        for number in count(1):
            if self.take("]"):
                break
            if number > 1 and not self.take(","):
                raise self.refusal("Expecting ',' or ']'", self.line)
            self.take(" ")
            place = f"{self.name}, line {self.line}, record {number}"
            value, size = self.value()
            yield Item("record", value, place, size)
        if not self.take(""):
            raise self.refusal("more follows the array", self.line)


def without_nulls(value: Any) -> Any:
    """Parquet gives each object the keys of all the others, as nulls."""
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return [without_nulls(each) for each in value] if isinstance(value, list) else value


def parquet_rows(name: str, field: str | None, bar: Any) -> Iterator[Item]:
    arrow, parquet = need("pyarrow", "pyarrow"), need("pyarrow.parquet", "pyarrow")
    size, done = os.path.getsize(name), 0
    try:
        # Opened here, or pyarrow would take a name such as s3://x for an address.
        with open(name, "rb") as raw:
            file = parquet.ParquetFile(raw, buffer_size=BUFFER_BYTES, pre_buffer=False)
            names, rows = file.schema_arrow.names, file.metadata.num_rows
            # Where there is nothing to read, the refusal lists the other columns.
            known = {field} if field else {"text", "messages", "conversations", "completion"}
            columns = [n for n in names if n in known or n in KEYS] if known & {*names} else names
            for group in range(file.num_row_groups):
                for batch in file.iter_batches(PARQUET_ROWS, [group], columns, use_threads=False):
                    before, each = done, batch.nbytes // max(len(batch), 1)
                    for done, row in enumerate(batch.to_pylist(), before + 1):
                        yield Item("record", without_nulls(row), f"{name}, row {done}", each)
                    bar.update(size * done // rows - size * before // rows)
    except (arrow.ArrowException, OSError) as error:
        raise BadInputError(f"{name} is damaged: {error}; copy it again") from error


def text_items(text: io.TextIOWrapper, name: str, form: str | None) -> Iterator[Item]:
    """JSON is known by its name or, under any other, by its first two lines."""
    if not form and re.sub(r"\.(gz|zst)$", "", name.lower()).endswith(JSON_SUFFIXES):
        form = "jsonl"
    start = text.read(PIECE)
    if form == "jsonl" and start.lstrip().startswith("["):
        return iter(JsonArray(start, text, name))
    lines, head = read_lines(start, text, name), []
    starts: list[bool] = []
    for line in lines:
        head.append(line)
        starts += [bool(JSON_OBJECT.match(line[0]))] if line[0].strip() else []
        if len(starts) == 2 or len(head) == PIECE:
            break
    lines = chain(head, lines)
    if form == "jsonl" or (not form and starts and all(starts)):
        return (Item("line", line, place, len(line)) for line, place in lines if not line.isspace())
    return text_pieces(lines)


def read_items(path: str, form: str | None, field: str | None, bar: Any) -> Iterator[Item]:
    """`form` and `field` are --format and --field."""
    raw = CountedFile(0 if path == "-" else path, closefd=path != "-")
    raw.bar = bar
    name = "standard input" if path == "-" else path
    with io.BufferedReader(raw, BUFFER_BYTES) as file:
        start = os.pread(raw.fileno(), PIECE, 0) if path != "-" and os.path.isfile(path) else b""
        named = path.lower().endswith(".parquet") and not start.startswith(LFS_POINTER)
        if start.startswith(PARQUET_MAGIC) or (named and not form):
            if form:
                raise BadInputError(f"{name} is Parquet; leave out --format")
            yield from parquet_rows(path, field, bar)
            return
        try:
            with open_text(file, name) as text:
                yield from text_items(text, name, form)
        except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError) as error:
            raise BadInputError(f"{name} is damaged: {error}; copy it again") from error
