"""What loggers, containers and terminals put around a line of text."""

import re
from typing import NamedTuple

TEXT_FIELDS = ("log", "message", "msg", "textPayload", "MESSAGE", "exc_info", "exception", "stack_trace")
"""Where a record of a JSON log keeps its text."""

_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_ARRAY = r"""\s*(?:["'{]|(?:-?[\d.]+|true|false|null|True|False|None)\s*[,\]])"""
_PREFIX = re.compile(
    rf"""[\s>│|]*+(?:(?:
        (?P<level>INFO|DEBUG|WARNING|WARN|ERROR|CRITICAL|FATAL)(?::[\w.]+:(?=\S)|:|(?=[\s\[]|$))
      | (?:\d{{4}}[-/])?\d\d[-/]\d\d[T ]{_TIME}(?:Z|[+-]\d\d:?\d\d)?(?:[ ]-(?=[ ]))?
      | \[?(?P<origin>[\w./]{{1,120}}\.py):\d+\]
      | \[(?P<pod>pod/[^\]\s]{{1,300}})\]                 # kubectl logs --prefix
      | \[(?!{_ARRAY})[^\]\[]{{1,80}}\]:?(?=\s|$)
      | \((?P<process>[^()]{{0,60}}pid=\d+)[^()]{{0,60}}\)
      | [A-Z][a-z][a-z][ ]+\d+[ ]{_TIME}[ ]\S+[ ]\S+:     # syslog
      | std(?:out|err)[ ][FP](?=\s)                       # a container runtime
      | \#\d+[ ]\d+\.\d+(?=\s)                            # docker build
      | (?P<service>[\w.-]{{1,60}})[ ]+\|(?=[ ]|$)        # docker compose
      | E(?=[ ]{{3}})                                     # pytest
    )[\s>│|]*+){{0,10}}""",
    re.VERBOSE,
)
_RANK = re.compile(r"\[rank\d+\]")


class Prefix(NamedTuple):
    """What stands before a line's own words. Each part is empty where the line has none."""

    level: str
    writer: str
    """The container, process and rank that wrote the line."""
    origin: str
    """The source file that logged it."""
    length: int


def prefix_of(line: str) -> Prefix:
    """The prefix of a line, with any indentation."""
    match = _PREFIX.match(line)
    assert match is not None  # every part is optional
    writer = (match["service"] or match["pod"] or "") + (match["process"] or "")
    if "[rank" in line and (rank := _RANK.search(line, 0, match.end())):
        writer += rank[0]
    return Prefix(match["level"] or "", writer, match["origin"] or "", match.end())
