"""A vocabulary as one flat array: its bytes, its tries, and the slices that guides have asked for."""

from __future__ import annotations

import re
import threading
from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..syntax import charset
from ..syntax.charset import CharSet
from . import byte_classes
from . import layout as at
from .decoders import decoder
from .jit import Array, kernels
from .json_text import key_hash

SLICE_WORDS = 8 << 20
"""Room for slices, 32 MB. When it is used up, later guides start on a fresh array."""
_MAX_FORKS = 128
_FORK_DEPTH = 3
_CLASS_NUMBER = np.array([(each or at.ODD).bit_length() - 1 for each in byte_classes.CLASS_OF])


class _Fork(NamedTuple):
    """A node of the main trie, and the tokens below it."""

    node: int
    depth: int
    tokens: Array


def _bits(flags: np.ndarray) -> np.ndarray:
    return np.packbits(flags, bitorder="little").view("<i4")


def _changes(values: np.ndarray) -> np.ndarray:
    """Return where each run of equal values starts."""
    return np.flatnonzero(np.diff(values, prepend=-1))


class TokenTable:
    """Builds and extends the array that the kernels call `v`."""

    def __init__(self, tokens: Sequence[bytes], stops: Sequence[int]) -> None:
        self.lock = threading.Lock()
        """Held by whoever appends to the array: see `cuts`."""
        self._slices: dict[CharSet, int] = {}
        self._words = (len(tokens) + 31) // 32
        self._lengths = np.fromiter(map(len, tokens), np.int32, len(tokens))
        text = np.frombuffer(b"".join(tokens), np.uint8)
        # Pages that are never written cost nothing, so the bounds can be generous.
        trie_bound = at.TRIE_NODE * (len(text) + 1) + at.ENTRY_SIZE * len(tokens) + 64
        fixed_bound = 2 * (len(text) + trie_bound) + 40 * len(tokens) + at.KEY_HASHES
        v = self._array = np.empty(fixed_bound + SLICE_WORDS + trie_bound + 4 * len(tokens), np.int32)
        v[: at.VOCABULARY_HEADER], v[at.TOP] = 0, at.VOCABULARY_HEADER
        v[at.TOKENS], v[at.WORDS], v[at.LONGEST] = len(tokens), self._words, self._lengths.max()
        v[at.BITS : at.BITS + 32] = (np.uint32(1) << np.arange(32, dtype=np.uint32)).view(np.int32)
        v[at.CLASS_OF : at.CLASS_OF + 256] = byte_classes.CLASS_OF
        first = self._append(text)
        self._offsets = first + np.concatenate([[0], np.cumsum(self._lengths)])
        v[at.OFFSETS] = self._append(self._offsets)
        v[at.SUMMARIES] = self._append(text) - first
        kernels().summarise_tokens(v, self._append(decoder(charset.ANY)))
        spelled = np.flatnonzero(self._lengths).astype(np.int32)
        v[at.TRIE] = kernels().add_trie(v, spelled)
        v[at.TRIE_END] = v[at.TOP]
        self._append_json_lists(tokens, stops)
        self._append_lengths(np.diff(np.append(0, np.cumsum(text >> 6 != 2))[self._offsets - first]))
        self._append_forks(self._find_forks(_Fork(int(v[at.TRIE]), 0, spelled)))
        v[at.BLANK_MASK] = self._append(np.zeros(self._words))
        self._fixed_end = int(v[at.TOP])
        v[at.LIMIT] = self._fixed_end + SLICE_WORDS

    def with_slices(self, wanted: Sequence[CharSet]) -> tuple[Array, list[int]]:
        """Return the array, and where each wanted slice lies in it: 0 for one that there was no room for."""
        with self.lock:
            if self._array[at.TOP] >= self._array[at.LIMIT]:
                fresh = np.empty_like(self._array)
                fresh[: self._fixed_end], fresh[at.TOP] = self._array[: self._fixed_end], self._fixed_end
                self._array, self._slices = fresh, {}
            return self._array, list(map(self._slice, wanted))

    def _append(self, words: Sequence[int] | np.ndarray) -> int:
        start = int(self._array[at.TOP])
        self._array[at.TOP] = start + len(words)
        self._array[start : start + len(words)] = words
        return start

    def _append_json_lists(self, tokens: Sequence[bytes], stops: Sequence[int]) -> None:
        """Append what finds the tokens that could repeat a key or an item."""
        v, quotes = self._array, np.fromiter((token.count(b'"') for token in tokens), np.int32, len(tokens))
        v[at.QUOTE_TRIE] = kernels().add_trie(v, np.flatnonzero(quotes).astype(np.int32))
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
            v[field] = self._append([len(listed), *listed])
        inner = np.zeros(at.KEY_HASHES, bool)
        for token in lists[at.QUOTED + 2]:
            for opening, closing in combinations(re.finditer(b'"', tokens[token]), 2):
                inner[reduce(key_hash, tokens[token][opening.end() : closing.start()], 0)] = True
        v[at.INNER_KEYS] = self._append(_bits(inner))

    def _append_lengths(self, characters: np.ndarray) -> None:
        padded = np.pad(characters, (0, -len(characters) % 32))
        self._array[at.SHORTER] = self._append(np.concatenate([_bits(padded <= most) for most in range(at.SHORT + 1)]))
        long = np.flatnonzero(characters > at.SHORT)
        long = long[np.argsort(-characters[long], kind="stable")]
        self._array[at.LONG_TOKENS] = self._append(np.append(np.column_stack([characters[long], long]), 0))

    def _find_forks(self, root: _Fork) -> list[_Fork]:
        """Return the largest nodes at which a run may start: those after up to three ASCII marks, digits or blanks."""
        v, forks = self._array, [root]
        for node, depth, tokens in forks:
            longer = tokens[self._lengths[tokens] > depth + 1]
            next_bytes = v[self._offsets[longer] + depth]
            for index in range(v[node] >> 8 if depth < _FORK_DEPTH else 0):
                child = int(v[node + at.CHILD]) + at.TRIE_NODE * index
                children, byte = divmod(int(v[child]), 256)
                if byte < 128 and not chr(byte).isalpha() and children >= at.FORK_CHILDREN:
                    forks.append(_Fork(child, depth + 1, longer[next_bytes == byte]))
        large = [fork for fork in forks[1:] if len(fork.tokens) >= at.FORK_TOKENS]
        return [root, *sorted(large, key=lambda fork: -len(fork.tokens))[:_MAX_FORKS]]

    def _append_forks(self, forks: list[_Fork]) -> None:
        v, records = self._array, []
        for node, depth, tokens in forks:
            starts = self._offsets[tokens] + depth
            kinds = _CLASS_NUMBER[v[starts]] << at.CLASSES | v[starts + v[at.SUMMARIES]] & at.ALL_CLASSES
            order = np.argsort(kinds, kind="stable")
            tokens, kinds, classes = tokens[order], kinds[order], np.arange(at.CLASSES + 1) << at.CLASSES
            firsts = _changes(kinds)
            groups = self._append_groups(tokens, firsts, kinds[firsts] & at.ALL_CLASSES)
            by_class = np.split(self._lengths[tokens] - depth, np.searchsorted(kinds, classes[1:-1]))
            longest = [int(lengths.max(initial=0)) for lengths in by_class]
            records += [node, depth, *(groups + at.GROUP_SIZE * np.searchsorted(kinds[firsts], classes)), *longest]
            v[node + at.BELOW_NODE] |= at.FORKED
            if depth == 0:
                self._by_first_class = list(zip(map(len, by_class), longest))
        v[at.FORKS], self._slice_size = self._append(records), at.SLICE_CUTS + at.CUT_SIZE * len(forks)

    def _append_groups(self, tokens: Array, firsts: np.ndarray, classes: np.ndarray) -> int:
        """Append the groups that start at `firsts` in a list of tokens, and an empty one that ends them."""
        words, bounds = np.union1d(firsts, _changes(tokens >> 5)), np.append(firsts, len(tokens))
        bits = np.bitwise_or.reduceat(self._array[at.BITS + (tokens & 31)], words)
        listed, pairs = self._append(tokens), self._append(np.column_stack([tokens[words] >> 5, bits]).ravel())
        fields = np.append(classes, 0), listed + bounds, pairs + 2 * np.searchsorted(words, bounds)
        return self._append(np.column_stack(fields).ravel())

    def _slice(self, chars: CharSet) -> int:
        if chars not in self._slices:
            self._slices[chars] = self._append_slice(chars)
        return self._slices[chars]

    def _append_slice(self, chars: CharSet) -> int:
        """Append a slice's header. Its cuts are left to the masks that need them."""
        v, reader, (foreign, excluded) = self._array, decoder(chars), byte_classes.judge(chars)
        wide = 0
        if foreign & at.ASCII_CLASSES and foreign & ~excluded & ~at.ASCII_CLASSES & ~at.ODD:
            wide = self._slice(charset.union((0, 128), chars))
        piece = int(v[at.TOP])
        if piece + self._slice_size + len(reader) >= v[at.LIMIT]:
            v[at.TOP] = max(piece, v[at.LIMIT])
            return 0
        header = v[piece : piece + self._slice_size]
        header[:], v[at.TOP] = 0, piece + self._slice_size
        starts = bytearray(256)
        for first, last in zip(reader[1 : 1 + 3 * reader[0] : 3], reader[2::3]):
            starts[first : last + 1] = b"\1" * (last + 1 - first)
        np.add.accumulate(
            np.frombuffer(starts, np.uint8), dtype=np.int32, out=header[at.SLICE_FIRST + 1 : at.SLICE_CUTS]
        )
        counts, lengths = zip(*(each for first, each in enumerate(self._by_first_class) if not excluded >> first & 1))
        sample = starts.rindex(1, 0, 128)
        header[: at.SLICE_FIRST] = max(lengths), sum(counts), foreign, excluded, self._append(reader), sample, wide
        return piece
