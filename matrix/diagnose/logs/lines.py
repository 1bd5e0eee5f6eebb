"""What one line of a log is: its prefix taken off, and the rest recognised as a frame, an exception or neither."""

import re
from dataclasses import dataclass
from functools import lru_cache

from ...util.log_lines import prefix_of

_FRAMES = (
    re.compile(r'File "(?P<path>[^"]{1,400})", line \d+(?:, in (?P<function>\S+))?'),
    re.compile(r'File "(?P<path>[^"]{1,400}\.py)"(?:,? in (?P<function>\S+))?'),
    # IPython, Colab, rich and pytest
    re.compile(r"^(?:File )?(?P<path>[^\s\"']{1,400}\.py)(?::\d+[,:]?)? in (?P<function>[\w.<>]+)"),
)
_NATIVE_FRAME = re.compile(
    r'(?:File "[^"]{1,400}(?<!\.py)", line \d+, in|^(?:#\d+|@) +0x\w+.{0,30}?) (?:\w+ )?'
    r"(?P<path>(?:xgrammar|llguidance|outlines_core)::)(?P<function>[\w:]+)"
)
_KIND = r"(?:[A-Za-z_]\w{0,60}\.){0,8}(?:[A-Z]\w{0,60})?(?:Error|Exception)(?:\(\w+\))?"
_EXCEPTION = re.compile(rf"(?<![\w.])(?P<kind>{_KIND})(?::(?:\s+|$)|\((?=['\"])|$)")
_OTHER_EXCEPTION = re.compile(
    r"(?P<kind>(?:[a-z_]\w*\.){1,8}[A-Z]\w*[a-z]\w*(?=: )|KeyboardInterrupt|StopIteration|_?queue\.Empty)(?:: |$)"
)
_CODE = re.compile(r"(?:raise|except|assert|class|with|return|logger\.\w+\()[ (\"']|(?:-*> ?|❱ +)?\d+ {2,}\S|-+> ?\d")
_NATIVE = re.compile(
    r"Assertion .{1,400} failed|what\(\): |panicked at|Check failed|LLVM ERROR|Fatal Python error|\.(?:cc|cpp|cu):\d+: "
    r"|Segfault encountered|HSA_STATUS_ERROR"
    r"|Segmentation fault|Illegal instruction|Bus error|Floating point exception|Trace/breakpoint trap|Bad system call"
    r"|\(core dumped\)|^Aborted$|: +\d+ Aborted\b|double free or corruption|stack smashing detected"
    r"|symbol lookup error|ptxas (?:fatal|.{0,200}error)|Error code: [45]\d\d"
    r"""|["'](?:object|type)["']: ?["']\w*[eE]rror["']|^\{["']error["']:"""
)
_TROUBLE = re.compile(
    r"error|exception|fail|cannot|can't|could not|couldn't|unable|not supp|unsupp|n't supp|only supp|no longer"
    r"|not comp|invalid|unknown|unexpected|unimpl|unrecog|undefined|missing|no module|no matching|no solution"
    r"|not found|no attrib|no such|not avail|not allowed|not defined|must |too |fault|abort|killed|died|dead|timed out"
    r"|out of |conflict|reject|depends on|requires|incompat|mismatch|because|falling back|ignored|warning"
    r"|compiling fsm|did not|does not|illegal|no version|wheel|leaked|terminated"
)
_RELAYED = re.compile(
    r"""Error code: \d|\b(?:HTTP|[Ss]tatus)\b|\b[45]\d\d\b|BadRequest|["']?(?:message|msg)\\*["']?: """
)
_PROSE = re.compile(r"\b(?:I|[Ww]e|[Mm]y|[Oo]ur|[Aa]nyone|[Mm]aybe|[Tt]hanks)\b|\?$|^#{1,4} |^[-*] ")
_OTHER_SCRIPTS = "[\u0400-\u04ff\u3040-\ud7af]"
"""Compiled only when it is needed, since so wide a range is slow to compile."""
_SIGN = re.compile(
    r"(?:Error|Exception): |Segmentation fault|core dumped|Bus error|what\(\): |panicked at|[Aa]ssertion |LLVM ERROR"
    r"|HSA_STATUS_ERROR"
)
_CONVERSATION = re.compile(
    r"""["'](?:messages|choices|prompt|input|output|content|text|arguments|description|instructions|system)"""
    r"""\\*["'] ?: ?\\*[\["']"""
)
_ERROR_FIELD = re.compile(r"""["'](?:error|exception|detail)\\*["'] ?: ?\\*["'{]""")
MAX_SIGNS = 12
ROUTINE = ("INFO", "DEBUG")


@dataclass(frozen=True)
class Frame:
    """One step of a traceback."""

    path: str
    function: str
    text: str

    @property
    def is_native(self) -> bool:
        """Whether it is in a backend's C++ or Rust, where ``path`` is only the namespace."""
        return self.path.endswith("::")

    @property
    def place(self) -> str:
        """The path from the package on, or a native frame's whole name."""
        return self.path + self.function if self.is_native else self.path.rpartition("-packages/")[2]


@dataclass(frozen=True)
class Raised:
    """An error message. ``kind`` is the exception's class, and empty for any other error."""

    kind: str
    message: str


def split_prefix(line: str) -> tuple[str, str, str, str]:
    """A line's log level, the process and the source file that wrote it, and the rest."""
    level, writer, origin, length = prefix_of(line)
    return level, writer, origin, line[length:].rstrip(" \t│")


def telling_parts(line: str, start: int, length: int) -> list[str]:
    """From a line that is too long to read whole, the first few errors past ``start``, each with that much text."""
    parts: list[str] = []
    while len(parts) < MAX_SIGNS and (sign := _SIGN.search(line, start)):
        lead = line[max(0, sign.start() - 100) : sign.start()]
        if sign[0].endswith(": ") and sign[0] != "what(): ":  # an exception, which starts with its class
            lead = re.split(r"[^\w.]", lead)[-1]
        parts.append(lead + line[sign.start() : sign.start() + length])
        start = sign.end()
    return parts


def is_code(body: str) -> bool:
    """Whether the line is source code, whose error messages need not have been raised."""
    return _CODE.match(body) is not None


def is_conversation(line: str) -> bool:
    """Whether the line is part of a request or a reply. An error that it quotes is not the server's."""
    key = _CONVERSATION.search(line, 0, 1000) if ":" in line and ('"' in line or "'" in line) else None
    return key is not None and not is_trouble(line[: key.start()]) and not _ERROR_FIELD.search(line)


def is_prose(body: str) -> bool:
    """Whether a person seems to have written the line."""
    if "we can conclude" in body:  # uv speaks so
        return False
    return bool(_PROSE.search(body) or (not body.isascii() and re.search(_OTHER_SCRIPTS, body)))


def is_relayed(error: str) -> bool:
    """Whether an error seems to quote a server's reply, so that whoever raised it is only the client."""
    return _RELAYED.search(error) is not None


def is_trouble(body: str) -> bool:
    """Whether the line has one of the words that errors and warnings are made of."""
    return _TROUBLE.search(body.lower()) is not None


def _raised(body: str) -> Raised | None:
    if "Error" in body or "Exception" in body:
        for match in _EXCEPTION.finditer(body):
            bare = match["kind"] in ("Error", "Exception") or not match[0].rstrip().endswith((":", "("))
            if match.start() == 0 or not bare:
                return Raised(match["kind"], body[match.end() :].strip("` "))
    if other := _OTHER_EXCEPTION.match(body):
        return Raised(other["kind"], body[other.end() :])
    return None


@lru_cache(maxsize=2048)
def recognise(body: str) -> Frame | Raised | None:
    """The frame or the error that a line without its prefix holds."""
    if "::" in body and (match := _NATIVE_FRAME.search(body)):
        return Frame(match["path"], match["function"], body)
    if "File " in body or ".py" in body:
        for pattern in _FRAMES:
            if match := pattern.search(body):
                return Frame(match["path"].replace("\\", "/"), match["function"] or "", body)
    if is_code(body):
        return None
    return _raised(body) or (Raised("", body) if _NATIVE.search(body) else None)
