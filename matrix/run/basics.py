"""The constraints behind the support table. They are plain on purpose: the corpus holds the hard ones."""

from typing import Any

from ..constraints.corpus import spellings

REGEX = {
    "kind": "regex",
    "constraint": "[A-Z]{2}-[0-9]{2}(é|ü)?",
    "valid": ["AB-12", "XY-07é"],
    "invalid": ["ab-12", "AB-123", "AB-12è"],
}
# Keys are in alphabetical order, because some releases keep the order of the schema and others sort it.
JSON = {
    "kind": "json",
    "constraint": {
        "type": "object",
        "properties": {"age": {"type": "integer"}, "name": {"type": "string"}},
        "required": ["age", "name"],
    },
    "valid": [spellings('{"age": 31, "name": "Zoé"}'), spellings('{"age": 0, "name": "Al"}')],
    # In both spellings, or a backend that takes only one would block these for the wrong reason.
    "invalid": [*spellings('{"age": 31}'), *spellings('{"age": "x", "name": "Zoé"}')],
}
CHOICE = {"kind": "choice", "constraint": ["yes", "no", "café"], "valid": ["yes", "café"], "invalid": ["cafe", "not"]}
_ORDERS = {"valid": ["hot tea", "iced café"], "invalid": ["hot", "iced cafe"]}
LARK = {"kind": "lark", "constraint": 'start: heat drink\nheat: "hot " | "iced "\ndrink: "tea" | "café"\n', **_ORDERS}
GBNF = {
    "kind": "gbnf",
    "constraint": 'root ::= heat drink\nheat ::= "hot " | "iced "\ndrink ::= "tea" | "café"\n',
    **_ORDERS,
}
LARK_IMPORTS = {
    "kind": "lark",
    "constraint": "start: line\nline: word WS word WS word -> triple\nword: /[A-Za-z]+/  # letters only\n%import common.WS\n",  # noqa: E501
    "valid": ["I am here", "Cats chase mice"],
    "invalid": ["Cats chase", "Cats chase 3"],
}

STEERED: list[tuple[str, str, dict[str, Any], str]] = [
    (probe, prefix + endpoint, case, endpoint)
    for probe, prefix, case in (
        ("regex", "", REGEX),
        ("json", "", JSON),
        ("choice", "", CHOICE),
        ("cfg", "lark/", LARK),
        ("cfg", "gbnf/", GBNF),
    )
    for endpoint in ("completions", "chat")
] + [("cfg", "lark-imports/completions", LARK_IMPORTS, "completions")]
"""Each one's probe, variant, case and endpoint."""

MALFORMED: dict[str, dict[str, Any]] = {
    "regex": {"kind": "regex", "constraint": "(a"},
    "json": {"kind": "json", "constraint": {"$ref": "#/$defs/missing"}},
    "cfg": {"kind": "gbnf", "constraint": 'root ::= ("a"'},
}
OTHER_ERA: dict[str, dict[str, Any]] = {"regex": REGEX, "json": JSON, "choice": CHOICE, "grammar": GBNF}
SAMPLES: dict[str, tuple[str, list[dict[str, Any]]]] = {
    "regex": ("Invent a ticket code.", [REGEX]),
    "json": ("Anna is 31. Give her age and name as JSON.", [JSON]),
    "cfg": ("What do you drink on a cold day?", [GBNF, LARK]),
}
"""A prompt for the real model, and the constraints to try until the server takes one."""
