"""A program's nodes, data and texts as they are written, and the nodes that read bytes."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate, repeat
from json.encoder import encode_basestring
from struct import Struct

import numpy as np

from ..limits import MAX_PROGRAM_WORDS, UNBOUNDED, ConstraintError, spend
from ..syntax import charset
from ..syntax.charset import CharSet
from ..syntax.dfa import Dfa
from ..syntax.expr import (
    Spelling,
)
from . import layout as at
from .decoders import decoder, unescaped
from .jit import Array, kernels

_MAX_SLICES = 256
_UNBRANCHED = 5
"""Up to this many options are quicker to assemble one by one."""
_UTF8 = Spelling.UTF8
_pack_node = Struct("4i").pack
_DIGITS = (ord("0"), ord("9") + 1)
_CASES = ((ord("a"), ord("z") + 1), (ord("A"), ord("Z") + 1))


@lru_cache(maxsize=512)
def _slice_for(chars: CharSet, spelling: Spelling) -> CharSet:
    """Return the slice for a run of `chars`. Only most letters, or the digits, cover enough tokens to get one."""
    wordy = any(charset.size(charset.intersect(chars, case)) > 13 for case in _CASES)
    return unescaped(chars, spelling) if wordy or charset.intersect(chars, _DIGITS) == _DIGITS else charset.NONE


@lru_cache(maxsize=1024)
def _reads_whole(chars: CharSet, run: CharSet) -> bool:
    """Tell whether a node that reads `chars` has all of a run, and no other character that may start as one does."""
    return charset.intersect(chars, run) == run and charset.split(run, 128)[1] in ((), charset.split(chars, 128)[1])


def _encoded(text: str, spelling: Spelling) -> bytes | None:
    """Return the bytes of a text, or None if it has a lone surrogate, which no output holds."""
    try:
        return (text if spelling is Spelling.UTF8 else encode_basestring(text)[1:-1]).encode()
    except UnicodeEncodeError:
        return None


class NodeWriter:
    """Emits nodes back to front: each method takes the node that follows and returns the node to start at."""

    def __init__(self) -> None:
        self.nodes = array("i", [0] * at.PROGRAM + [at.RETURN, 0, 0, 0] + [at.DEAD, 0, 0, 0] + [at.ACCEPT, 0, 0, 0])
        self.data = array("i", [0])
        self.texts = bytearray()
        self.slices: dict[CharSet, int] = {}
        self.notes: list[tuple[int, int]] = []
        self._stored: dict[object, int] = {}
        self._floors: list[tuple[int, int, int]] = []  # a first node, an end, and their value in FLOORS
        self._endless: dict[int, CharSet] = {}  # nodes that can read every string of these characters

    def node(self, operation: int, a: int = 0, b: int = 0, after: int = 0) -> int:
        """Append a node, and return its address."""
        address = len(self.nodes)
        if address & 0xFF == 0:
            spend(0x100 // at.NODE_SIZE * 2)
            self._check_size()
        self.nodes.frombytes(_pack_node(operation, a, b, after))
        return address

    def _check_size(self) -> None:
        if len(self.nodes) + len(self.data) + len(self.texts) > MAX_PROGRAM_WORDS:
            raise ConstraintError(f"the constraint is too large: it compiles to over {MAX_PROGRAM_WORDS:,} words")

    def join(self) -> tuple[Array, int]:
        """Join the nodes and their data into one array."""
        self._check_size()
        end, count = len(self.nodes), len(self.nodes) // at.NODE_SIZE
        data_start = end + count
        parts = self.nodes, np.full(count, UNBOUNDED, np.int32), self.data, np.frombuffer(self.texts, np.uint8)
        code = np.concatenate(parts, dtype=np.int32)
        code[at.FLOORS] = end
        for first, last, floor in self._floors:
            code[end + first // at.NODE_SIZE : end + last // at.NODE_SIZE] = floor
        return code, data_start

    def _placeholder(self) -> int:
        return self.node(at.FORK, at.DEAD_NODE, 0, at.DEAD_NODE)

    def _redirect(self, placeholder: int, target: int) -> None:
        self.nodes[placeholder + at.NEXT] = target

    def _fork(self, targets: Sequence[int]) -> int:
        if len(targets) <= _UNBRANCHED:
            result = targets[-1] if targets else at.DEAD_NODE
            for target in targets[-2::-1]:
                result = self.node(at.FORK, target, 0, result)
            return result
        first, step = len(self.nodes), at.NODE_SIZE
        following = [*range(first + step, first + step * (len(targets) - 1), step), targets[-1]]
        return self._row(at.FORK, targets, repeat(0), following)[0]

    def _row(self, operation: int, a: Iterable[int], b: Iterable[int], after: Iterable[int]) -> range:
        """Append many nodes of one operation at once, and return their addresses."""
        first = len(self.nodes)
        self.nodes.frombytes(b"".join(map(_pack_node, repeat(operation), a, b, after)))
        spend((len(self.nodes) - first) // at.NODE_SIZE)
        self._check_size()
        return range(first, len(self.nodes), at.NODE_SIZE)

    def _store(self, words: Sequence[int]) -> int:
        self.data.extend(words)
        return len(self.data) - len(words)

    def _text(self, text: str, spelling: Spelling, after: int) -> int:
        raw = text.encode() if spelling is _UTF8 and text.isascii() else _encoded(text, spelling)
        if not raw:
            return at.DEAD_NODE if text else after
        place = self._stored.setdefault(raw, len(self.texts))
        if place == len(self.texts):
            self.texts += raw
        return self.node(at.TEXT, place, len(raw), after)

    def _one_of(self, texts: Sequence[str], spelling: Spelling, after: int) -> int:
        if len(texts) > _UNBRANCHED and spelling is Spelling.UTF8 and _encoded("".join(texts), spelling):
            words = sorted(set(map(str.encode, texts)))
            if len(words) > 1:
                return self._branched(words, after)
        return self._fork([self._text(text, spelling, after) for text in texts])

    def _branched(self, words: list[bytes], after: int) -> int:
        joined, address, stored = b"".join(words), len(self.nodes), len(self.texts)
        self.texts += joined
        spend(len(words))
        self._check_size()
        text = np.frombuffer(joined, np.uint8).astype(np.int32)
        starts = np.fromiter(accumulate(map(len, words), initial=0), np.int32, len(words) + 1)
        nodes = np.empty(3 * at.NODE_SIZE * len(words), np.int32)
        self.nodes.frombytes(nodes[: kernels().branch_words(nodes, text, starts, address, stored, after)].tobytes())
        return address

    def _char(self, chars: CharSet, spelling: Spelling, after: int, note: int = 0) -> int:
        if not chars:
            return at.DEAD_NODE
        place = self._stored.get((chars, spelling))
        if place is None:
            place = self._stored[chars, spelling] = self._store(decoder(chars, spelling))
            self._check_size()
        if not note and after in self._endless and _slice_for(chars, spelling):  # such as a name's first letter
            run = self._endless[len(self.nodes)] = charset.intersect(chars, self._endless[after])
            note = self._note(run, spelling, whole=_reads_whole(chars, run))
        return self.node(at.CHAR, place, note, after)

    def _note(
        self,
        chars: CharSet,
        spelling: Spelling,
        least: int = -1,
        most: int = UNBOUNDED,
        whole: bool = True,
        longest: int = UNBOUNDED,
        firm: bool = False,
    ) -> int:
        """Write a run note."""
        note = self._store((0, least, most, whole, longest, firm))
        plain = _slice_for(chars, spelling)
        if plain and (plain in self.slices or len(self.slices) < _MAX_SLICES):
            self.notes.append((note, self.slices.setdefault(plain, len(self.slices))))
        return note

    def _edge_notes(self, dfa: Dfa, state: int, spelling: Spelling, most: int = UNBOUNDED) -> list[int]:
        """Return for each edge of a state the note of the run that it has a share in, or 0."""
        edges, (run, longest) = dfa.edges[state], dfa.runs[state]
        if not run or not _slice_for(run, spelling):
            return [0] * len(edges)
        whole = any(_reads_whole(chars, run) for chars, _ in edges)
        note = self._note(run, spelling, -1, most, whole, longest)
        return [note if charset.intersect(run, chars) else 0 for chars, _ in edges]
