"""A vocabulary as one flat array: its bytes, its trie, and the slices that guides have asked for."""

from __future__ import annotations

import re
import threading
from collections.abc import Sequence

import numpy as np

from ..syntax.charset import CharSet
from . import layout as at
from .decoders import decoder
from .jit import Array, kernels

SLICE_WORDS = 8 << 20
"""Room for slices, 32 MB. When it is used up, later guides start on a fresh array."""


class TokenTable:
    """Builds and extends the array that the kernels call `v`."""

    def __init__(self, tokens: Sequence[bytes], stops: Sequence[int]) -> None:
        self._lock = threading.Lock()
        self._tokens = tokens
        self._slices: dict[CharSet, int] = {}
        self._words = (len(tokens) + 31) // 32
        self._lengths = np.fromiter(map(len, tokens), np.int32, len(tokens))
        self._sorted = np.array(sorted(np.flatnonzero(self._lengths).tolist(), key=tokens.__getitem__), np.int32)
        text = np.frombuffer(b"".join(tokens), np.uint8)
        self._trie_bound = at.TRIE_NODE * (len(text) + 1)
        self._slice_bound = at.SLICE_HEADER + 2 * self._trie_bound + len(text) + 3 * len(tokens) + 2048
        fixed_bound = at.VOCABULARY_HEADER + len(text) + 8 * (len(tokens) + 1) + 2 * self._trie_bound
        # Pages that are never written cost nothing, so the bounds can be generous.
        v = self._array = np.empty(fixed_bound + self._slice_bound + SLICE_WORDS, np.int32)
        self._top = at.VOCABULARY_HEADER
        v[at.TOKENS], v[at.WORDS], v[at.LONGEST] = len(tokens), self._words, self._lengths.max()
        v[at.BITS : at.BITS + 32] = (np.uint32(1) << np.arange(32, dtype=np.uint32)).view(np.int32)
        offsets = self._offsets = self._append(text) + np.concatenate([[0], np.cumsum(self._lengths)])
        self._first_bytes = v[offsets[self._sorted]]
        v[at.OFFSETS] = self._append(offsets)
        v[at.TRIE] = self._append_trie(self._sorted)
        v[at.TRIE_END] = self._top
        quotes = np.fromiter((token.count(b'"') for token in tokens), np.int32, len(tokens))
        v[at.QUOTE_TRIE] = self._append_trie(self._sorted[quotes[self._sorted] > 0])
        commas = [index for index, token in enumerate(tokens) if b"," in token]
        lists = {
            at.STOPS: list(stops),
            **{at.QUOTED + least: np.flatnonzero(quotes >= least).tolist() for least in (1, 2, 3)},
            at.COMMAS: commas,
            at.QUOTE_COMMAS: [index for index in commas if re.search(b'(?s)".*,', tokens[index])],
            at.BRACKET_COMMAS: [index for index in commas if re.search(rb"(?s)\[.*,", tokens[index])],
        }
        for field, listed in lists.items():
            v[field] = self._append(np.array([len(listed), *listed]))
        self._fixed_end = self._top

    def with_slices(self, wanted: Sequence[CharSet]) -> tuple[Array, list[int]]:
        """Return the array, and where each wanted slice lies in it: 0 for one that there was no room for."""
        with self._lock:
            if not self._has_room() and any(chars not in self._slices for chars in wanted):
                fresh = np.empty_like(self._array)
                fresh[: self._fixed_end] = self._array[: self._fixed_end]
                self._array, self._top, self._slices = fresh, self._fixed_end, {}
            for chars in wanted:
                if chars not in self._slices and self._has_room():
                    self._slices[chars] = self._append_slice(chars)
            return self._array, [self._slices.get(chars, 0) for chars in wanted]

    def _has_room(self) -> bool:
        return self._top + self._slice_bound <= len(self._array) and self._top - self._fixed_end < SLICE_WORDS

    def _append(self, words: np.ndarray) -> int:
        start = self._top
        self._top += words.size
        self._array[start : self._top] = words.ravel()
        return start

    def _append_trie(self, tokens: Array, skipped: Array | int = 0) -> int:
        root, starts = self._top, (self._offsets[tokens] + skipped).astype(np.int32)
        spans = np.empty(at.TRIE_NODE * (int(self._lengths[tokens].sum()) + 1), np.int32)
        self._top = kernels().build_trie(self._array, root, tokens, starts, spans)
        return root

    def _children(self, node: int) -> Array:
        first = self._array[node + at.CHILD]
        return self._array[first : first + at.TRIE_NODE * (self._array[node] >> 8)].reshape(-1, at.TRIE_NODE)

    def _append_slice(self, chars: CharSet) -> int:
        v, reader = self._array, decoder(chars)
        lengths, exits = np.zeros((2, 32 * self._words), np.int32)
        mixed = np.zeros((v[at.TRIE_END] - v[at.TRIE]) // at.TRIE_NODE // 32 + 1, np.int32)
        kernels().measure_tokens(v, np.array(reader, np.int32), lengths, exits, mixed)
        starts = np.zeros(256, bool)
        for span in range(1, 1 + 3 * reader[0], 3):
            starts[reader[span] : reader[span + 1] + 1] = True

        piece = self._append(np.zeros(at.SLICE_HEADER, np.int32))
        v[piece + at.SLICE_FIRST + 1 : piece + at.SLICE_HEADER] = np.cumsum(starts)
        v[piece + at.SLICE_LONGEST], v[piece + at.SLICE_TOKENS] = lengths.max(), np.count_nonzero(lengths)
        v[piece + at.SLICE_MIXED] = self._append(mixed)
        v[piece + at.SLICE_MASKS] = self._top
        inside = lengths > 0
        for most in (*range(at.SHORT + 1), lengths.max()):
            self._append(np.packbits(inside & (lengths <= most), bitorder="little").view("<i4"))
        long = np.flatnonzero(lengths > at.SHORT)
        long = long[np.argsort(-lengths[long], kind="stable")]
        v[piece + at.SLICE_LONG] = self._append(np.append(np.column_stack([lengths[long], long]), 0))

        leaving = self._sorted[starts[self._first_bytes] & ~inside[self._sorted]]
        ends = [self._tokens[token][skipped:] for token, skipped in zip(leaving.tolist(), exits[leaving].tolist())]
        by_end = leaving[sorted(range(len(ends)), key=ends.__getitem__)]
        v[piece + at.SLICE_EXITS] = self._append_trie(by_end, exits[by_end])

        # Only tokens that start in the slice and leave it need a trie of their own. The rest share the main one.
        root = v[piece + at.SLICE_TRIE] = self._append_trie(leaving)
        shared = self._children(v[at.TRIE])
        children = np.concatenate([self._children(root), shared[~starts[shared[:, 0] & 255]]])
        v[root + at.CHILD] = self._append(children[np.argsort(children[:, 0] & 255, kind="stable")])
        v[root] = len(children) << 8
        return piece
