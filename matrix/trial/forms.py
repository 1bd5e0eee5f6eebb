"""Reading one file in the form that its suffix, or else its text, says."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..constraints import Constraint, Kind, grammar_kind
from ..errors import UsageError
from ..util.documents import checked, json_lines, yaml_values
from ..util.embedded import embedded_values
from ..util.text import read_text, strip_colour
from .documents import Found, NoConstraint, subjects_in
from .subject import Subject

SUFFIXES = {
    ".json": "json", ".jsonl": "json", ".ndjson": "json", ".yaml": "yaml", ".yml": "yaml",
    ".regex": "regex", ".re": "regex", ".lark": "lark", ".gbnf": "gbnf", ".ebnf": "grammar",
}  # fmt: skip
FORMS = ("json", "yaml", "regex", "lark", "gbnf")

_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*(?!"log"\s*:)["}]|\s*\[\s*"[^"]*"\s*(?:,|\]\s*$)')
_COMMAND = re.compile(r"^\W{0,4}(?:curl|wget)\s", re.MULTILINE)
_OBJECT = re.compile(r"""(?<![\\\[])\{\s*\\*["'][^"'\n]*["']\s*:""")
_REGEX_SYNTAX = re.compile(r"[\\|*+?{(^$\[]")
_NO_REGEX = re.compile(r"\n|(?:^|\s)[\w./=-]*\w[:,]?(?:\s|$)|\d\d:\d\d:\d\d|://|^\[\s*'[^']*'\s*(?:,|\]$)")
"""Several lines, a bare word, a time, an address or a printed list."""
_PRINTED_OPTION = re.compile(r"Params\(.*\b(?:(?:regex|grammar|choice|structural_tag)=['\"\[]|json_object=True)")


def _guess(text: str) -> str:
    if _JSON.match(text):
        return "json"
    is_grammar = grammar_kind(text) == Kind.GBNF or re.search(r"^[ \t]*[?!]?start[ \t]*:", text, re.MULTILINE)
    if is_grammar and not _COMMAND.search(text):
        return "grammar"
    is_regex = _REGEX_SYNTAX.search(text) and not (_OBJECT.search(text) or _NO_REGEX.search(text.strip()))
    return "regex" if is_regex else "embedded"


def read_file(path: Path, form: str | None) -> Found:
    """Each constraint in a file. ``form`` overrides its suffix."""
    name, text = str(path), read_text(path, keep_escapes=True)  # in a regex or a grammar they mean themselves
    form = form or SUFFIXES.get(path.suffix.lower()) or _guess(strip_colour(text))
    if not text.strip():
        raise (NoConstraint if form == "yaml" else UsageError)(f"{name} is empty")
    if form == "embedded":
        yield from _embedded(name, strip_colour(text))
    elif form in ("json", "yaml"):
        values = list((json_lines if form == "json" else _yaml)(strip_colour(text), name))
        yield from _each(name, values) if values else [NoConstraint(f"{name} holds no constraint")]
    elif form == "regex":
        yield Subject(name, Constraint(Kind.REGEX, _regex(name, text)))
    else:
        yield Subject(name, Constraint(grammar_kind(text) if form == "grammar" else Kind(form), text))


def _regex(name: str, text: str) -> str:
    lines = text.split("\n")
    filled = [number for number, line in enumerate(lines) if line.strip()]
    pattern = "\n".join(lines[filled[0] : filled[-1] + 1])
    bare = pattern.rstrip()
    is_escaped = len(pattern) == len(bare) + 1 and (len(bare) - len(bare.rstrip("\\"))) % 2
    if bare != pattern and not is_escaped:
        raise UsageError(f"{name} ends in white space, which may or may not be meant", "Remove it, or write it as [ ].")
    return pattern


def _yaml(text: str, name: str) -> Iterator[tuple[int, Any] | UsageError]:
    try:
        yield from yaml_values(text, name)
    except UsageError as error:
        yield error


def _each(name: str, values: list[tuple[int, Any] | UsageError]) -> Found:
    for each in values:
        if isinstance(each, UsageError):
            yield each
        else:
            yield from subjects_in(name, f":{each[0]}" if values[1:] else "", each[1])


def _embedded(name: str, text: str) -> Found:
    """The constraints in a command, a log or printed values. What else a log holds, such as replies, is passed over."""
    found: list[Subject | UsageError] = []
    for each in embedded_values(text):
        try:
            if each.problem:
                raise UsageError(f"{name}:{each.line}: cannot read the value that starts here: {each.problem}")
            found += subjects_in(name, f":{each.line}", checked(each.value, f"{name}:{each.line}"), each.url)
        except UsageError as error:
            found.append(error)
    if printed := _PRINTED_OPTION.search(text):
        line = text.count("\n", 0, printed.start()) + 1
        found.append(UsageError(f"{name}:{line}: vLLM's printed parameters are not read", "Give the request's body."))
    unknown = UsageError(f"cannot tell what kind of constraint {name} holds", f"Say --as {'|'.join(FORMS)}.")
    yield from [each for each in found if not isinstance(each, NoConstraint)] or [unknown]
