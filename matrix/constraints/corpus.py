"""The conformance corpus in ``probes/cases/``."""

import json
import re
from functools import cache
from typing import Any

from ..paths import bundled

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


def _stored() -> list[dict[str, Any]]:
    files = sorted((bundled("probes") / "cases").glob("*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_bytes().splitlines()]


def load() -> list[dict[str, Any]]:
    """Every case, ready for ``Lab.judge``: each valid JSON text has become the list of its spellings."""
    cases = _stored()
    for case in cases:
        if case["kind"] in ("json", "json_object"):
            case["valid"] = [list(dict.fromkeys((text, *spellings(text)))) for text in case["valid"]]
    return cases


@cache
def features() -> dict[str, str]:
    """The feature that each case tests, by the case's id."""
    return {case["id"]: case["feature"] for case in _stored()}
