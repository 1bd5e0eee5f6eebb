"""The fixed text around calls and values, as regexes that mean the same to the mask and to the reader."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

NAME, ID = "{name}", "{id}"
MASKED_GAP, READ_GAP = r"(?: |\n[ \t]{0,16})?", r"[ \t\r\n]{0,128}"
"""The white space between two pieces. The mask allows little, since a model that it holds back fills all there is."""
_BESIDE_A_MARKER = r"[ \n]?"
ENDLESS_GAP = r"[ \t\r\n]*"
ANY_NAME = r'[^\s"<>()\[\]{}]{1,256}'
ANY_ID = r"[\w-]{1,64}"

_SLOT = r"\{(?:name|id|kind|string)\}"
_PIECE = re.compile(
    rf"""<(?:{_SLOT}|[^<>{{}}])*>?    # a marker, or as much of it as stands before a key
    |\[[A-Z_]+\]
    |"[^"<>]*"
    |(?:{_SLOT}|[^\s<>{{}}\[\](),;:"])(?:{_SLOT}|[^\s<>{{}}\[\](),;])*>?
    |\S""",
    re.VERBOSE,
)
_ARGUMENTS_KEYS = ('"arguments"', '"parameters"')
_OPTIONAL_PREFIX = "functions."


def pieces(frame: str) -> list[str]:
    """Return a frame's markers, words and punctuation."""
    return _PIECE.findall(frame)


def is_marker(piece: str) -> bool:
    """Tell whether a piece is one that prose does not hold."""
    return piece.startswith("<") or (piece.startswith("[") and len(piece) > 2)


def literal(text: str) -> str:
    """Return the regex of a text."""
    return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)


def _piece(piece: str, slots: dict[str, str]) -> str:
    prefix = _OPTIONAL_PREFIX if piece.startswith(_OPTIONAL_PREFIX + NAME) else ""
    parts = re.split(f"({_SLOT})", piece[len(prefix) :])
    spelt = "".join(slots.get(part[1:-1], part) if place % 2 else literal(part) for place, part in enumerate(parts))
    return f"(?:{literal(prefix)})?{spelt}" if prefix else spelt


def _masked_gap(before: str, after: str) -> str:
    if after in (":", ","):
        return ""
    return _BESIDE_A_MARKER if before == ":" or is_marker(before) or is_marker(after) else MASKED_GAP


@lru_cache(maxsize=1024)
def pattern(frame: str, gap: str, **slots: str) -> str:
    """Return the regex of a frame, with a gap between any two pieces and each slot replaced by its regex.

    A call that is a JSON object may begin with its `type`, end with its `id` and say `parameters` for `arguments`. The
    mask allows those only where no marker stands beside them, as Llama and Mistral write them.
    """
    own, is_masked = pieces(frame), gap == MASKED_GAP
    spelt = [_piece(piece, {"id": ANY_ID, **slots}) for piece in own]
    for place, piece in enumerate(() if is_masked and any(map(is_marker, own)) else own):
        if piece in _ARGUMENTS_KEYS:
            spelt[place] = f"(?:{'|'.join(_ARGUMENTS_KEYS)})"
        elif own[place : place + 2] == ["{", '"name"']:
            spelt[place] += f'(?:{gap}"type":{gap}"function",)?'
        elif piece == "}":
            spelt[place] = rf'(?:,{gap}"id":{gap}"{ANY_ID}"{gap})?\}}'
    gaps = [_masked_gap(*pair) if is_masked else gap for pair in zip(own, own[1:])]
    return "".join(map(str.__add__, [gap if frame[:1].isspace() else "", *gaps], spelt))


def joined(own: Sequence[str]) -> str:
    """Return the frame of some pieces."""
    return " ".join(own)
