"""Outside text drives no terminal and no CI runner, whichever command prints it."""

import json
import re
from pathlib import Path

import pytest

from guidecheck.util.terminal import inert

from ..live.fakes import guided
from ..report.samples import record, write

HOSTILE = "\x1b[31mx\n::error::y\r ::stop-commands::z ##[error]a ##vso[task]b \x9b2J \u202e"
OBEYED = re.compile(r"(?m)[\x1b\x9b\r\u202e]|^\s*::|##(vso)?\[")


def test_json_keeps_its_meaning():
    line = inert(json.dumps([HOSTILE]))
    assert (json.loads(line), OBEYED.search(line)) == ([HOSTILE], None)


def test_a_line_cannot_start_a_command_but_a_grammar_may_hold_colons():
    assert (inert(" ::error::x"), inert('root ::= "é"')) == (r" \u003a:error::x", 'root ::= "é"')


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (("diff", "old", "new"), 1),
        (("diff", "old", "new", "--markdown"), 1),
        (("diff", "old", "new", "--json"), 1),
        (("report", "new", "--out", HOSTILE + "site"), 0),
        (("merge", "new", "--out", HOSTILE + "site"), 0),
        (("diff", HOSTILE, HOSTILE), 2),
        (("diagnose", HOSTILE + "missing"), 2),
        (("diagnose", "log"), 1),
        (("try", HOSTILE, "--as", "json", "--url", "URL"), 2),
        (("try", "a.regex", "--url", "URL"), 1),
        (("check", "--url", "URL"), 1),
        (("list", HOSTILE), 2),
        (("list", "--" + HOSTILE), 2),
        (("recommend", "--gpu", HOSTILE), 2),
    ],
)
def test_commands(guidecheck, serve, arguments, code):
    names = {"vllm": HOSTILE, "backend": "::error::" + HOSTILE, "variant": HOSTILE}
    write(Path("old"), [record(**names)])
    write(Path("new"), [record(outcome="leaks", detail=HOSTILE, **names)])
    url = serve(intercept=lambda body: guided(body) and (400, HOSTILE)).url
    files = {HOSTILE: "{", "a.regex": "a", "log": "OddError: a " + HOSTILE.replace("\n", " ").replace("\r", " ")}
    run = guidecheck(*(url if word == "URL" else word for word in arguments), files=files)
    assert (run.code, OBEYED.findall(run.out + run.err)) == (code, [])
    assert "x" in run.out + run.err
