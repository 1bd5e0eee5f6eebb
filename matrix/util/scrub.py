"""Making a log fit to publish: no credential, local path or index address, and a bounded size."""

import os
import re
import socket
import tempfile
from pathlib import Path

from ..paths import PACKAGE, cache_dir
from .secrets import redact
from .text import strip_colour

MAX_DETAIL = 400
MAX_LOG_LINES = 120
MAX_LINE_LENGTH = 600

_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSWORD|API_?KEY|CREDENTIAL", re.IGNORECASE)
_PUBLIC_URL = (
    r"(?:127\.0\.0\.1|localhost|github\.com|huggingface\.co|docs\.vllm\.ai|json-schema\.org|errors\.pydantic\.dev"
    r"|example\.(?:com|org))(?:[:/\s\"'`)]|$)"
)
_PATH_START = r"(?<![\w.<>/~-])/(?:[\w.+@=-]+/){0,24}?"
_RULES = [
    (re.compile(r"(?<=://)[^/\s]{1,2000}@"), ""),
    (re.compile(rf"\b(?:https?|socks5h?)://(?!{_PUBLIC_URL})[\w-][^\s\"'`)>]*"), "<url>"),
    (re.compile(r"\bhost='(?!127\.0\.0\.1|localhost)[^']+'"), "host='<host>'"),
    (re.compile(r"\b(?:hf_[A-Za-z0-9]{20,}|sk-[\w-]{16,}|gh[pousr]_[A-Za-z0-9]{20,})"), "<secret>"),
    (re.compile(r"(?i)(\bbearer )[\w.~+/=-]{8,}"), r"\1<secret>"),
    (
        re.compile(r"(?i)(\b(?:api[_-]key|hf[_-]token|password)['\"]?[=:] ?\[?['\"]?)(?!None)[^\s'\",\]]+"),
        r"\1<secret>",
    ),
    (re.compile(_PATH_START + r"(?:site|dist)-packages/"), "site-packages/"),
    (re.compile(_PATH_START + r"lib/(python3\.\d+/)"), r"lib/\1"),
    (re.compile(r"(?<![\w.<>/-])/(?:home/[^/\s]+|Users/[^/\s]+|root)(?=/)"), "~"),
]
# Apart, and each with a literal start: `re` then finds them several times as fast as one pattern.
_RUN_NOISE = tuple(
    re.compile(pattern)
    for pattern in (
        r"pid[= ]\d+", r" (?:\d\d-\d\d )?\d\d:\d\d:\d\d", r"0x[0-9a-f]{8,}", r"cmpl-[\w-]+", r"127\.0\.0\.1:\d+",
        r"gcx[a-p]{8}xcg", r"overlays/\w+",
    )
)  # fmt: skip


def without_noise(text: str) -> str:
    """``text`` less what differs between two requests that fail alike: times, ports, addresses and ids."""
    for pattern in _RUN_NOISE:
        text = pattern.sub("", text)
    return text


def scrub(text: str) -> str:
    """``text`` without colour codes, credentials, private addresses or this machine's name and paths."""
    text = strip_colour(text)
    text = redact(text, (value for name, value in os.environ.items() if len(value) >= 8 and _SECRET_NAME.search(name)))
    *first, home = _RULES
    for pattern, replacement in first:
        text = pattern.sub(replacement, text)
    places = {cache_dir(): "<cache>", PACKAGE.parent: "<guidecheck>", Path.cwd(): ".", Path.home(): "~"}
    places[Path(tempfile.gettempdir())] = "<tmp>"
    for place in sorted(places, key=lambda path: -len(path.parts)):
        if len(place.parts) > 1:
            text = re.sub(rf"(?<![\w.-]){re.escape(str(place))}(?![\w.-])", places[place], text)
    host = socket.gethostname()
    if len(host) >= 6 and host != "localhost":  # a shorter name could be an ordinary word
        text = re.sub(rf"\b{re.escape(host)}\b", "<host>", text)
    return home[0].sub(home[1], text)


def brief(text: str, limit: int = MAX_DETAIL) -> str:
    """``text`` scrubbed, on one line and at most ``limit`` characters long."""
    line = re.sub(r"\s*\n\s*", " ", scrub(text[: 20 * limit])).strip()
    return line if len(line) <= limit else line[: limit - 3] + "..."


def trim(text: str) -> str:
    """The start and the end of a long log, where the versions and the cause usually are."""
    lines = [line.rstrip("\r").rpartition("\r")[2].rstrip() for line in text.split("\n")]
    lines = [line if len(line) <= MAX_LINE_LENGTH else line[:MAX_LINE_LENGTH] + " [...]" for line in lines if line]
    if len(lines) > MAX_LOG_LINES:
        head = MAX_LOG_LINES // 3
        lines[head : head - MAX_LOG_LINES] = [f"[... {len(lines) - MAX_LOG_LINES} lines left out ...]"]
    return "\n".join(lines) + "\n"
