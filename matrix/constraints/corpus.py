"""The conformance corpus in ``probes/cases/``."""

import json
import re
from dataclasses import replace
from functools import cache

from ..paths import bundled
from .case import Case

_STRING_OR_GAP = re.compile(r'"(?:[^"\\]|\\.)*+"|\s*[,:]\s*|\s+')


def spellings(text: str) -> list[str]:
    """The ordinary ways to write one JSON text: with ``, `` and ``: ``, then with no spaces.

    Keys keep their order, and strings and numbers are left as they are written.
    """

    def spelled(gap: str) -> str:
        def respell(found: re.Match[str]) -> str:
            token = found[0].strip()
            return token + gap if token in (",", ":") else token

        return _STRING_OR_GAP.sub(respell, text)

    return list(dict.fromkeys((spelled(" "), spelled(""))))


def _spelt_out(case: Case) -> Case:
    valid = [list(dict.fromkeys((text, *spellings(text)))) for text, *_ in case.valid]
    return replace(case, valid=valid) if case.constraint.kind.is_json else case


@cache
def load() -> tuple[Case, ...]:
    """Every case, with each valid JSON text in all its spellings."""
    files = sorted((bundled("probes") / "cases").glob("*.jsonl"))
    lines = (line for file in files for line in file.read_bytes().splitlines())
    return tuple(_spelt_out(Case.from_dict(json.loads(line))) for line in lines)


@cache
def features() -> dict[str, str]:
    """The feature that each case tests, by the case's id."""
    return {case.id: case.feature for case in load()}
