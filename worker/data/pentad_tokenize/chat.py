"""Turns a conversation into the template's tokens, and finds those that the model has to write.

Stock templates mark nothing, and many write a turn differently once another follows it, so the
rendering of a conversation's start is no prefix of the whole. Instead, a second rendering has a tag
in each message that is not the assistant's. An answer begins after the tag before it and whatever
would follow that tag in a prompt for generation. It ends with the first token that stops the model.
"""

import re
import secrets
from itertools import pairwise
from pathlib import Path
from typing import Any

from .conversation import Conversation, Message
from .errors import BadRecordError, check_text, need
from .template import Template, tojson
from .vocabulary import declared

# No data has it. It is of letters and digits, which JSON and the filters of templates leave alone.
NONCE = f"q{secrets.token_hex(8)}"
TAG = re.compile(rf"{NONCE}t(\d+)x")
ESCAPE = re.compile(rf"{NONCE}e(\d+)x")
UNIT = re.compile(r"<[^<>\s]*>|\w+|.", re.DOTALL)

Span = tuple[int, int]


def tag(number: int) -> str:
    return f"{NONCE}t{number}x"


def any_of(words: Any) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)")


def follow(prompt: str, text: str, at: int) -> int:
    """Where the text from `at` leaves the prompt, which may end in a <think> that it lacks."""
    if text.startswith(prompt, at):
        return at + len(prompt)
    for unit in UNIT.findall(prompt):
        if not text.startswith(unit, at):
            break
        at += len(unit)
    return at


def with_tags(messages: list[Message], share: float) -> list[Message]:
    """Each tag is this far into its content, and within the white space that templates trim."""
    tagged = list(messages)
    for i, message in enumerate(messages[:-1]):
        opening = i == 0 and message["role"] != "user" and messages[1]["role"] != "assistant"
        if message["role"] != "assistant" and not opening:
            text = message["content"]
            at = len(text) - len(text.lstrip()) + int(share * len(text.strip()))
            tagged[i] = {**message, "content": text[:at] + tag(i) + text[at:]}
    return tagged


def without_tags(text: str) -> tuple[str, dict[int, int]]:
    """Also returns where each message's tag was."""
    parts, places, at = TAG.split(text), {}, 0
    for before, number in zip(parts[:-1:2], parts[1::2], strict=True):
        at += len(before)
        places[int(number)] = at
    return "".join(parts[::2]), places


class Chat:
    def __init__(self, tokenizer: Any, directory: Path) -> None:
        self.tokenizer, self.template = tokenizer, Template(directory)
        self.added = tokenizer.get_added_tokens_decoder()
        self.aliases: dict[int, int] = {}  # the marker's id, by that of its other name
        tokenizer.post_processor = None  # it may trim the offsets
        try:
            self.probe(set(declared(tokenizer, directory, "eos_token")))
        except BadRecordError as error:
            raise self.template.refusal(f"fails on a plain chat ({error.__cause__})") from error

    def probe(self, eos: set[str]) -> None:
        """Learns from made-up conversations how the template begins and ends an answer."""

        def after(number: int, messages: list[Message], prompt: bool = False) -> str:
            text = self.template.render(messages, {}, prompt)
            return TAG.split(text.partition(tag(number))[2])[0]

        def ending(text: str) -> str:
            """The first marker, or one right behind it at which generation stops."""
            run = re.search(f"(?:{self.marker.pattern})+", text)
            found = self.marker.findall(run[0]) if run else [""]
            return str(next((marker for marker in found if marker in eos), found[0]))

        roles = ("user", "assistant") * 2
        chat = [{"role": role, "content": tag(i)} for i, role in enumerate(roles)]
        # DeepSeek's markers of turns are not flagged as special. Data writes <think> on purpose.
        frame = self.template.render(chat, {}, False)
        self.markers = {
            token.content: number
            for number, token in self.added.items()
            if token.special
            or (token.content in frame and re.fullmatch(r"[<\[](?!.*think).+[>\]]", token.content))
        }
        self.marker = any_of(self.markers)
        earlier, last = ending(after(1, chat)), ending(after(3, chat))
        self.end = last or earlier  # of the last turn
        if not last and earlier not in eos:
            raise self.template.refusal(
                "ends no answer with a special token, so the model would never learn to stop"
            )
        stops = {self.end, *(eos & self.markers.keys())}
        self.quotes_arguments = False  # DeepSeek-V3's takes them only as a string of JSON
        for arguments in ({"x": tag(1)}, tojson({"x": tag(1)})):
            function = {"name": "f", "arguments": arguments}
            call = {"id": "123456789", "type": "function", "function": function}
            calling = {"role": "assistant", "content": "", "tool_calls": [call]}
            try:
                found = self.marker.findall(after(1, [chat[0], calling]))
            except BadRecordError:  # it need not know of tools
                continue
            self.quotes_arguments = isinstance(arguments, str)
            if last and not stops.intersection(found):
                stops.update(found[-1:])
            break
        self.stop, self.earlier_end = any_of(stops), earlier or self.end
        answer = after(0, chat)
        header = answer[: follow(after(0, chat[:1], prompt=True), answer, 0)]
        self.header = any_of({*stops, self.earlier_end}).split(header)[-1].lstrip()

    def escaped(self, value: Any) -> Any:
        """Hides the markers that the data spells, so that any in a rendering are the template's."""
        if isinstance(value, str):
            return self.marker.sub(lambda m: f"{NONCE}e{self.markers[m[0]]}x", check_text(value))
        if isinstance(value, dict):
            return {self.escaped(key): self.escaped(each) for key, each in value.items()}
        return [self.escaped(each) for each in value] if isinstance(value, list) else value

    def locate(
        self, messages: list[Message], variables: dict[str, Any], text: str
    ) -> tuple[list[Message], dict[int, int]]:
        """Puts the tags where they change nothing: a template may test how a message ends."""
        for share in (1, 0, 0.5):
            tagged = with_tags(messages, share)
            same, places = without_tags(self.template.render(tagged, variables, False))
            if same != text:
                continue
            for i, message in enumerate(messages):
                if tagged[i] is not message and i not in places:
                    raise BadRecordError(
                        f"the chat template leaves out message {i + 1}, of the role "
                        f"{message['role']}; remove it, or use a model that knows that role"
                    )
            return tagged, places
        raise BadRecordError(
            "cannot find the answers, since the chat template rewrites or drops other messages; "
            "remove any that are empty"
        )

    def find_end(self, text: str, start: int, limit: int, content: str) -> int | None:
        # The reasoning before the content may end in the same token.
        written = max(start, text.find(content.strip()[-64:], start, limit))
        if stop := self.stop.search(text, written, limit) or self.stop.search(text, start, limit):
            return stop.end()
        # gpt-oss has the same token between the channels of one turn.
        at = text.rfind(self.earlier_end, start, limit)
        return at + len(self.earlier_end) if at >= 0 else None

    def render(self, conversation: Conversation) -> tuple[str, list[Span]]:
        """The text, with the data's markers escaped, and its trained parts."""
        messages, variables = self.escaped([conversation.messages, conversation.variables])
        for message in messages:
            if message["role"] == "developer" and "developer" not in self.template.source:
                message["role"] = "system"
            for call in message.get("tool_calls", []) if self.quotes_arguments else []:
                call["function"]["arguments"] = tojson(call["function"]["arguments"])
        text = self.template.render(messages, variables, False)
        tagged, places = self.locate(messages, variables, text)
        text += self.end  # GLM ends a turn only by beginning the next
        spans: list[Span] = []
        prompts: dict[str, str] = {}  # by the role before, so that few turns need a rendering
        start = end = 0
        for i, message in enumerate(messages):
            if message["role"] != "assistant":
                continue
            at = places.get(i - 1, end)
            limit = min((place for place in places.values() if place > at), default=len(text))
            if i - 1 in places:
                role = messages[i - 1]["role"]
                if not prompts.get(role) or not text.startswith(prompts[role], at):
                    prompt = self.template.render(tagged[:i], variables, True)
                    prompts[role] = prompt.rpartition(tag(i - 1))[2]
                start = follow(prompts[role], text, at)
            elif self.header and (header := text.find(self.header, at, limit)) >= 0:
                start = header + len(self.header)
            elif i == 0:
                continue  # nothing prompts this greeting
            elif self.stop.search(text, at, min(limit, len(text) - len(self.end))):
                start = at
            # Otherwise the template has joined this answer to the one before.
            if not (found := self.find_end(text, start, limit, message["content"])):
                raise BadRecordError(
                    f"the chat template does not end message {i + 1} with a special token; "
                    "let the user and the assistant take turns"
                )
            end = found
            for call in message.get("tool_calls", []):
                if call["function"]["name"] not in text[start:end]:
                    raise BadRecordError(
                        f"the chat template leaves out a tool call of message {i + 1}; "
                        "write the call into the content, or use a model that knows of tools"
                    )
            if conversation.trained[i] and (start, end) not in spans[-1:]:
                spans.append((start, end))
        if not spans:
            raise BadRecordError("no token would be trained; put a user's turn before the answer")
        return text[: spans[-1][1]], spans

    def alias(self, marker: re.Match[str]) -> str:
        """Another name, which the tokenizer knows even while it takes special tokens for text."""
        number = self.markers[marker[0]]
        name, token = f"<{NONCE}a{number}>", self.added[number]
        if number not in self.aliases.values():
            flags = {key: getattr(token, key) for key in ("lstrip", "rstrip", "normalized")}
            self.tokenizer.add_tokens([need("tokenizers", "tokenizers").AddedToken(name, **flags)])
            self.aliases[self.tokenizer.token_to_id(name)] = number
        return name

    def encode_escaped(self, parts: list[str]) -> tuple[list[str], list[int], list[Span]]:
        """Returns the parts as they were encoded, their ids, and each id's place in them."""
        if not self.aliases:
            ordinary = [self.added[n] for n in self.markers.values() if not self.added[n].special]
            self.tokenizer.add_special_tokens(ordinary)
        parts = [self.marker.sub(self.alias, part) for part in parts]
        parts = [ESCAPE.sub(lambda m: self.added[int(m[1])].content, part) for part in parts]
        self.tokenizer.encode_special_tokens = True
        encoding = self.tokenizer.encode(text := "".join(parts), add_special_tokens=False)
        ids, offsets = [], []
        for number, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
            pieces = [self.aliases.get(number, number)]
            if self.markers.get(word := text[start:end].strip()) == number:
                # The marker is a word of the ordinary vocabulary too, as in Unigram models.
                pieces = [token.id for c in word for token in self.tokenizer.model.tokenize(c)]
            ids += pieces
            offsets += [(start, end)] * len(pieces)
        return parts, ids, offsets

    def encode(self, conversation: Conversation) -> tuple[list[int], str]:
        """Returns the tokens, and for each a 1 if it is trained or else a 0."""
        text, spans = self.render(conversation)
        parts = [text[a:b] for a, b in pairwise([0, *(at for span in spans for at in span)])]
        if ESCAPE.search(text):
            parts, ids, offsets = self.encode_escaped(parts)
        else:
            self.tokenizer.encode_special_tokens = False
            encoding = self.tokenizer.encode(text, add_special_tokens=False)
            ids, offsets = encoding.ids, encoding.offsets
        # A token that reaches from the prompt into the answer is trained.
        characters = "".join("01"[i % 2] * len(part) for i, part in enumerate(parts))
        bits = ("1" if "1" in characters[start:end] else "0" for start, end in offsets[1:])
        if "1" not in (mask := "0" + "".join(bits)):
            raise BadRecordError("no token would be trained; add an answer or remove the record")
        return ids, mask
