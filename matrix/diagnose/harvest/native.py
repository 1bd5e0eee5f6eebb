"""The messages in a C++ or Rust file, found by its brackets and strings, with no compiler."""

import re
from collections.abc import Iterator

from ..catalogue.messages import HOLE, Printed

_OPAQUE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|\bR"(\w*)\(.*?\)\1"|\br(\#*)".*?"\2|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.[^']{0,8})'""", re.DOTALL
)
_STEP = re.compile(
    r"[{};]|(?P<stream>\bXGRAMMAR_(?:I?CHECK|LOG))\("
    r"|(?P<call>\b(?:bail|ensure|anyhow|panic|assert)!|\#\[error|\b(?:Report|Raise)\w*Error|\bResultErr(?:<\w+>)?"
    r"|\bthrow [\w:]+|\bnew_err|\bErr(?=\(\s*format!)|\b(?:add_warning|warn!))\("
)
_CHECKS = ("XGRAMMAR_CHECK", "XGRAMMAR_ICHECK", "ensure!", "assert!")
_HOW = {"XGRAMMAR_ICHECK": "assert", "assert!": "assert", "panic!": "assert", "warn!": "WARNING"}
_FUNCTION = re.compile(r"\bfn (\w+)|^(?!(?:if|else|for|while|switch|catch|match|let)\b)[^=(]*?([\w:]+)\(.*\)[\w ]*$")
_GUARD = re.compile(r"^(?:else )?if (?!let )(.+)")
_STRING = re.compile(r'"_*"')
_RUST_FIELD = re.compile(r"\{[\w.]*(?::[^{}]*)?\}")
_CONTINUED = re.compile(r"\\\n\s*")


def _masked(source: str) -> str:
    """The source with comments blanked and strings filled in, so that each bracket is code and nothing moves."""

    def mask(match: re.Match[str]) -> str:
        size = len(match[0])
        return f'"{"_" * (size - 2)}"' if match[0][0] == '"' else ("_" if match[0][0] != "/" else " ") * size

    return _OPAQUE.sub(mask, source)


def _arguments(code: str, start: int) -> list[slice]:
    """The arguments of the call whose bracket opens just before ``start``."""
    found, depth = [], 0
    for mark in re.compile(r"[,(){}\[\]]").finditer(code, start):
        if depth == 0 and mark[0] in ",)":
            found.append(slice(start, mark.start()))
            start = mark.end()
            if mark[0] == ")":
                break
        else:
            depth += (mark[0] in "({[") - (mark[0] in ")}]")
    return found


def _template(source: str, code: str, span: slice, *, rust: bool) -> str:
    """The strings of an expression, with a hole for whatever is joined to them."""
    text, at = "", span.start
    for string in _STRING.finditer(code, span.start, span.stop):
        words = _CONTINUED.sub("", source[string.start() + 1 : string.end() - 1])
        if rust:
            return _RUST_FIELD.sub(HOLE, words).replace("{{", "{").replace("}}", "}")
        text += (HOLE if code[at : string.start()].strip("<+ \n") else "") + words
        at = string.end()
    return text + (HOLE if code[at : span.stop].strip() else "")


def _unbracketed(test: str) -> str:
    whole = test.startswith("(") and _arguments(_masked(test), 1)[-1:] == [slice(1, len(test) - 1)]
    return test[1:-1].strip() if whole else test


def messages(package: str, file: str, source: str) -> Iterator[Printed]:
    """What a file fails or warns with. A Rust file's tests, which come last, are left out."""
    source = re.split(r"#\[cfg\(test\)\]\s*mod \w+ \{", source)[0]
    code, rust = _masked(source), file.endswith(".rs")
    blocks: list[tuple[str, str]] = [("", "")]  # for each open brace, its function and its guard
    statement = 0
    for step in _STEP.finditer(code):
        function, guard = blocks[-1]
        if step[0] == "{":
            start = step.start() - len(code[statement : step.start()].lstrip())
            header = " ".join(code[start : step.start()].split())
            if _GUARD.match(header) and (test := _GUARD.match(" ".join(source[start : step.start()].split()))):
                guard = _unbracketed(test[1])
            elif named := _FUNCTION.search(header[-400:]):
                function, guard = named[1] or (function if rust else named[2].rpartition("::")[2]), ""
            elif header.startswith(("else", "if ")) or header.endswith("=>"):
                guard = ""
            blocks.append((function, guard))
        elif step[0] == "}" and len(blocks) > 1:
            blocks.pop()
        name = step["stream"] or step["call"]
        if not name:
            statement = step.end()
        elif arguments := _arguments(code, step.end()):
            first = " ".join(source[arguments[0]].split())
            how = "WARNING" if first in ("WARNING", "INFO") or name == "add_warning" else _HOW.get(name, "error")
            if name in _CHECKS:
                guard = f"!({first})"
            rest = [slice(arguments[-1].stop + 1, code.find(";", arguments[-1].stop))]
            spans = rest if step["stream"] else arguments[name in _CHECKS :]
            if span := next((span for span in spans if '"' in code[span]), None):
                yield Printed(package, _template(source, code, span, rust=rust), how, file, function, guard)
