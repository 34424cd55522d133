"""Refusals, and text that is safe to print."""

import importlib
import re
from typing import Any

NOT_PLAIN = re.compile(
    "[\0-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


class BadInputError(Exception):
    """The cause and a fix."""


class BadRecordError(BadInputError):
    """The fault of one record, which --skip-bad passes over. Whoever catches it adds the place."""


def plain(message: object) -> str:
    """Names come from files and directories of others, and must not drive the terminal."""
    return NOT_PLAIN.sub("?", str(message))


def need(module: str, packages: str) -> Any:
    """Imports a library when the input calls for it."""
    try:
        return importlib.import_module(module)
    except ImportError as missing:
        raise BadInputError(f"{missing}; run `pip install {packages}`") from missing


def check_text(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise BadRecordError(
            f"character {error.start + 1} of the text is not UTF-8; "
            "convert it from its own encoding with iconv"
        ) from error
    return text
