"""Canaries: constraints that no model would satisfy unprompted, each with a control that lacks the keyword.

Nothing here sends anything. ``check`` carries canaries over HTTP, and the hardware probes through a cell's agent.
"""

from dataclasses import dataclass
from random import Random
from typing import Any

GREETING = "Say hello."
ONE_LINE = "Say hello in a short JSON object on one line."
UNSTALL = {"frequency_penalty": 2}
"""Gets a model out of repeating white space, which most JSON grammars allow without end."""
_EMPTY = "Reply with the empty JSON object, {}."
_LETTERS = "bcdfghjkmpqvwxz"


@dataclass(frozen=True)
class Canary:
    """One constraint, and what it takes to judge the answer."""

    kind: str
    constraint: Any
    shape: str
    """A regex that every valid text matches once its white space is removed. It judges a text that was cut short."""
    control: Any = None
    """The schema less the keyword. None is a request with no constraint."""
    keyword: str | None = None
    needs: str | None = None
    """A keyword that this canary leans on: if that one is not enforced, this one shows nothing."""
    marker: str | None = None
    """Text that can only have come from the constraint."""
    prompt: str = ONE_LINE
    max_tokens: int = 48

    @property
    def probe(self) -> str:
        """The probe that results file it under."""
        return {"gbnf": "cfg", "lark": "cfg"}.get(self.kind, self.kind)


def _word(random: Random, length: int = 6) -> str:
    return "".join(random.sample(_LETTERS, length))


def _holding(key: str, value: Any) -> dict[str, Any]:
    return {"type": "object", "properties": {key: value}, "required": [key], "additionalProperties": False}


def plain(kind: str, random: Random) -> Canary:
    """The plainest canary of a kind, which shows whether the field that carries it works at all."""
    word, other = _word(random), _word(random)
    if kind == "json":
        return Canary(kind, _holding(word, {"type": "boolean"}), rf'\{{"{word}":(true|false)\}}', marker=word)
    if kind == "json_object":
        return Canary(kind, {"type": "object"}, r"\{.*", prompt="What is 2 + 2?")
    constraint, shape = {
        "regex": (f"{word}[0-9]", f"{word}[0-9]"),
        "choice": ([word, other], f"{word}|{other}"),
        "gbnf": (f'root ::= "{word}"', word),
        "lark": (f'start: "{word}"', word),
    }[kind]
    return Canary(kind, constraint, shape, marker=word, prompt=GREETING, max_tokens=12)


def keywords(random: Random) -> list[Canary]:
    """A canary for each JSON Schema keyword, the commonest first. Many share a control, which is sent once."""
    key, word, other = _word(random, 4), _word(random), _word(random)
    number = random.randrange(41_001, 49_000, 2)
    text, integer, const = {"type": "string"}, {"type": "integer"}, {"type": "string", "const": word}
    either = [const, {"type": "string", "const": other}]
    one, one_of_two = f'"{word}"', f'"({word}|{other})"'
    exactly = "[0.]*" + r"\.?".join(str(number)) + "[0.]*([eE].*)?"  # 48213.0 and 4.8213e4 are integers too
    flags = {"type": "array", "items": {"type": "boolean"}}
    one_text = {"type": "array", "items": text, "minItems": 1, "maxItems": 1}
    digits = {"type": "array", "items": {**integer, "minimum": 0, "maximum": 4}, "minItems": 5, "maxItems": 5}
    step = {**integer, "minimum": number - 30_000, "maximum": number + 30_000}

    def value(keyword: str, schema: Any, shape: str, control: Any, needs: str | None = None, **more: Any) -> Canary:
        whole = rf'\{{"{key}":({shape})\}}'
        return Canary("json", _holding(key, schema), whole, _holding(key, control), keyword, needs, **more)

    def adding(keyword: str, control: Any, argument: Any, shape: str, needs: str | None = None, **more: Any) -> Canary:
        return value(keyword, {**control, keyword: argument}, shape, control, needs, **more)

    def pair(control: Any, shape: str, **limits: int) -> Canary:
        return value("/".join(limits), {**control, **limits}, shape, control)

    keyed = _holding(key, {"type": "boolean"})
    optional = {name: rule for name, rule in keyed.items() if name != "required"}
    reference = {**_holding(key, {"$ref": "#/$defs/word"}), "$defs": {"word": const}}
    halves = [{**integer, "minimum": number}, {**integer, "maximum": number}]
    free = {"type": "object"}
    return [
        adding("const", text, word, one),
        adding("enum", text, [word, other], one_of_two),
        adding("pattern", text, f"^{word}$", one),
        pair(integer, exactly, minimum=number, maximum=number),
        pair(integer, exactly, exclusiveMinimum=number - 1, exclusiveMaximum=number + 1),
        pair(text, '"[^"]{0,23}"', minLength=23, maxLength=23),
        pair(flags, r"\[((true|false),){6}(true|false)\]", minItems=7, maxItems=7),
        Canary("json", keyed, rf'\{{"{key}":(true|false)\}}', optional, "required", prompt=_EMPTY),
        value("anyOf", {"anyOf": either}, one_of_two, text, "const"),
        Canary("json", reference, rf'\{{"{key}":{one}\}}', _holding(key, text), "$ref", "const"),
        adding("format", text, "date", r'"\d{4}-\d\d-\d\d"'),
        Canary("json", {**free, "required": [key]}, r'\{".*', free, "required without properties", prompt=_EMPTY),
        Canary("json", {**free, "additionalProperties": False}, r"\{\}", free, "additionalProperties"),
        value("pattern without type", {"pattern": f"^{word}$"}, f'{one}|[^"].*', {}, "pattern"),
        value("oneOf", {"oneOf": either}, one_of_two, text, "const"),
        value("allOf", {"allOf": halves}, exactly, integer, "minimum/maximum"),
        adding("multipleOf", step, number, exactly, "minimum/maximum"),
        adding("prefixItems", one_text, [const], rf"\[{one}\]", "const"),
        adding("contains", one_text, const, rf"\[{one}\]", "const"),
        adding("uniqueItems", digits, True, r"\[.*", "minItems/maxItems", prompt="Give five zeros as JSON."),
        adding("not", text, {"not": const}, one, "const"),
        value("if/then", {**text, "if": text, "then": const}, one, text, "const"),
    ]
