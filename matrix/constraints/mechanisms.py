"""From what was meant, written and received to a cause, and so to a grade. No parser is known here by name."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from ..outcomes import Outcome
from ..util.json_data import loads
from .causes import Cause
from .values import MISSING, Place, leaves

_BY_OUTCOME = {
    Outcome.CRASH: Cause.CRASH,
    Outcome.BROKEN: Cause.BROKEN,
    Outcome.IGNORED: Cause.NO_GRAMMAR,
    Outcome.LEAKS: Cause.INVALID_TEXT,
    Outcome.GARBLED: Cause.VALUE_ALTERED,
    Outcome.ERROR: Cause.ERROR,
    Outcome.TIMEOUT: Cause.TIMEOUT,
    Outcome.TOO_STRICT: Cause.TOO_STRICT,
    Outcome.REFUSED: Cause.REFUSED,
}
_BY_MESSAGE = (
    (r"\$defs|\$ref", r"does not exist|not found|cannot find|unresolv|pointer|invalid reference", Cause.DEFS_REFUSED),
    (r"structural.tag|'triggers'", r"not support|invalid grammar", Cause.TAG_REFUSED),
    (
        r"chat.template|jinja|TemplateError|object is unsafe|is undefined|can only concatenate",
        r"",
        Cause.TEMPLATE_FAILS,
    ),
    (
        r"grammar|schema|regex|guidance|outlines",
        r"support|unimplemented|grammar error|failed to|invalid grammar",
        Cause.UNSUPPORTED,
    ),
)
"""What a server's message is about, what it says of that, and the cause."""
WHOLE_TEXT = ("regex", "lark", "gbnf", "choice", "structural_tag", "syntax")
"""What a judge gives in place of a keyword."""
_MARKER = re.compile(r"<[^<>\n]{2,40}>|\[[A-Z_/]+\]")
_ODD_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_PYTHON_WORD = re.compile(r"\s*(?:None|True|False)\b|[\[{, ]*'")


def of_failure(outcome: Outcome, detail: str) -> Cause:
    """The cause of a fault that no text shows."""
    if outcome in (Outcome.REFUSED, Outcome.ERROR):
        for subject, said, cause in _BY_MESSAGE:
            if re.search(subject, detail, re.IGNORECASE) and re.search(said, detail, re.IGNORECASE):
                return cause
    return _BY_OUTCOME[outcome]


def of_text(outcome: Outcome, text: str, keyword: str | None, format_only: bool) -> Cause:
    """The cause of a fault of which only the text is known, and the keyword that it breaks or probes."""
    if outcome == Outcome.TOO_STRICT:
        value = loads(text)
        return Cause.ODD_BLOCKED if is_odd(text if value is None else value) else Cause.TOO_STRICT
    if outcome != Outcome.LEAKS or keyword is None or keyword in WHOLE_TEXT:
        return _BY_OUTCOME[outcome]
    if keyword == "tool_choice":
        return Cause.CHOICE_NOT_ENFORCED
    return Cause.FORMAT_NOT_ENFORCED if format_only else Cause.NOT_ENFORCED


def of_leak(text: str, keyword: str | None, place: Place, value: Any, *, is_call: bool) -> Cause | None:
    """The cause of an invalid JSON text, where its schema says more than the keyword does."""
    if is_call and keyword == "syntax":
        if not text.strip():
            return Cause.EMPTY_ARGUMENTS
        return Cause.MARKUP_IN_ARGUMENTS if loads(text[text.find("{") : text.rfind("}") + 1]) is not None else None
    if keyword in ("minLength", "maxLength") and place.has("pattern", "format"):
        return Cause.LENGTH_BESIDE_PATTERN
    if is_call and isinstance(value, str) and value != value.strip() and value.strip() in place.choices:
        return Cause.STRAY_SPACE
    return None


def is_odd(value: Any) -> bool:
    """Whether a value holds something that real traffic seldom has."""
    return any(
        bool(_ODD_CHARACTER.search(it))
        if isinstance(it, str)
        else isinstance(it, int | float) and (abs(it) >= 2**63 or 0 < abs(it) < 1e-15)
        for it in leaves(value)
    )


def _strings(value: Any) -> list[str]:
    return [it for it in leaves(value, keys=False) if isinstance(it, str)]


def markers_in(value: Any, written: str) -> list[str]:
    """The tags in a value's strings that the model also wrote around them."""
    strings = _strings(value)
    tags = {tag for text in strings for tag in _MARKER.findall(text)}
    return sorted(tag for tag in tags if written.count(tag) > sum(text.count(tag) for text in strings))


def is_unescaped(value: Any, written: str) -> bool:
    """Whether one of a value's strings was written between quotes that it holds itself."""
    return any(mark in text and f"{mark}{text}{mark}" in written for text in _strings(value) for mark in "'\"")


def is_plain(value: Any) -> bool:
    """Whether arguments are ones that any parser of their syntax reads: some words and whole numbers."""
    values = value.values() if isinstance(value, dict) else ()
    return bool(values) and all(type(it) in (str, int) and re.fullmatch(r"[\w ]+", str(it), re.A) for it in values)


def of_value(meant: Any, got: Any, place: Place, key: str, written: str, *, by_template: bool) -> Cause:
    """Why one value arrived as another."""
    if got is MISSING:
        if not by_template or re.search(rf"(?<!\w){re.escape(key)}(?!\w)", written):
            return Cause.ARGUMENT_LOST
        return Cause.NULL_LEFT_OUT if meant is None and not place.is_required else Cause.TEMPLATE_DROPS
    if meant is MISSING:
        return Cause.VALUE_ALTERED
    if isinstance(meant, str) == isinstance(got, str):
        if is_odd(meant) or (isinstance(meant, str) and meant.isspace()):
            return Cause.ODD_VALUE
        if isinstance(meant, str) and meant.strip() == got.strip():
            return Cause.SPACE_TRIMMED
        return Cause.VALUE_ALTERED
    if by_template and isinstance(got, str) and any(f'{key}{sign}"{got}"' in written for sign in ("=", '": ')):
        return Cause.TEMPLATE_QUOTES
    if isinstance(got, str) and _is_python(got):
        return Cause.PYTHON_SPELLING
    if place.behind_ref:
        return Cause.TYPE_BEHIND_REF
    if meant in ("null", "None"):
        return Cause.ODD_VALUE
    if place.in_union:
        return Cause.TYPE_IN_UNION
    return Cause.TYPE_LOST if place.has("type") else Cause.TYPE_UNDECLARED


def _is_python(text: str) -> bool:
    """Whether Python reads the text as a value, and JSON does not."""
    if loads(text) is not None or not _PYTHON_WORD.search(text):
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.literal_eval(text.strip())
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return False
    return True


def of_unreadable(meant: str, got: str, name: str, written: str, *, streamed: bool) -> Cause:
    """Why a call's arguments arrived as text that is not JSON."""
    whole, sent = "".join(meant.split()), "".join(got.split())
    if streamed and 0 <= written.find('"arguments"') < written.find(f'"{name}"'):
        return Cause.ARGUMENTS_FIRST
    if not sent and whole == "{}":
        return Cause.EMPTY_ARGUMENTS
    remaining = iter(whole)
    if streamed and all(character in remaining for character in sent):
        return Cause.ARGUMENTS_CUT
    if streamed and (sent.count(whole[:4]) > whole.count(whole[:4]) or sent.replace(whole, "", 1) in whole):
        return Cause.ARGUMENTS_DOUBLED
    return Cause.MARKUP_IN_ARGUMENTS if whole in sent else Cause.ARGUMENTS_NOT_JSON


def is_start_of(got: Any, meant: Any) -> bool:
    """Whether a value is what a lenient reader makes of the first part of another's text."""
    start, whole = (json.dumps(it, ensure_ascii=False) for it in (got, meant))
    return start != whole and whole.startswith(start.rstrip("]}"))


def of_no_call(
    name: str, values: Sequence[Any], written: str, content: str, reasoning: str, *, streamed: bool, by_template: bool
) -> Cause:
    """Why none of the calls with these arguments arrived. ``name`` is the first one's.

    ``by_template`` says that nothing but the template's own way of writing them was tried.
    """
    if name in reasoning and name not in content:
        return Cause.CALL_IN_REASONING
    if by_template and not streamed and len(values) == 1 and is_plain(values[0]):
        return Cause.TEMPLATE_NOT_READ
    if name in content:
        return Cause.CALL_IN_CONTENT
    if streamed:
        return Cause.STREAM_LOSES_CALL
    is_listed = re.search(rf'\[\s*(?:{{\s*"name":\s*")?{re.escape(name)}', written)
    return Cause.BRACKET_ENDS_CALL if is_listed and "]" in json.dumps(values)[:-1] else Cause.CALL_LOST


def _spans(values: Any, written: str) -> Iterator[range]:
    """Where each string stands in what was written, as it is or with JSON's escapes."""
    for text in filter(str.strip, _strings(values)):
        for spelt in {text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}:
            yield from (range(*found.span()) for found in re.finditer(re.escape(spelt), written))


def of_blocked_call(names: Sequence[str], values: Sequence[Any], written: str, at: int, *, by_template: bool) -> Cause:
    """Why the mask stopped valid calls after ``at`` characters."""
    before, rest = written[:at], written[at:]
    if any(at in span for span in _spans(values, written)):
        if is_odd(rest[:1]):
            return Cause.ODD_BLOCKED
        return Cause.TOO_STRICT if rest[:1].isascii() else Cause.NON_ASCII_BLOCKED
    if rest[:1].isspace():
        lead_in = written.partition(names[0])[0].rstrip()
        opens_a_call = any(name in rest and lead_in.endswith(rest.partition(name)[0].strip()) for name in names[1:])
        return Cause.SEPARATOR_BLOCKED if opens_a_call and names[0] in before else Cause.LAYOUT_BLOCKED
    if _PYTHON_WORD.match(rest):
        return Cause.PYTHON_BLOCKED
    if is_odd(values):
        return Cause.ODD_BLOCKED
    return Cause.TEMPLATE_BLOCKED if by_template else Cause.TOO_STRICT
