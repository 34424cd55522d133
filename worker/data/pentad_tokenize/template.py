"""A model's chat template, rendered as transformers does. It is a stranger's code."""

import json
import re
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

from .conversation import Message
from .errors import BadInputError, BadRecordError, need
from .vocabulary import read_config

SAFE_JINJA = (3, 1, 6)  # earlier ones have known ways out of the sandbox
STARTED = datetime.now()  # the one date of all renderings, in every worker


def raise_exception(message: str) -> NoReturn:
    raise ValueError(message)


def tojson(
    value: Any,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own escapes HTML and sorts the keys."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def make_sandbox() -> Any:
    jinja = need("jinja2", "jinja2")
    if tuple(map(int, re.findall(r"\d+", jinja.__version__)[:3])) < SAFE_JINJA:
        raise BadInputError(
            f"the sandbox of Jinja2 {jinja.__version__} is not safe; run `pip install -U jinja2`"
        )
    from jinja2.ext import Extension
    from jinja2.sandbox import ImmutableSandboxedEnvironment
    from jinja2.utils import Namespace

    class Generation(Extension):  # type: ignore[misc, unused-ignore]
        """Few templates have this mark of transformers', so the mask does without it."""

        tags = {"generation"}  # noqa: RUF012

        def parse(self, parser: Any) -> Any:
            next(parser.stream)
            return parser.parse_statements(("name:endgeneration",), drop_needle=True)

    class PublicNamespace(Namespace):  # type: ignore[misc, unused-ignore]
        """Python calls an attribute such as __html__ without asking the sandbox."""

        def __init__(self, /, *args: Any, **values: Any) -> None:
            super().__init__()
            for name, value in dict(*args, **values).items():
                self[name] = value

        def __setitem__(self, name: str, value: Any) -> None:
            if str(name).startswith("_"):
                raise ValueError(f"a namespace may not hold {name}")
            super().__setitem__(name, value)

    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, "jinja2.ext.loopcontrols"]
    )
    sandbox.filters["tojson"] = tojson
    sandbox.globals.update(
        raise_exception=raise_exception,
        strftime_now=lambda form: STARTED.strftime(form),
        namespace=PublicNamespace,
        dict=lambda *args, **values: dict(*args, **values),  # the class has methods that mutate
    )
    return sandbox


def read_sources(directory: Path) -> tuple[Path, dict[str, Any]]:
    """The file that has the templates, and each by its name."""
    if (path := directory / "chat_template.jinja").exists():
        return path, {"default": path.read_text("utf-8-sig", "replace")}
    path = directory / "tokenizer_config.json"
    found = read_config(path).get("chat_template")
    if isinstance(found, list):
        return path, {str(t.get("name")): t.get("template") for t in found if isinstance(t, dict)}
    return path, found if isinstance(found, dict) else {"default": found}


class Template:
    def __init__(self, directory: Path) -> None:
        self.path, sources = read_sources(directory)
        if not sources.get("default"):
            raise BadInputError(
                f"this is a conversation, and {directory} has no chat template; use the model's "
                "instruct version, or copy that one's template there as chat_template.jinja"
            )
        sandbox = make_sandbox()
        self.source = str(sources["default"])
        try:
            self.default = sandbox.from_string(self.source)
            tool_use = sources.get("tool_use")
            self.tool_use = sandbox.from_string(tool_use) if tool_use else self.default
        except Exception as error:  # not only Jinja's, since it compiles to Python
            raise self.refusal(f"does not compile ({error})") from error
        config = read_config(directory / "special_tokens_map.json")
        config |= read_config(directory / "tokenizer_config.json")
        self.variables: dict[str, Any] = {"tools": None, "documents": None}
        for key, token in config.items():
            token = token.get("content") if isinstance(token, dict) else token
            if key.endswith("_token") and isinstance(token, str):
                self.variables[key] = token

    def refusal(self, cause: str) -> BadInputError:
        return BadInputError(
            f"the chat template in {self.path} {cause}; correct it, or fetch the model's own again"
        )

    def render(self, messages: list[Message], variables: dict[str, Any], prompt: bool) -> str:
        """With `prompt`, it ends in the generation prompt."""
        template = self.tool_use if variables.get("tools") else self.default
        given = {"messages": messages, "add_generation_prompt": prompt}
        try:
            return str(template.render(self.variables | variables | given))
        except Exception as error:  # whatever its expressions raise
            raise BadRecordError(
                f"the chat template refuses it ({error!s:.300}); change the conversation to suit"
            ) from error
