"""Full-sized grammars, each with a long seeded text in which no statement is a copy of another."""

from __future__ import annotations

import pkgutil
import re
from pathlib import Path
from random import Random

_LENGTH = 10_000
"""Characters in a text: over 2,000 tokens."""
WORDS = (
    "account amount balance buffer cache client count customer delay entry error factor field format height index item "
    "label length limit margin message number offset order origin owner packet price queue record region report result "
    "score sender status stock target total value vendor weight width window"
)

# A text grows from its first template: each <name> becomes one of that name's options, and only the first deep down.
_Templates = dict[str, list[str]]
_PROSE: _Templates = {
    "start": ["<line><line>\n", "<line><line><line><line>\n", "<line>\n---\n"],
    "line": ["The <words>, and its <words>.\n", "A <words> (<number>) is no <words>!\n"],
}
_SQL: _Templates = {
    "start": [
        *["<query>;\n"] * 3,
        "-- <words>\nWITH <name> AS (<query>)\n<query>;\n",
        "INSERT INTO <name> (<name>, <name>) VALUES (<value>, '<words>'), (<number>, NULL);\n",
        "UPDATE <name> SET <name> = <value> WHERE <test>;\n",
        "CREATE TABLE <name> (<name> INTEGER PRIMARY KEY, <name> VARCHAR(<number>) NOT NULL);\n",
    ],
    "query": [
        "SELECT <name> FROM <name>",
        "SELECT <value>, <value> AS <name>\nFROM <name> WHERE <test>\nORDER BY <name> DESC LIMIT <number>",
        "SELECT a.<name>, count(*)\nFROM <name> a LEFT JOIN <name> b ON <test>\nGROUP BY <name> HAVING <test>",
    ],
    "test": [
        *("<value> = <value>", "<name> >= <number>", "<test> AND <test>", "(<test> OR <test>)", "<name> IN (<query>)"),
        *("<name> LIKE '%<word>%'", "<name> IS NOT NULL", "<value> BETWEEN <number> AND <number>"),
    ],
    "value": [
        *("<name>", "<name>", "b.<name>", "<number>", "'<words>'", "sum(<value>)", "<value> * (<value> - <number>)"),
        "CASE WHEN <test> THEN <value> ELSE <value> END",
    ],
}
_C: _Templates = {
    "start": [
        "/* <words> */\nstatic int <name>(const char *<name>, int <name>) <block>\n",
        "void <name>(struct <name> *<name>) <block>\n",
        "struct <name> {\n  int <name>;\n  double <name>[<number>];\n};\n",
    ],
    "block": ["{\n  <statement>\n}", "{\n  <statement>\n  <statement>\n  <statement>\n}"],
    "statement": [
        *("<name> = <value>;", "int <name> = <value>;", "return <value>;", "<name>-><name> += <value>; // <words>"),
        *('printf("<words>: %d\\n", <value>);', "if (<test>) <block>", "if (<test>) <block> else <block>"),
        *("for (int i = 0; i < <name>; i++) <block>", "while (<test>) <block>"),
    ],
    "test": ["<value> < <value>", "<name> != <number>", "!<name>", "<test> && <test>"],
    "value": [
        *("<name>", "<name>", "<number>", "<name>[<value>]", "<name>(<value>, &<name>)", "<name>.<name>"),
        *("<value> + <value>", "(<value> - <number>) * <name>"),
    ],
}
_PYTHON: _Templates = {
    "start": [
        "def <name>(<name>, <name>=None):<block>",
        "class <name>(<name>):\n<INDENT>def <name>(self, *<name>):<block><DEDENT>",
        "from <name>.<name> import <name>\n",
    ],
    "block": ["\n<INDENT><statement><DEDENT>", "\n<INDENT><statement><statement><statement><DEDENT>"],
    "statement": [
        *("<name> = <value>\n", "self.<name> += <value>  # <words>\n", "return <value>\n", "<name>.<name>(<value>)\n"),
        *("if <test>:<block>", "if <test>:<block>else:<block>", "for <name> in <value>:<block>"),
        *("with <name>(<value>) as <name>:<block>", "try:<block>except <name>:<block>"),
    ],
    "test": ["<value> < <value>", "<name> is None", "not <name>", "<test> and <test>", "<name> in <value>"],
    "value": [
        *("<name>", "<name>", "<number>", '"<words>"', "<name>[<value>]", "<name>(<value>, <name>=<value>)"),
        *("self.<name>", "<value> + <value>", "[<value> for <name> in <name> if <test>]", '{"<word>": <value>}'),
    ],
}
_COMMON: _Templates = {
    "word": WORDS.split(),
    "words": ["<word> <word>", "<word> of the <words>", "<word> for each <word> in <words>"],
    "name": ["<word>", "<word>", "<word>_<word>"],
    "number": ["1", "2", "10", "64", "255", "1000"],
}


def _text(templates: _Templates) -> str:
    random, known = Random(0), {**_COMMON, **templates}

    def grow(name: str, depth: int) -> str:
        option = random.choice(known[name]) if depth < 7 or name in ("word", "number") else known[name][0]
        return re.sub("<([a-z]+)>", lambda found: grow(found[1], depth + 1), option)

    text = ""
    while len(text) < _LENGTH:
        text += grow("start", 0)
    return text


def python_grammar() -> str:
    """Return lark's own Python grammar, with literals for the two terminals that it leaves to an indenter."""
    source = (pkgutil.get_data("lark", "grammars/python.lark") or b"").decode()
    literals = '_INDENT: "<INDENT>"\n_DEDENT: "<DEDENT>"'
    return "start: file_input\n" + source.replace("%declare _INDENT _DEDENT", literals)


def _without_lark_extras(source: str) -> str:
    """Respell the Python grammar for engines that lack templates, priorities, lookarounds and lazy repeats."""
    prefix = "(?i:[ubf]?r?|r[ubf])"
    short = "|".join(rf"{quote}([^{quote}\\\n]|\\.)*{quote}" for quote in "\"'")
    long = "|".join(rf"{quote * 3}({quote}{{0,2}}([^{quote}\\]|\\(.|\n)))*{quote * 3}" for quote in "\"'")
    source = re.sub(r"(?m)^STRING:.*", lambda _: f"STRING: /{prefix}({short})/", source)
    source = re.sub(r"(?m)^LONG_STRING:.*", lambda _: f"LONG_STRING: /{prefix}({long})/", source)
    source = re.sub(r"(?m)^(comprehension|_?cs_list)\{.*", "", source)
    source = re.sub(r"comprehension\{(\w+)\}", r"(\1 comp_fors [comp_if])", source)
    return re.sub(r"(?m)^(\w+)\.2:", r"\1:", source).replace("/(?![1-9])/", "")


def rows() -> list[dict[str, object]]:
    """Return the grammars as the rows of a corpus."""
    own = {"prose": _PROSE, "sql": _SQL, "c-like": _C}
    folder = Path(__file__).with_name("lark")
    listed: list[dict[str, object]] = [
        {"id": name, "grammar": (folder / f"{name}.lark").read_text(), "text": _text(templates)}
        for name, templates in own.items()
    ]
    python = python_grammar()
    return [
        *listed,
        {"id": "python", "grammar": python, "for_peers": _without_lark_extras(python), "text": _text(_PYTHON)},
    ]
