"""Turns a batch of text or records into tokens."""

from __future__ import annotations

import argparse
import json
import os
from array import array
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from .chat import Chat
from .conversation import find_conversation
from .corpus import Item
from .errors import BadInputError, BadRecordError, check_text, plain
from .vocabulary import describe_ids, find_end, find_start, load_tokenizer


@dataclass
class Encoded:
    """A batch. Each conversation, and each piece of a text, is a sequence."""

    ids: array[int]
    lengths: array[int] = field(default_factory=lambda: array("i"))
    bounds: list[int] = field(default_factory=list)  # the count of sequences at each document's end
    masks: list[str] = field(default_factory=list)
    places: dict[str, str] = field(default_factory=dict)  # of the first text and conversation
    largest: int = 0
    used: set[int] = field(default_factory=set)  # the added tokens that occur
    spelled: Counter[str] = field(default_factory=Counter)
    skipped: int = 0
    first_skipped: str = ""

    def append(self, ids: list[int], last: bool) -> None:
        self.ids.fromlist(ids)
        self.lengths.append(len(ids))
        if last:
            self.bounds.append(len(self.lengths))


class Totals:
    def __init__(self) -> None:
        self.tokens = self.trained = self.documents = self.skipped = self.largest = 0
        self.places: dict[str, str] = {}
        self.used: set[int] = set()
        self.spelled: Counter[str] = Counter()

    def add(self, batch: Encoded) -> None:
        self.places = batch.places | self.places
        if len(self.places) > 1:
            raise BadInputError(
                f"{self.places['conversation']} is a conversation, but {self.places['text']} is "
                "plain text; keep them in separate files, and give each kind by itself"
            )
        self.tokens += len(batch.ids)
        self.trained += sum(mask.count("1") for mask in batch.masks)
        self.documents += len(batch.bounds)
        self.skipped += batch.skipped
        self.largest = max(self.largest, batch.largest)
        self.used |= batch.used
        self.spelled += batch.spelled


def record_of(item: Item) -> dict[str, Any]:
    try:
        # Files that were joined keep their byte-order marks.
        record = json.loads(item.value.lstrip("\ufeff")) if item.kind == "line" else item.value
    except json.JSONDecodeError as error:
        raise BadRecordError(
            f"not JSON ({error.msg} column {error.colno}); put one whole object on each line"
        ) from error
    except ValueError as error:
        raise BadRecordError(f"not JSON ({error}); correct it") from error
    if not isinstance(record, dict):
        raise BadRecordError('not an object; write {"text": ...} or {"messages": [...]}')
    return record


def text_of(record: dict[str, Any], key: str) -> str:
    if not isinstance(text := record.get(key), str):
        others = ", ".join(ascii(key) for key, value in record.items() if isinstance(value, str))
        raise BadRecordError(
            f"no string under {key!r}; name the key with --field (strings here: "
            f"{others[:200] or 'none'}), or give messages, or a prompt and a completion"
        )
    return check_text(text)


class Encoder:
    """Text becomes the stream that the model saw in pre-training, and conversations its chats."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.tokenizer, self.file = load_tokenizer(options.tokenizer)
        self.added = self.tokenizer.get_added_tokens_decoder()
        self.typecode = "H" if max(self.tokenizer.get_vocab().values()) < 1 << 16 else "i"

    @cached_property
    def frame(self) -> tuple[list[int], int]:
        """What begins and what ends a document of plain text."""
        end = find_end(self.tokenizer, self.file.parent, self.options.eod)
        return find_start(self.tokenizer, self.file.parent, end), end

    @cached_property
    def chat(self) -> Chat:
        if self.options.eod:
            raise BadInputError("a conversation ends as its chat template says; leave out --eod")
        return Chat(self.tokenizer, self.file.parent)

    def ids_of(self, texts: list[str]) -> list[list[int]]:
        encode = getattr(self.tokenizer, "encode_batch_fast", self.tokenizer.encode_batch)
        return [each.ids for each in encode(texts, add_special_tokens=False)]

    def add_texts(self, pieces: list[tuple[str, Item]], batch: Encoded) -> None:
        start, end = self.frame
        self.tokenizer.encode_special_tokens = self.options.split_special_tokens
        # A later piece is encoded after its line break, or some tokenizers would add a space.
        leads = ["\n" * (not item.first and not text[0].isspace()) for text, item in pieces]
        encoded = self.ids_of([leads[i] + text for i, (text, _) in enumerate(pieces)])
        lead = self.ids_of(["\n"])[0] if any(leads) else []
        for i, (text, item) in enumerate(pieces):
            ids = encoded[i]
            if leads[i] and ids[: len(lead)] == lead:
                del ids[: len(lead)]
            for number in () if self.options.split_special_tokens else self.added.keys() & ids:
                if (token := self.added[number]).special:
                    batch.spelled[token.content] += text.count(token.content)
            # A text that spells out its own start or end does not get a second.
            if item.last and ids[-1:] != [end]:
                ids.append(end)
            if item.first and ids[: len(start)] != start:
                ids[:0] = start
            batch.append(ids, item.last)

    def read(self, item: Item, batch: Encoded) -> str:
        """Adds a conversation to the batch, or returns a text."""
        if item.kind == "text":
            return str(item.value)
        try:
            record = record_of(item)
            if not (conversation := find_conversation(record, self.options.field)):
                return text_of(record, self.options.field or "text")
            ids, mask = self.chat.encode(conversation)
        except RecursionError as error:
            raise BadRecordError("it is nested too deeply; correct it") from error
        batch.append(ids, last=True)
        batch.masks.append(mask)
        batch.places.setdefault("conversation", item.place)
        return ""

    def encode(self, items: list[Item]) -> Encoded:
        batch, pieces = Encoded(array(self.typecode)), []
        for item in items:
            try:
                if text := self.read(item, batch):
                    pieces.append((text, item))
            except BadRecordError as error:
                if not self.options.skip_bad:
                    raise BadInputError(f"{item.place}: {error}, or give --skip-bad") from error
                batch.skipped += 1
                batch.first_skipped = batch.first_skipped or f"{item.place}: {error}"
            except BadInputError as error:
                raise BadInputError(f"{item.place}: {error}") from error
        if pieces:
            batch.places["text"] = pieces[0][1].place
            self.add_texts(pieces, batch)
        distinct = set(batch.ids)
        batch.largest, batch.used = max(distinct, default=0), self.added.keys() & distinct
        return batch

    def record(self, totals: Totals) -> dict[str, Any]:
        """What follows the arrays of the index."""
        name = os.path.abspath(n) if os.path.exists(n := self.options.tokenizer) else n
        used = totals.used if totals.trained else {*totals.used, *self.frame[0], self.frame[1]}
        return {
            "tokenizer": plain(name),
            **describe_ids(self.file, used),
            "largest": totals.largest,
            **({"conversations": True} if totals.trained else {}),
        }

    def describe(self, totals: Totals) -> str:
        def named(number: int) -> str:
            return f"{self.tokenizer.id_to_token(number)} ({number})"

        kind = "conversation" if totals.trained else "document"
        kind += "s" * (totals.documents != 1)
        text = f"{totals.tokens:,} tokens in {totals.documents:,} {kind}"
        if totals.trained:
            text += f", of which {totals.trained:,} are trained"
        else:
            start, end = self.frame
            begun = f"begun by {' '.join(map(named, start))} and " if start else ""
            text += f", each {begun}ended by {named(end)}"
        if totals.spelled:
            some = ", ".join(f"{token} {count:,}" for token, count in totals.spelled.most_common(3))
            text += (
                f"; special tokens that the text spells out: {totals.spelled.total():,} ({some}), "
                "which pentad-tokenize --split-special-tokens would keep as text"
            )
        return text + (f"; bad lines skipped: {totals.skipped:,}" if totals.skipped else "")
