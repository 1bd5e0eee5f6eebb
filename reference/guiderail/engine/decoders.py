"""Small byte automata that read one character of a set, as UTF-8 or as JSON spells it."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

from ..limits import spend
from ..syntax import charset
from ..syntax.charset import CharSet
from ..syntax.expr import Spelling

# A plan spells a number digit by digit. Each step lists, for each value of its digit, the bytes that stand for it.
_Step = tuple[bytes, ...]
_Plan = tuple[_Step, ...]


def _bytes_from(first: int, count: int) -> _Step:
    return tuple(bytes([first + digit]) for digit in range(count))


_LOWER_HEX = tuple(b"%x" % digit for digit in range(16))
_HEX = tuple(bytes({*digit, *digit.upper()}) for digit in _LOWER_HEX)
_TAIL = _bytes_from(0x80, 64)
_ESCAPE: _Plan = ((b"\\",), (b"u",))
_PLANS: dict[str, _Plan] = {
    "utf8-2": (_bytes_from(0xC0, 32), _TAIL),
    "utf8-3": (_bytes_from(0xE0, 16), _TAIL, _TAIL),
    "utf8-4": (_bytes_from(0xF0, 8), _TAIL, _TAIL, _TAIL),
    "escape": (*_ESCAPE, _HEX, _HEX, _HEX, _HEX),
    "lower-escape": (*_ESCAPE, _LOWER_HEX, _LOWER_HEX, _LOWER_HEX, _LOWER_HEX),
    "pair": (*_ESCAPE, (b"dD",), _HEX[8:12], _HEX, _HEX, *_ESCAPE, (b"dD",), _HEX[12:], _HEX, _HEX),
}
_UTF8 = {"utf8-2": (0x80, 0x800), "utf8-3": (0x800, 0x10000), "utf8-4": (0x10000, charset.ESCAPED)}
_SHORT_ESCAPES = dict(zip('"\\\b\f\n\r\t', b'"\\bfnrt'))
_LONG_CONTROLS = charset.subtract((0, 0x20), charset.of("".join(_SHORT_ESCAPES)))
_UNESCAPED = charset.subtract(charset.ANY, charset.union((0, 0x20), charset.of('"\\')))
_ALL = (0, 2 * charset.ESCAPED)
_NOT_ALWAYS_PLAIN = charset.union((0, 0x20), charset.of('"\\/'), (0x7F, _ALL[1]))
_ESCAPABLE = {Spelling.JSON: _ALL, Spelling.JSON_PATTERN: _NOT_ALWAYS_PLAIN, Spelling.JSON_KEY: _NOT_ALWAYS_PLAIN}
_FIRST_STATE = 1 + 3 * 128
"""Its most words: every other byte of ASCII, a backslash, and each byte that starts a longer character."""

_Span = tuple[int, int, int]


class _State:
    """A state of a decoder. One with no edges is the end of the character."""

    def __init__(self, edges: dict[int, _State]) -> None:
        spend(4 + len(edges))
        self.edges = edges
        self.spans: list[tuple[int, int, _State]] = []
        for byte in sorted(edges):
            joins = self.spans and self.spans[-1][1] == byte - 1 and self.spans[-1][2] is edges[byte]
            self.spans.append((self.spans.pop()[0] if joins else byte, byte, edges[byte]))


_END = _State({})


@lru_cache(maxsize=2048)
def _spell(numbers: CharSet, plan: str, position: int) -> _State:
    steps = _PLANS[plan]
    if position == len(steps):
        return _END
    weight = 1
    for later in steps[position + 1 :]:
        weight *= len(later)
    edges = {}
    for digit in sorted({d for low, end in charset.spans(numbers) for d in range(low // weight, -(-end // weight))}):
        rest = _spell(charset.window(numbers, digit * weight, weight), plan, position + 1) if weight > 1 else _END
        edges.update(dict.fromkeys(steps[position][digit], rest))
    return _State(edges)


def _merge(states: list[_State]) -> _State:
    if len(states) == 1:
        return states[0]
    targets: dict[int, list[_State]] = {}
    for state in states:
        for byte, target in state.edges.items():
            targets.setdefault(byte, []).append(target)
    return _State({byte: _merge(each) for byte, each in targets.items()})


def _escapes(chars: CharSet, spelling: Spelling) -> list[_State]:
    short = _SHORT_ESCAPES if spelling is Spelling.JSON_KEY else {**_SHORT_ESCAPES, "/": ord("/")}
    forced = charset.window(chars, charset.ESCAPED, charset.ANY[-1])
    either = charset.union(chars, forced)
    letters = {letter: _END for char, letter in short.items() if charset.contains(either, ord(char))}
    found = [_State({ord("\\"): _State(letters)})] if letters else []
    if spelling is Spelling.JSON_KEY:
        numbered = {
            "lower-escape": charset.union(charset.intersect(chars, _LONG_CONTROLS), charset.window(forced, 0, 0x10000))
        }
    else:
        if spelling is Spelling.JSON_PATTERN:
            chars = charset.subtract(chars, (0x20, 0x7F))
        chars = charset.union(chars, forced)
        numbered = {"escape": charset.window(chars, 0, 0x10000), "pair": charset.window(chars, 0x10000, 0x100000)}
    return found + [_spell(numbers, plan, 0) for plan, numbers in numbered.items() if numbers]


def special_bytes(token: int) -> bytes:
    """Return the bytes that stand for a special token in a program and in a trie."""
    code = charset.SPECIAL + token
    return bytes([0xF0 | code >> 18, *(0x80 | code >> shift & 63 for shift in (12, 6, 0))])


def unescaped(chars: CharSet, spelling: Spelling) -> CharSet:
    """Return those of `chars` that the spelling writes as their own UTF-8."""
    return chars if spelling is Spelling.UTF8 else charset.intersect(chars, _UNESCAPED)


@lru_cache(maxsize=256)
def _longer_forms(wide: CharSet, escapable: CharSet, spelling: Spelling) -> tuple[list[_Span], array[int]]:
    """Return the first state's spans for all that takes more than one byte, and the states behind them.

    Most sets differ only in their ASCII. So the first state is given room for any of that, and the others are shared.
    """
    parts = [_spell(part, plan, 0) for plan, span in _UTF8.items() if (part := charset.intersect(wide, span))]
    if spelling is not Spelling.UTF8 and (escapes := _escapes(escapable, spelling)):
        parts.append(_merge(escapes))
    first = [span for part in parts for span in part.spans]  # no two parts start with the same byte
    rows, offsets, size = [first], {_END: 0}, _FIRST_STATE
    for row in rows:
        for _, _, target in row:
            if target not in offsets:
                offsets[target] = size
                size += 1 + 3 * len(target.spans)
                rows.append(target.spans)
    spend(20 + size // 6)
    spans, *others = [[(low, high, offsets[target]) for low, high, target in row] for row in rows]
    return spans, array("i", [word for row in others for word in _words(row)])


def _words(spans: list[_Span]) -> list[int]:
    return [len(spans), *chain.from_iterable(spans)]


@lru_cache(maxsize=512)
def decoder(chars: CharSet, spelling: Spelling = Spelling.UTF8) -> Sequence[int]:
    """Return the automaton for a set that is not empty.

    Each state is a count and that many (first byte, last byte, offset of the next state); offset 0 ends the character.
    """
    narrow, wide = charset.split(unescaped(chars, spelling), 128)
    escapable = charset.NONE if spelling is Spelling.UTF8 else charset.intersect(chars, _ESCAPABLE[spelling])
    spend(15)
    longer, rest = _longer_forms(wide, escapable, spelling)
    words = array("i", _words(sorted([*longer, *[(low, end - 1, 0) for low, end in charset.spans(narrow)]])))
    return words + array("i", bytes(4 * (_FIRST_STATE - len(words)))) + rest if rest else words
