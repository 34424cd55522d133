"""The model's tokenizer, and what its configs say of the special tokens."""

import codecs
import json
import re
from itertools import islice
from pathlib import Path
from typing import Any

from .errors import BadInputError, need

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


def load_tokenizer(name: str) -> tuple[Any, Path]:
    """Also returns its file. That of a Hub model has the model's configs beside it too."""
    library = need("tokenizers", "tokenizers tqdm")
    path = Path(name)
    try:
        if not path.exists() and not name.endswith(".json"):
            from huggingface_hub import snapshot_download

            path = Path(snapshot_download(name, allow_patterns=list(MODEL_FILES)))
        path = path / "tokenizer.json" if path.is_dir() else path
        tokenizer = library.Tokenizer.from_buffer(path.read_bytes().removeprefix(codecs.BOM_UTF8))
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


def declared(tokenizer: Any, directory: Path, role: str) -> list[str]:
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


def likely_ends(tokenizer: Any, directory: Path) -> list[str]:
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


def find_end(tokenizer: Any, directory: Path, wanted: str | None) -> int:
    for token in [wanted] if wanted else likely_ends(tokenizer, directory):
        if (number := tokenizer.token_to_id(token)) is not None:
            return int(number)
    added = ", ".join(t.content for t in islice(tokenizer.get_added_tokens_decoder().values(), 8))
    raise BadInputError(
        f"the tokenizer has no token {wanted or 'that usually ends a document'}; "
        f"name one with --eod (its special tokens: {added or 'none'})"
    )


def find_start(tokenizer: Any, directory: Path, end: int) -> list[int]:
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


def describe_ids(path: Path, used: set[int]) -> dict[str, Any]:
    """What a tokenizer.json's ids mean, as vocabulary.c reads it. `used` are added tokens."""
    # That reader cannot hold a null character in a key.
    file = json.loads(path.read_bytes().replace(b"\\u0000", b"\\ufffd"))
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
        "vocabulary": {"ranges": ranges, "digest": f"{digest:016x}"},
        "special": {names[number]: number for number in sorted(used & names.keys())},
    }
