"""Regular expressions, read in each dialect that a backend might speak."""

import re
import sys
from collections.abc import Iterator
from functools import cache

import regex

from .base import Deadline, Judgement, Undecided

DIALECTS = ("rust", "python", "ecma", "ascii")
MAX_UNROLLED = 200_000
"""The matcher writes out a repeat's lower bound, so nested bounds multiply."""

_ESCAPE = r"\\(?:[pPxuN]\{[^}]*\}|.)"
_SET = rf"\[\^?\]?(?:\[:\^?[a-z]+:\]|{_ESCAPE}|[^\]\\])*+\]"
_TOKEN = re.compile(rf"{_ESCAPE}|{_SET}|\{{\d*,?\d*\}}|.", re.DOTALL)
_SET_TOKEN = re.compile(rf"{_ESCAPE}|.", re.DOTALL)
_SET_OPERATION = re.compile(r"&&|~~|--\[|\[:\^?[a-z]+:\]")
_ECMA_SPACE = "[\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff]"


def tokens(source: str) -> list[str]:
    """A pattern cut into escapes, sets, counted repeats and single characters."""
    return _TOKEN.findall(source)


@cache
def _every_character() -> str:
    return "".join(map(chr, range(sys.maxunicode + 1)))


@cache
def ranges(escape: str, dialect: str = "rust") -> str:
    """The characters of a class such as ``\\w`` or ``\\p{L}`` in one dialect, as the inside of a set."""
    if dialect == "rust":
        runs = [run.span() for run in regex.finditer(f"{escape}+", _every_character())]
    else:
        if dialect == "ecma" and escape in (r"\s", r"\S"):
            escape = _ECMA_SPACE if escape == r"\s" else f"[^{_ECMA_SPACE[1:]}"
        flags = re.NOFLAG if dialect == "python" else re.ASCII
        runs = [run.span() for run in re.finditer(f"{escape}+", _every_character(), flags)]
    return "".join(rf"\U{start:08x}-\U{end - 1:08x}" for start, end in runs)


def _respell(token: str, dialect: str, flags: str, in_set: bool = False) -> str:
    """One token, written so that the ``regex`` module gives it the dialect's meaning."""
    if token.startswith("[") and len(token) > 1:
        return "".join(_respell(part, dialect, flags, True) for part in _SET_TOKEN.findall(token))
    if dialect != "rust" and re.fullmatch(r"\\[dswDSW]", token):
        return ranges(token, dialect) if in_set else f"[{ranges(token, dialect)}]"
    if code := re.fullmatch(r"\\[xu]\{([0-9a-fA-F]{1,6})\}", token):
        return rf"\U{int(code[1], 16):08x}"
    if token == "{" and not in_set:  # never the start of the module's fuzzy matching
        return r"\{"
    if token == "$" and not in_set and dialect != "python" and "m" not in flags:
        return r"\Z"
    if token == "." and not in_set and dialect == "ecma" and "s" not in flags:
        return r"[^\n\r\u2028\u2029]"
    return token


def _unrolled(parts: list[str]) -> int:
    groups, last = [0], 0
    for token in parts:
        if token == "(":
            groups.append(0)
        elif token == ")" and len(groups) > 1:
            last = groups.pop()
            groups[-1] += last
        elif count := re.match(r"\{(\d{1,12})|\+", token):
            more = last * (int(count[1] or 2) - 1)
            groups[-1] += max(more, 0)
            last += max(more, 0)
        else:
            last = 1
            groups[-1] += 1
        if groups[-1] > MAX_UNROLLED:
            break
    return sum(groups)


class Pattern:
    """One regular expression. It answers only where the dialects agree."""

    def __init__(self, source: str) -> None:
        self.source = source
        with Deadline().enforced():
            self._tokens = tokens(source)
        self._flags = "".join(re.findall(r"\(\?([a-zA-Z]+)[-:)]", source))
        self._compiled: dict[str, regex.Pattern[str]] = {}
        if _unrolled(self._tokens) > MAX_UNROLLED:
            raise Undecided(f"the pattern's repeats come to more than the limit of {MAX_UNROLLED:,} characters")
        for token in self._tokens:
            if token.startswith("[") and (found := _SET_OPERATION.search(re.sub(_ESCAPE, "x", token[1:]))):
                raise Undecided(f"dialects differ on what {found[0]} means inside a set")
        self.compiled("rust")

    def compiled(self, dialect: str) -> regex.Pattern[str]:
        """The pattern as one dialect reads it."""
        if dialect not in self._compiled:
            narrow = dialect == "ascii" and not any(mark in self.source for mark in (r"\p", r"\P", "(?u"))
            source = "".join(_respell(token, dialect, self._flags) for token in self._tokens)
            try:
                with Deadline().enforced():
                    self._compiled[dialect] = regex.compile(source, regex.V0 | (regex.ASCII if narrow else 0))
            except (regex.error, ValueError, OverflowError, KeyError) as error:
                raise Undecided(f"not a regular expression: {getattr(error, 'msg', error)}") from None
        return self._compiled[dialect]

    def _answers(self, method: str, text: str, deadline: Deadline) -> Iterator[bool]:
        for dialect in dialects_for(text):
            try:
                yield getattr(self.compiled(dialect), method)(text, timeout=deadline.left()) is not None
            except (TimeoutError, MemoryError):
                raise deadline.passed() from None

    def search(self, text: str, deadline: Deadline) -> bool | None:
        """Whether it matches somewhere in ``text``, as JSON Schema's ``pattern`` asks."""
        answers = set(self._answers("search", text, deadline))
        return answers.pop() if len(answers) == 1 else None

    def judge(self, text: str, deadline: Deadline) -> Judgement:
        """Whether it matches the whole of ``text``."""
        answers = set(self._answers("fullmatch", text, deadline))
        if len(answers) > 1:
            return Judgement(None, reason="regex dialects differ on this text")
        return Judgement(True) if answers.pop() else Judgement(False, "regex", reason="does not match the regex")


def dialects_for(text: str) -> tuple[str, ...]:
    """The dialects worth asking. They all agree on printable ASCII."""
    return DIALECTS[:1] if text.isascii() and text.isprintable() else DIALECTS
