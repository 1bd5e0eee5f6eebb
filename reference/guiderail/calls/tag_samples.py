"""Having a structural tag write calls."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from ..schema.parameters import NOTATIONS
from .learning import NAMES, Sample

Node = dict[str, Any]


def _arguments(style: str, arguments: dict[str, Any]) -> str:
    if style not in NOTATIONS:
        return json.dumps(arguments) if style == "json" else ""
    notation, parameters = NOTATIONS[style], []
    edge = "\n" if notation.line_feeds else ""
    for key, value in arguments.items():
        is_string = isinstance(value, str)
        between = notation.between.format(
            string=str(is_string).lower(), kind="string" if is_string else "number", gap=""
        )
        text = value if is_string else json.dumps(value)
        parameters.append(notation.opening + key + between + edge + text + edge + notation.closing)
    return "\n".join(parameters)


def _text(node: Node, samples: Sequence[Sample]) -> str:
    """Return the least text of a node that holds those of the calls which it can."""
    kind, holds_calls = node.get("type", "tag"), NAMES[0] in json.dumps(node)
    if kind in ("const_string", "token"):
        return str(node.get("value", node.get("token")))
    if kind == "json_schema":
        return _arguments(node.get("style", "json"), samples[0].arguments)
    if kind == "regex":
        return "0" if re.fullmatch(node["pattern"], "0") else ""
    if kind == "sequence":
        return "".join(_text(each, samples) for each in node["elements"])
    if kind == "or":
        return max((_text(each, samples) for each in node["elements"]), key=lambda text: NAMES[0] in text)
    if kind == "tag":
        end = node["end"][0] if isinstance(node["end"], list) else node["end"]
        begin, end = (edge if isinstance(edge, str) else _text(edge, samples) for edge in (node["begin"], end))
        return begin + _text(node["content"], samples) + end
    if "tags" not in node:
        return _text(node["content"], samples) if holds_calls and "content" in node else ""
    own = [[tag for tag in node["tags"] if sample.name in json.dumps(tag["begin"])] for sample in samples]
    if not all(own):
        return next((_text(tag, samples) for tag in node["tags"] if NAMES[0] in json.dumps(tag)), "")
    return str(node.get("separator") or "").join(_text(tags[0], [sample]) for tags, sample in zip(own, samples))


def write(tag: Node, samples: Sequence[Sample]) -> str:
    """Return some calls as a tag has them, which was made to force a call of the sample tools."""
    try:
        return _text(tag["format"], samples).strip()
    except (LookupError, TypeError, re.error):  # a kind of node that no model's syntax has needed
        return ""
