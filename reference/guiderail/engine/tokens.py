"""A vocabulary as one flat array: its bytes, its trie, and the slices that guides have asked for."""

from __future__ import annotations

import re
import threading
from bisect import bisect_left
from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..syntax.charset import CharSet
from . import layout as at
from .decoders import decoder
from .jit import Array, kernels
from .json_text import key_hash

SLICE_WORDS = 8 << 20
"""Room for slices, 32 MB. When it is used up, later guides start on a fresh array."""
_MAX_FORKS = 64
_LEAST_BELOW = 32
"""The fewest tokens for which a cut saves more than it costs."""


class _Fork(NamedTuple):
    """A node of the main trie, and the tokens below it."""

    node: int
    text: bytes
    tokens: Array
    next_bytes: Array  # each token's first below the node


def _bits(flags: np.ndarray) -> np.ndarray:
    return np.packbits(flags, bitorder="little").view("<i4")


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
        # A token lies below the root and up to three forks, and each of their cuts has two tries.
        self._slice_bound = 8 * self._trie_bound + len(text) + 20 * len(tokens) + (_MAX_FORKS + 2) * 2048
        fixed_bound = at.VOCABULARY_HEADER + len(text) + 8 * (len(tokens) + 1) + 2 * self._trie_bound + at.KEY_HASHES
        # Pages that are never written cost nothing, so the bounds can be generous.
        v = self._array = np.empty(fixed_bound + self._slice_bound + SLICE_WORDS, np.int32)
        self._top = at.VOCABULARY_HEADER
        v[at.TOKENS], v[at.WORDS], v[at.LONGEST] = len(tokens), self._words, self._lengths.max()
        v[at.BITS : at.BITS + 32] = (np.uint32(1) << np.arange(32, dtype=np.uint32)).view(np.int32)
        offsets = self._offsets = self._append(text) + np.concatenate([[0], np.cumsum(self._lengths)])
        v[at.OFFSETS] = self._append(offsets)
        v[at.TRIE] = self._append_trie(self._sorted)
        v[at.TRIE_END] = self._top
        quotes = np.fromiter((token.count(b'"') for token in tokens), np.int32, len(tokens))
        v[at.QUOTE_TRIE] = self._append_trie(self._sorted[quotes[self._sorted] > 0])
        commas = [index for index, token in enumerate(tokens) if b"," in token]
        lists = {
            at.STOPS: list(stops),
            **{at.QUOTED + least: np.flatnonzero(quotes >= least).tolist() for least in (1, 2)},
            at.COMMAS: commas,
            at.COMMA_QUOTES: [index for index in commas if re.search(b'(?s),.*"', tokens[index])],
            at.TWO_KEYS: [index for index in commas if re.search(b'(?s)".*:.*,.*".*"', tokens[index])],
            at.QUOTE_COMMAS: [index for index in commas if re.search(b'(?s)".*,', tokens[index])],
            at.BRACKET_COMMAS: [index for index in commas if re.search(rb"(?s)\[.*,", tokens[index])],
        }
        for field, listed in lists.items():
            v[field] = self._append(np.array([len(listed), *listed]))
        inner = np.zeros(at.KEY_HASHES, bool)
        for token in lists[at.QUOTED + 2]:
            for opening, closing in combinations(re.finditer(b'"', tokens[token]), 2):
                inner[reduce(key_hash, tokens[token][opening.end() : closing.start()], 0)] = True
        v[at.INNER_KEYS] = self._append(_bits(inner))
        self._forks = self._find_forks()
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

    def _find_forks(self) -> list[_Fork]:
        """Return the largest nodes at which a run may start: those after up to three ASCII marks, digits or blanks."""
        texts = [self._tokens[token] for token in self._sorted.tolist()]
        forks = [self._fork(int(self._array[at.TRIE]), b"", self._sorted)]
        for parent in forks:
            first_child = int(self._array[parent.node + at.CHILD])
            for index, label in enumerate(self._children(parent.node)[:, 0].tolist() if len(parent.text) < 3 else ()):
                byte = label & 255
                if byte < 128 and not chr(byte).isalpha() and label >> 8 >= at.CUT_CHILDREN:
                    text = parent.text + bytes([byte])
                    below = slice(bisect_left(texts, text + b"\0"), bisect_left(texts, parent.text + bytes([byte + 1])))
                    if below.stop - below.start >= _LEAST_BELOW:
                        forks.append(self._fork(first_child + at.TRIE_NODE * index, text, self._sorted[below]))
        return sorted(forks, key=lambda fork: -len(fork.tokens))[: _MAX_FORKS + 1]

    def _fork(self, node: int, text: bytes, tokens: Array) -> _Fork:
        return _Fork(node, text, tokens, self._array[self._offsets[tokens] + len(text)])

    def _append_slice(self, chars: CharSet) -> int:
        v, reader = self._array, np.array(decoder(chars), np.int32)
        starts = np.zeros(256, bool)
        for span in range(1, 1 + 3 * reader[0], 3):
            starts[reader[span] : reader[span + 1] + 1] = True
        piece = self._append(np.zeros(at.SLICE_HEADER, np.int32))
        v[piece + at.SLICE_FIRST + 1 : piece + at.SLICE_HEADER] = np.cumsum(starts)
        v[piece + at.SLICE_SAMPLE] = np.flatnonzero(starts[:128])[-1]

        nodes = (v[at.TRIE_END] - v[at.TRIE]) // at.TRIE_NODE
        lengths, mixed = np.zeros(32 * self._words, np.int32), np.zeros(nodes // 32 + 1, np.int32)
        kernels().read_slice(v, reader, *np.zeros((2, nodes), np.int32), lengths, mixed)
        v[piece + at.SLICE_MIXED] = self._append(mixed)
        v[piece + at.SLICE_LONGEST], v[piece + at.SLICE_TOKENS] = lengths.max(), np.count_nonzero(lengths)
        v[piece + at.SLICE_MASKS] = self._top
        inside = lengths > 0
        for most in (*range(at.SHORT + 1), lengths.max()):
            self._append(_bits(inside & (lengths <= most)))
        long = np.flatnonzero(lengths > at.SHORT)
        long = long[np.argsort(-lengths[long], kind="stable")]
        v[piece + at.SLICE_LONG] = self._append(np.append(np.column_stack([lengths[long], long]), 0))

        root, *forks = self._forks
        leaving = root.tokens[starts[root.next_bytes] & ~inside[root.tokens]]
        v[piece + at.SLICE_ROOT] = self._append(self._cut(root, leaving, self._exits(root, leaving, reader), starts))
        cuts = []
        for fork in forks:
            # A run seldom starts after one of its own characters, but a number's does, after its first digit.
            if not starts[fork.text[-1]] or (fork.text.isdigit() and not starts[ord("a")]):
                tokens = fork.tokens[starts[fork.next_bytes]]
                exits = self._exits(fork, tokens, reader)
                if np.count_nonzero(exits < 0) >= _LEAST_BELOW:
                    cuts += self._cut(fork, tokens, exits, starts).tolist()
        v[piece + at.SLICE_CUTS] = self._append(np.array([len(cuts) // at.CUT_SIZE, *cuts]))
        return piece

    def _exits(self, fork: _Fork, tokens: Array, reader: Array) -> Array:
        exits = np.empty_like(tokens)
        kernels().measure_tokens(self._array, reader, tokens, len(fork.text), exits)
        return exits

    def _cut(self, fork: _Fork, tokens: Array, exits: Array, starts: np.ndarray) -> Array:
        """Append the lists and tries of a cut, given the tokens that start in the slice. Return its words."""
        v, depth = self._array, len(fork.text)
        inside = np.zeros(32 * self._words, bool)
        inside[tokens[exits < 0]] = True
        words = _bits(inside)
        indexes = np.flatnonzero(words)
        pairs = self._append(np.append(len(indexes), np.column_stack([indexes, words[indexes]])))
        leaving, exits = tokens[exits >= 0], exits[exits >= 0]
        exit_trie = self._append_exit_trie(leaving, exits)

        # Only tokens that start in the slice and leave it need a trie of their own. The rest share the main one.
        shared = self._children(fork.node)
        shared = shared[~starts[shared[:, 0] & 255]]
        own = self._children(self._append_trie(leaving, depth))
        trie, others = self._append_root(np.concatenate([own, shared])), self._append_root(shared)
        longest = self._lengths[tokens].max(initial=depth) - depth
        return np.array([v[fork.node + at.CHILD], pairs, trie, exit_trie, longest, others], np.int32)

    def _append_root(self, children: Array) -> int:
        first = self._append(children[np.argsort(children[:, 0] & 255, kind="stable")])
        return self._append(np.array([len(children) << 8, first, -1]))

    def _append_exit_trie(self, tokens: Array, exits: Array) -> int:
        """Append the trie of what is left of each token from its exit on. Tokens that end alike share a node."""
        alike: dict[bytes, list[int]] = {}
        for token, skipped in zip(tokens.tolist(), exits.tolist()):
            alike.setdefault(self._tokens[token][skipped:], []).append(token)
        ends = sorted(alike)
        firsts = np.array([alike[end][0] for end in ends], np.int32)
        root = self._append_trie(firsts, self._lengths[firsts] - np.fromiter(map(len, ends), np.int32, len(ends)))
        fields = self._array[root + at.TOKEN : self._top : at.TRIE_NODE]
        replacements = np.empty(len(self._tokens) + 1, np.int32)
        replacements[firsts], replacements[-1] = firsts, -1
        lists: list[int] = []
        for group in alike.values():
            if len(group) > 1:
                replacements[group[0]] = -(self._top + len(lists))
                lists += (len(group), *group)
        fields[:] = replacements[fields]
        self._append(np.array(lists, np.int32))
        return root
