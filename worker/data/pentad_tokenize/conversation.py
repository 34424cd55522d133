"""Finds the conversation in a record, and puts it into the form that chat templates expect."""

import json
from dataclasses import dataclass
from typing import Any

from .errors import BadRecordError

# All that a record can say of its conversation.
KEYS = (
    "messages",
    "conversations",
    "prompt",
    "completion",
    "system",
    "tools",
    "chat_template_kwargs",
)
ROLES = {
    "system": "system",
    "developer": "developer",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "gpt": "assistant",
    "model": "assistant",
    "function_call": "assistant",
    "tool": "tool",
    "function": "tool",
    "function_response": "tool",
    "ipython": "tool",
    "observation": "tool",
}
TEXT_PARTS = ("text", "input_text", "output_text")

Message = dict[str, Any]


@dataclass
class Conversation:
    messages: list[Message]  # each has a string as its content, and the last one is trained
    trained: list[bool]
    variables: dict[str, Any]  # the template's others, such as `tools`


def parsed(value: Any, kind: type, what: str) -> Any:
    """Tables and OpenAI's API hold nested values as strings of JSON."""
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except ValueError:
        value = None
    if not isinstance(value, kind):
        shape = "a list" if kind is list else "an object"
        raise BadRecordError(f"{what} must be {shape}, or its JSON in a string; correct it")
    return value


def text_of(content: Any, role: str, where: str) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list):
        parts = [{"type": "text", "text": p} if isinstance(p, str) else p for p in content]
        if all(
            isinstance(part, dict)
            and part.get("type", "text") in TEXT_PARTS
            and isinstance(part.get("text"), str)
            for part in parts
        ) and (role != "tool" or (content and parts == content)):
            return "".join(part["text"] for part in parts)
    if role == "tool":
        return json.dumps(content, ensure_ascii=False, default=str)
    raise BadRecordError(
        f'{where} has content that is not text; give a string, or parts of the type "text"'
    )


def tool_call(call: Any, where: str) -> dict[str, Any]:
    call = parsed(call, dict, f"a tool call of {where}")
    function = call.get("function") or call
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise BadRecordError(f'{where} calls a tool with no name; give it "name" and "arguments"')
    arguments = parsed(function.get("arguments") or {}, dict, f"the arguments in {where}")
    number = {"id": call["id"]} if call.get("id") else {}
    function = {"name": function["name"], "arguments": arguments}
    return {**number, "type": "function", "function": function}


def read_message(given: Any, number: int) -> Message:
    where = f"message {number}"
    if not isinstance(given, dict):
        raise BadRecordError(f'{where} is not an object; give it a "role" and a "content"')
    # Templates ask whether a key is there, and not whether it is null.
    message = {key: value for key, value in given.items() if value is not None}
    name = message.pop("role", None) or message.pop("from", None)
    if not (role := ROLES.get(str(name).lower())):
        cause = f"the unknown role {name!r:.60}" if name else "no role"
        raise BadRecordError(f"{where} has {cause}; use system, user, assistant or tool")
    content = message.pop("content" if "content" in message else "value", None)
    calls = message.pop("tool_calls", None) or message.pop("function_call", None)
    if name == "function_call":
        calls, content = content, None
    if calls:
        several = isinstance(calls, list) or str(calls).lstrip().startswith("[")
        calls = parsed(calls, list, f"the tool calls of {where}") if several else [calls]
        message["tool_calls"] = [tool_call(call, where) for call in calls]
    elif content is None:
        raise BadRecordError(f'{where} has no content; put its text under "content"')
    if message.get("weight", 1) not in (0, 1):
        raise BadRecordError(f"{where} has a weight that is neither 0 nor 1; use one of those")
    return {"role": role, "content": text_of(content, role, where), **message}


def find_messages(record: dict[str, Any], field: str | None) -> tuple[list[Any], int] | None:
    """Also returns how many of them are only a prompt."""
    if field:
        return (record[field], 0) if isinstance(record.get(field), list) else None
    has_text = isinstance(record.get("text"), str)
    for key in ("messages", "conversations"):
        if isinstance(record.get(key), list) or (record.get(key) is not None and not has_text):
            return parsed(record[key], list, f'"{key}"'), 0
    if record.get("prompt") is None or record.get("completion") is None:
        return None
    prompt, completion = (
        record[key] if isinstance(record[key], list) else [{"role": role, "content": record[key]}]
        for key, role in (("prompt", "user"), ("completion", "assistant"))
    )
    return prompt + completion, len(prompt)


def find_conversation(record: dict[str, Any], field: str | None) -> Conversation | None:
    if not (found := find_messages(record, field)):
        return None
    given, prompt = found
    messages = [read_message(message, number) for number, message in enumerate(given, 1)]
    answers = [message["role"] == "assistant" for message in messages]
    if not any(answers[prompt:]):
        raise BadRecordError(
            f"the {'completion' if prompt else 'conversation'} has no assistant turn, "
            "so there is nothing to learn; add the answer or remove the record"
        )
    trained = [answers[i] and i >= prompt and m.get("weight") != 0 for i, m in enumerate(messages)]
    if not any(
        trained[i] and (message["content"].strip() or "tool_calls" in message)
        for i, message in enumerate(messages)
    ):
        raise BadRecordError(
            "no token of an answer would be trained, as each is empty or has the weight 0; "
            "add an answer or remove the record"
        )
    while not trained[-1]:
        del messages[-1], trained[-1]
    if record.get("system") and messages[0]["role"] not in ("system", "developer"):
        system = text_of(record["system"], "system", '"system"')
        messages, trained = [{"role": "system", "content": system}, *messages], [False, *trained]
    variables = parsed(record.get("chat_template_kwargs") or {}, dict, '"chat_template_kwargs"')
    if tools := parsed(record.get("tools") or [], list, '"tools"'):
        variables = {**variables, "tools": tools}
    return Conversation(messages, trained, variables)
