#!/usr/bin/env python3
"""Turns text or JSON Lines into Megatron token files, for pentad-train --data."""

from __future__ import annotations

import argparse
import codecs
import gzip
import io
import json
import os
import re
import signal
import struct
import sys
import zlib
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import IO, Any, NoReturn

try:
    from tokenizers import Tokenizer
    from tqdm import tqdm
except ImportError as missing:
    if not {"-h", "--help", "--version", "--complete"} & set(sys.argv):
        print(f"pentad-tokenize: {missing}; run `pip install tokenizers tqdm`", file=sys.stderr)
        sys.exit(2)

# What ends a document in the well-known models. Gemma has both of the last two, and uses the first.
END_TOKENS = ("<|endoftext|>", "<|end_of_text|>", "[EOS]", "<eos>", "</s>")
END_OF_TURN = re.compile(r"im_end|turn|\beo[tm]|<\|(end|call)\|>", re.IGNORECASE)
# All that decides the tokens. token_cache.c hashes the same files.
MODEL_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "config.json",
    "generation_config.json",
)
RECORD_MAGIC = b"PENTADTK"
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
JSON_OBJECT = re.compile(r'[\s\ufeff]*\{[ \t]*"')
NOT_PLAIN = re.compile(
    "[\0-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
GZIP_MAGIC = b"\x1f\x8b"
OTHER_MAGICS = {
    b"PAR1": "Parquet",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\xfd7zX": "xz",
    b"BZh9": "bzip2",
    b"\x04\x22\x4d\x18": "lz4",
    b"PK\x03\x04": "zip",
}
LFS_POINTER = b"version https://git-lfs"
# Characters. Encoding takes about a hundred times the text's size in memory.
PIECE = 1 << 16
BATCH = 1 << 21
LONGEST_LINE = 1 << 27

Piece = tuple[str, bool]  # some text, and whether its document ends there


class BadInputError(Exception):
    """The cause and a fix."""


def plain(message: object) -> str:
    """Names come from files and directories of others, and must not drive the terminal."""
    return NOT_PLAIN.sub("?", str(message))


def load_tokenizer(name: str) -> tuple[Tokenizer, Path]:
    """Also returns its file. That of a Hub model has the model's configs beside it too."""
    path = Path(name)
    try:
        if not path.exists() and not name.endswith(".json"):
            from huggingface_hub import snapshot_download

            path = Path(snapshot_download(name, allow_patterns=list(MODEL_FILES)))
        path = path / "tokenizer.json" if path.is_dir() else path
        tokenizer = Tokenizer.from_buffer(path.read_bytes().removeprefix(codecs.BOM_UTF8))
    except Exception as error:  # the libraries raise nothing narrower
        cause = str(error).strip().partition("\n")[0]
        raise BadInputError(
            f"cannot load the tokenizer {path}: {cause}; "
            "give a tokenizer.json, its directory, or a model's name on the Hub"
        ) from error
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer, path


def read_config(path: Path) -> dict[str, Any]:
    try:
        return {**json.loads(path.read_bytes())} if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise BadInputError(f"{path} is not a JSON object; fetch the model's own again") from error


def declared(tokenizer: Tokenizer, directory: Path, role: str) -> list[str]:
    """What the model's configs call its `bos_token` or `eos_token`, config.json first."""
    added = {n: token.content for n, token in tokenizer.get_added_tokens_decoder().items()}
    tokens: list[Any] = []
    for name in ("config.json", "generation_config.json"):
        ids = read_config(directory / name).get(f"{role}_id")
        # An id of an ordinary token is a default that transformers has filled in.
        tokens += [
            added.get(n) for n in (ids if isinstance(ids, list) else [ids]) if type(n) is int
        ]
    for name in ("tokenizer_config.json", "special_tokens_map.json"):
        token = read_config(directory / name).get(role)
        tokens.append(token.get("content") if isinstance(token, dict) else token)
    return [token for token in tokens if isinstance(token, str)]


def likely_ends(tokenizer: Tokenizer, directory: Path) -> list[str]:
    """The best first. An instruct model often declares its end of turn, and nothing else."""
    tokens = declared(tokenizer, directory, "eos_token")
    template = str(read_config(directory / "tokenizer_config.json").get("chat_template", ""))
    if (file := directory / "chat_template.jinja").exists():
        template = file.read_text("utf-8", "replace")
    return [
        *(token for token in tokens if token in END_TOKENS),
        *(token for token in tokens if not END_OF_TURN.search(token) and token not in template),
        *END_TOKENS,
        *tokens,
    ]


def find_end(tokenizer: Tokenizer, directory: Path, wanted: str | None) -> int:
    for token in [wanted] if wanted else likely_ends(tokenizer, directory):
        if (number := tokenizer.token_to_id(token)) is not None:
            return int(number)
    added = ", ".join(t.content for t in islice(tokenizer.get_added_tokens_decoder().values(), 8))
    raise BadInputError(
        f"the tokenizer has no token {wanted or 'that usually ends a document'}; "
        f"name one with --eod (its special tokens: {added or 'none'})"
    )


def find_start(tokenizer: Tokenizer, directory: Path, end: int) -> list[int]:
    """What the post-processor puts before a text, or else the BOS that the config asks for."""
    probe = tokenizer.encode(tokenizer.id_to_token(end))
    if 0 in probe.sequence_ids and (start := probe.ids[: probe.sequence_ids.index(0)]):
        return list(start)
    config = directory / "tokenizer_config.json"
    if not read_config(config).get("add_bos_token"):
        return []
    for token in reversed(declared(tokenizer, directory, "bos_token")):
        if (number := tokenizer.token_to_id(token)) is not None:
            return [number]
    raise BadInputError(f"{config} asks for a BOS that is no token; fetch the model's own again")


class Encoder:
    """Turns pieces of documents into the stream that the model saw in pre-training."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.tokenizer, self.file = load_tokenizer(options.tokenizer)
        self.name = os.path.abspath(n) if os.path.exists(n := options.tokenizer) else n
        self.end = find_end(self.tokenizer, self.file.parent, options.eod)
        self.start = find_start(self.tokenizer, self.file.parent, self.end)
        self.tokenizer.encode_special_tokens = options.split_special_tokens
        self.added = self.tokenizer.get_added_tokens_decoder()
        self.used = {self.end, *self.start}  # and each added token that occurs
        self.spelled: Counter[str] = Counter()
        self.largest = 0
        self.continues = False  # the next piece is not its document's first

    def note(self, text: str, ids: list[int]) -> None:
        self.largest = max(self.largest, max(ids, default=0))
        for number in self.added.keys() & ids:
            self.used.add(number)
            token = self.added[number]
            if token.special and not self.tokenizer.encode_special_tokens:
                self.spelled[token.content] += text.count(token.content)

    def ids_of(self, texts: list[str]) -> list[list[int]]:
        return [each.ids for each in self.tokenizer.encode_batch(texts, add_special_tokens=False)]

    def encode(self, batch: list[Piece]) -> Iterator[list[int]]:
        # A later piece is encoded after its line break, or some tokenizers would add a space.
        later = [self.continues, *(not last for _, last in batch)]
        leads = ["\n" * (later[i] and not text[0].isspace()) for i, (text, _) in enumerate(batch)]
        encoded = self.ids_of([leads[i] + text for i, (text, _) in enumerate(batch)])
        lead = self.ids_of(["\n"])[0] if any(leads) else []
        for i, ids in enumerate(encoded):
            text, last = batch[i]
            if leads[i] and ids[: len(lead)] == lead:
                del ids[: len(lead)]
            self.note(text, ids)
            # A text that spells out its own start or end does not get a second.
            start = [] if later[i] or ids[: len(self.start)] == self.start else self.start
            yield start + ids + [self.end] * (last and ids[-1:] != [self.end])
        self.continues = later[-1]

    def record(self) -> dict[str, Any]:
        """What the ids mean, as vocabulary.c reads it and as docs/formats.md describes it."""
        # That reader cannot hold a null character in a key.
        file = json.loads(self.file.read_bytes().replace(b"\\u0000", b"\\ufffd"))
        vocab = file["model"]["vocab"]
        if isinstance(vocab, dict):
            names = {number: token for token, number in vocab.items()}
        else:
            names = {number: token for number, (token, _) in enumerate(vocab)}
        added = {token["id"]: token["content"] for token in file.get("added_tokens", [])}
        ordinary = sorted(names.keys() - added.keys())
        names.update(added)
        ranges: list[list[int]] = []
        digest = 0xCBF29CE484222325  # FNV-1a, which both sides have without a library
        for number in ordinary:
            if not ranges or ranges[-1][1] != number:
                ranges.append([number, number])
            ranges[-1][1] += 1
            for byte in names[number].encode() + b"\0":
                digest = (digest ^ byte) * 0x100000001B3 & 0xFFFFFFFFFFFFFFFF
        return {
            "tokenizer": plain(self.name),
            "vocabulary": {"ranges": ranges, "digest": f"{digest:016x}"},
            "special": {names[number]: number for number in sorted(self.used & names.keys())},
            "largest": max(self.largest, *self.used),
        }

    def describe(self) -> str:
        def named(number: int) -> str:
            return f"{self.tokenizer.id_to_token(number)} ({number})"

        start = f"begun by {' '.join(map(named, self.start))} and " if self.start else ""
        text = f"each {start}ended by {named(self.end)}"
        if spelled := +self.spelled:
            some = ", ".join(f"{token} {count:,}" for token, count in spelled.most_common(3))
            text += (
                f"; special tokens that the text spells out: {sum(spelled.values()):,} ({some}), "
                "which pentad-tokenize --split-special-tokens would keep as text"
            )
        return text


class CountedFile(io.FileIO):
    """Moves the progress bar by the bytes on disk, whose total is known even if compressed."""

    bar: Any

    def readinto(self, buffer: Any) -> int:
        count = super().readinto(buffer) or 0
        self.bar.update(count)
        return count


def read_lines(name: str, bar: Any) -> Iterator[tuple[str, str]]:
    """Yields each line, with its place for messages. Every kind of line end becomes \\n."""
    raw = CountedFile(0 if name == "-" else name, closefd=name != "-")
    raw.bar = bar
    name = "standard input" if name == "-" else name
    with io.BufferedReader(raw, 1 << 20) as file:
        try:
            data: Any = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == GZIP_MAGIC else file
            if data.peek(4).startswith(LFS_POINTER):
                raise BadInputError(f"{name} is a Git LFS pointer; run `git lfs pull` there")
            start = data.peek(4)[:4]
            if start in OTHER_MAGICS:
                raise BadInputError(
                    f"{name} is a {OTHER_MAGICS[start]} file; pipe in its text or JSON Lines, as -"
                )
            wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            encoding = "utf-16" if wide else "utf-8-sig"
            # Bytes that are no UTF-8 get through, so that check_text() can name their line.
            with io.TextIOWrapper(data, encoding, "surrogateescape") as text:
                for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE), ""), 1):
                    if len(line) == LONGEST_LINE and not line.endswith("\n"):
                        raise BadInputError(
                            f"{name}, line {number} reaches the limit of {LONGEST_LINE} "
                            "characters; split it into several documents"
                        )
                    yield line, f"{name}, line {number}"
        except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError) as error:
            raise BadInputError(f"{name} is damaged: {error}; copy it again") from error


def check_text(text: str, place: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise BadInputError(
            f"{place}: character {error.start + 1} of the text is not UTF-8; "
            "convert it from its own encoding with iconv"
        ) from error
    return text


def text_pieces(lines: Iterable[tuple[str, str]]) -> Iterator[Piece]:
    """One document, cut after a lone line break, where tokenizers split anyway."""
    held: list[str] = []
    size = 0
    for line, place in lines:
        if "\0" in line:
            raise BadInputError(
                f"{place}: this is binary, or UTF-16 with no byte-order mark; "
                "give the text in UTF-8"
            )
        clean = size >= PIECE and not line[0].isspace() and held[-1][-2:-1].strip()
        if clean or size >= BATCH:
            yield "".join(held), False
            held, size = [], 0
        held.append(check_text(line, place))
        size += len(line)
    if held:
        yield "".join(held), True


def field_of(line: str, place: str, field: str) -> str:
    try:
        record = json.loads(line.lstrip("\ufeff"))  # files that were joined keep their marks
    except (ValueError, RecursionError) as error:
        cause = (
            f"{error.msg} column {error.colno}"
            if isinstance(error, json.JSONDecodeError)
            else error
        )
        raise BadInputError(
            f"{place}: not JSON ({cause}); put one whole object on each line"
        ) from error
    if not isinstance(record, dict):
        raise BadInputError(f"{place}: not an object; `jq -c '.[]'` turns an array into lines")
    text = record.get(field)
    if not isinstance(text, str):
        others = ", ".join(ascii(key) for key, value in record.items() if isinstance(value, str))
        raise BadInputError(
            f"{place}: no string under {field!r}; "
            f"name the key with --field (strings here: {others[:200] or 'none'})"
        )
    return check_text(text, place)


class Reader:
    """The documents of all the files, as pieces."""

    def __init__(self, options: argparse.Namespace, bar: Any) -> None:
        self.options, self.bar = options, bar
        self.skipped = 0
        self.any_json = False

    def pieces(self, name: str) -> Iterator[Piece]:
        """JSON Lines are known by their name or, under any other, by their first two lines."""
        lines, head = read_lines(name, self.bar), []
        starts: list[bool] = []
        for line in lines:
            head.append(line)
            starts += [bool(JSON_OBJECT.match(line[0]))] if line[0].strip() else []
            if len(starts) == 2 or len(head) == PIECE:
                break
        named = name.lower().removesuffix(".gz").endswith(JSON_SUFFIXES)
        guess = "jsonl" if named or (starts and all(starts)) else "text"
        is_json = (self.options.format or guess) == "jsonl"
        self.any_json |= is_json
        return (self.json_pieces if is_json else text_pieces)(chain(head, lines))

    def json_pieces(self, lines: Iterable[tuple[str, str]]) -> Iterator[Piece]:
        for line, place in lines:
            try:
                if line.strip() and (text := field_of(line, place, self.options.field or "text")):
                    yield text, True
            except BadInputError as error:
                if not self.options.skip_bad:
                    raise BadInputError(f"{error}, or give --skip-bad") from error
                self.skipped += 1
                if self.skipped == 1:
                    self.bar.write(f"pentad-tokenize: skipping {plain(error)}", file=sys.stderr)

    def batches(self) -> Iterator[list[Piece]]:
        batch: list[Piece] = []
        size = 0
        for name in self.options.files:
            for piece in self.pieces(name):
                batch.append(piece)
                size += len(piece[0])
                if size >= BATCH:
                    yield batch
                    batch, size = [], 0
        if (self.options.field or self.options.skip_bad) and not self.any_json:
            raise BadInputError("--field and --skip-bad are for JSON Lines, and the input is text")
        yield batch


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """The file appears whole or not at all. Until then it is hidden, also from --data DIR."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_index(file: IO[bytes], lengths: array[int], bounds: array[int], width: int) -> None:
    """Megatron's .idx, in which each piece is a sequence."""
    code = {2: 8, 4: 4}[width]  # uint16 and int32
    file.write(struct.pack("<9sQBQQ", b"MMIDIDX\0\0", 1, code, len(lengths), len(bounds)))
    file.write(lengths)
    starts = accumulate((length * width for length in lengths), initial=0)
    file.write(array("q", islice(starts, len(lengths))))
    file.write(bounds)


def write_tokens(reader: Reader, encoder: Encoder, prefix: str) -> tuple[int, int]:
    """Returns the numbers of documents and of tokens."""
    typecode = "H" if max(encoder.tokenizer.get_vocab().values()) < 1 << 16 else "i"
    lengths, bounds, total = array("i"), array("q", [0]), 0
    # The index appears first: alone, it is refused as what it is, half a data set.
    with ExitStack() as files:
        data = files.enter_context(replacing(Path(f"{prefix}.bin")))
        index = files.enter_context(replacing(Path(f"{prefix}.idx")))
        for batch in reader.batches():
            for i, ids in enumerate(encoder.encode(batch)):
                tokens, last = array(typecode, ids), batch[i][1]
                data.write(tokens)
                lengths.append(len(tokens))
                total += len(tokens)
                if last:
                    bounds.append(len(lengths))
            reader.bar.set_postfix_str(f"{total:,} tokens", refresh=False)
        if not total:
            raise BadInputError("the input holds no text; check the files, and --field")
        write_index(index, lengths, bounds, array(typecode).itemsize)
        # Megatron reads no further than the arrays, and here it cannot be parted from the tokens.
        index.write(RECORD_MAGIC + json.dumps(encoder.record()).encode())
        data.flush()
        os.fsync(data.fileno())  # a full disk must show before either name is taken
    return len(bounds) - 1, total


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(plain(message))

    def complete(self) -> NoReturn:
        """For bash: each long option, with its value's name and choices."""
        for action in self._actions:
            value = [] if action.nargs == 0 else [action.metavar or action.dest.upper()]
            if action.option_strings:
                print(action.option_strings[-1], *value, *(action.choices or ()))
        self.exit()


def parse_options() -> argparse.Namespace:
    parser = Parser(prog="pentad-tokenize", description=__doc__)
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="text or JSON Lines, maybe gzipped; - for stdin")
    add("-t", "--tokenizer", required=True, help="a tokenizer.json, its directory, or a Hub model")
    add("-o", "--output", required=True, metavar="PREFIX", help="writes PREFIX.bin and PREFIX.idx")
    add("--list", metavar="FILE", help="names more files, each ended by a null byte")
    add("--format", choices=("text", "jsonl"), help="default: by each file's name and start")
    add("--field", metavar="KEY", help="where JSON Lines hold the text (text)")
    add("--eod", metavar="TOKEN", help="ends each document (as in pre-training)")
    add("--split-special-tokens", action="store_true", help="keep spelled-out ones as text")
    add("--skip-bad", action="store_true", help="count bad lines of JSON, and go on")
    add("--force", action="store_true", help="replace the output if it exists")
    add("--version", action="version", version="%(prog)s @VERSION@")
    if sys.argv[1:] == ["--complete"]:
        parser.complete()
    options = parser.parse_intermixed_args()
    if not options.files and not options.list:
        parser.error("name the files to tokenize")
    return options


def check_paths(options: argparse.Namespace, prefix: str) -> int | None:
    """Refuses now what would otherwise fail hours in. Returns the input's size, if known."""
    if not os.path.basename(prefix) or not Path(prefix).parent.is_dir():
        raise BadInputError(f"cannot write {prefix}.bin; give a name in a directory that exists")
    for path in (f"{prefix}.bin", f"{prefix}.idx"):
        if os.path.exists(path) and not options.force:
            raise BadInputError(
                f"{path} exists already; choose another --output, or give --force to overwrite it"
            )
    for name in options.files:
        if name == "-" or (name.startswith("/dev/") and not os.path.isfile(name)):
            if not options.format:
                raise BadInputError(f"{name} has no suffix to go by; give --format text or jsonl")
        elif os.path.isdir(name) or not os.access(name, os.R_OK):
            raise BadInputError(f"cannot read {name} as a file; check the path and permissions")
    regular = all(map(os.path.isfile, options.files))
    return sum(map(os.path.getsize, options.files)) if regular else None


def run(options: argparse.Namespace) -> None:
    prefix = options.output.removesuffix(".bin").removesuffix(".idx")
    if options.list:
        if not os.access(options.list, os.R_OK):
            raise BadInputError(f"cannot read {options.list}; check the path and permissions")
        options.files += filter(None, os.fsdecode(Path(options.list).read_bytes()).split("\0"))
    size = check_paths(options, prefix)
    encoder = Encoder(options)
    # In a batch job's log, a line a minute is enough.
    pace = {} if sys.stderr.isatty() else {"mininterval": 60, "maxinterval": 120, "delay": 60}
    with tqdm(total=size, unit="B", unit_scale=True, **pace) as bar:
        reader = Reader(options, bar)
        documents, tokens = write_tokens(reader, encoder, prefix)
    skipped = f"; bad lines skipped: {reader.skipped:,}" if reader.skipped else ""
    counts = f"{tokens:,} tokens in {documents:,} document{'s' * (documents != 1)}"
    print(plain(f"{prefix}.bin: {counts}, {encoder.describe()}{skipped}"))


def main() -> int:
    # As an exception, so that the drafts are removed when Slurm ends the job.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        run(parse_options())
    except (BadInputError, OSError, KeyboardInterrupt) as error:
        print(f"pentad-tokenize: {plain(error) or 'interrupted'}", file=sys.stderr)
        return 2 if isinstance(error, BadInputError) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
