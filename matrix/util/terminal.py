"""Everything that guidecheck prints goes through here, so that outside text can drive no terminal and no CI runner."""

import json
import re
import sys
from typing import TextIO

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# GitHub Actions obeys a line that starts with `::`. It, Azure Pipelines and TeamCity obey `##...[` anywhere in one.
_CI_COMMAND = re.compile(r"^\s*:(?=:)|#(?=#(?:vso|teamcity)?\[)")


def _spelt(match: re.Match[str]) -> str:
    """The match with its last character as a JSON escape, so that a line of JSON keeps its meaning."""
    text = match[0]
    return text[:-1] + {"\n": "\\n", "\r": "\\r", "\t": "\\t"}.get(text[-1], f"\\u{ord(text[-1]):04x}")


def inert(text: str) -> str:
    """``text`` on one line, with whatever a terminal or a CI runner would obey spelt out."""
    return _CI_COMMAND.sub(_spelt, _UNPRINTABLE.sub(_spelt, text))


def encodable(text: str, encoding: str | None) -> str:
    """``text`` with what the encoding lacks spelt out."""
    return text.encode(encoding or "utf-8", "backslashreplace").decode(encoding or "utf-8")


def _write(stream: TextIO, lines: tuple[str, ...]) -> None:
    stream.write(encodable("".join(f"{inert(line)}\n" for line in lines), stream.encoding))
    stream.flush()


def show(*lines: str) -> None:
    """Print results. Each argument is one line, whatever it holds."""
    _write(sys.stdout, lines)


def show_page(text: str) -> None:
    """Print text whose line ends are our own, or belong to it."""
    show(*text.expandtabs().split("\n"))


def show_json(value: object, indent: int | None = 2) -> None:
    """Print a JSON document."""
    show_page(json.dumps(value, indent=indent))


def say(*lines: str) -> None:
    """Print progress, a warning or an error. Each argument is one line, whatever it holds."""
    _write(sys.stderr, lines)


def warn(message: str) -> None:
    """Print a warning."""
    say(f"warning: {message}")
