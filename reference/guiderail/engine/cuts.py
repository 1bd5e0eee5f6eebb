"""Kernels that build the parts of a slice, each when a mask first needs it.

They write to the vocabulary, which other threads are reading. So they run only under its lock, only append, and make a
part known by one last word. Each returns that part, 0 if there is no room for it, or NEEDS_LOCK.
"""

from __future__ import annotations

from . import layout as at
from .layout import Words
from .records import fill_words
from .states import row_of
from .tries import build_trie, exit_of
from .walk import starts_slice


def fence() -> int:
    """Let no later write be seen before the earlier ones. The GIL sees to that, and compiled code has its own."""
    return 0


def publish(v: Words, field: int, part: int) -> int:
    """Make a finished part known to other threads."""
    fence()
    v[field] = part
    return part


def may_build(m: Words, v: Words) -> int:
    """Return 1 if a part can be built now."""
    if v[at.TOP] >= v[at.LIMIT]:
        return 0
    return 1 if m[at.LOCKED] else at.NEEDS_LOCK


def token_exit(v: Words, piece: int, fork: int, token: int) -> int:
    """Return where a token that goes on from a fork leaves a slice, or 0 if it stays inside."""
    first, end = v[v[at.OFFSETS] + token] + v[fork + at.FORK_DEPTH], v[v[at.OFFSETS] + token + 1]
    place = exit_of(v, v[piece + at.SLICE_DECODER], first, end)
    return place if place < end else 0


def mark_inside(v: Words, piece: int, fork: int, mask: int, wide: int) -> int:
    """Set in the mask at `mask` the bits of the tokens that go on from a fork within a slice.

    Most groups are settled by their classes. `wide` is the mask of SLICE_WIDE, or 0. It settles all that is not ASCII.
    """
    for group in range(v[fork + at.FORK_GROUPS], v[fork + at.FORK_GROUPS + at.CLASSES], at.GROUP_SIZE):
        doubt, following = v[group] & v[piece + at.SLICE_FOREIGN], group + at.GROUP_SIZE
        if doubt & v[piece + at.SLICE_EXCLUDED]:
            continue
        if doubt == 0 or (wide != 0 and doubt & at.ASCII_CLASSES == 0):
            for pair in range(v[group + at.GROUP_WORDS], v[following + at.GROUP_WORDS], 2):
                v[mask + v[pair]] |= v[pair + 1] & (v[wide + v[pair]] if doubt else -1)
        else:
            for place in range(v[group + at.GROUP_TOKENS], v[following + at.GROUP_TOKENS]):
                if token_exit(v, piece, fork, v[place]) == 0:
                    v[mask + (v[place] >> 5)] |= v[at.BITS + (v[place] & 31)]
    return 0


def build_mask(v: Words, piece: int, wide: int) -> int:
    """Append the mask of a slice's tokens, and its list of long ones."""
    mask = v[at.TOP]
    top, entry = mask + v[at.WORDS], v[at.LONG_TOKENS]
    fill_words(v, mask, top, 0)
    mark_inside(v, piece, v[at.FORKS], mask, wide)
    while v[entry] != 0:
        if v[mask + (v[entry + 1] >> 5)] & v[at.BITS + (v[entry + 1] & 31)]:
            v[top], v[top + 1] = v[entry], v[entry + 1]
            top += 2
        entry += 2
    v[top], v[at.TOP] = 0, top + 1
    return publish(v, piece + at.SLICE_CUTS + at.CUT_INSIDE, mask)


def wide_mask(v: Words, piece: int) -> int:
    """Return the mask of a slice's SLICE_WIDE, or 0."""
    wide = v[piece + at.SLICE_WIDE]
    mask = v[wide + at.SLICE_CUTS + at.CUT_INSIDE] if wide else 0
    return build_mask(v, wide, 0) if wide != 0 and mask == 0 else int(mask)


def slice_mask(m: Words, v: Words, piece: int) -> int:
    """Return the mask of a slice's tokens."""
    if v[piece + at.SLICE_CUTS + at.CUT_INSIDE] != 0:
        return int(v[piece + at.SLICE_CUTS + at.CUT_INSIDE])
    verdict = may_build(m, v)
    return verdict if verdict <= 0 else build_mask(v, piece, wide_mask(v, piece))


def fork_of(v: Words, piece: int, cut: int) -> int:
    """Return the fork of one of a slice's cuts."""
    return int(v[at.FORKS] + (cut - piece - at.SLICE_CUTS) // at.CUT_SIZE * at.FORK_SIZE)


def cut_inside(m: Words, v: Words, piece: int, cut: int) -> int:
    """Return the words of the tokens that a cut has inside its slice."""
    if v[cut + at.CUT_INSIDE] != 0:
        return int(v[cut + at.CUT_INSIDE])
    verdict = may_build(m, v)
    if verdict <= 0:
        return verdict
    fork, mask = fork_of(v, piece, cut), v[at.BLANK_MASK]
    mark_inside(v, piece, fork, mask, wide_mask(v, piece))
    first, end = v[v[fork + at.FORK_GROUPS] + at.GROUP_WORDS], v[v[fork + at.FORK_GROUPS + at.CLASSES] + at.GROUP_WORDS]
    inside, is_small = v[at.TOP], end - first < 2 * v[at.WORDS]
    top = inside + 1
    for place in range((end - first) // 2 if is_small else v[at.WORDS]):
        index = v[first + 2 * place] if is_small else place
        v[top], v[top + 1], v[mask + index] = index, v[mask + index], 0
        top += 2 if v[top + 1] != 0 else 0
    v[inside], v[at.TOP] = (top - inside) // 2, top
    return publish(v, cut + at.CUT_INSIDE, inside)


def build_exits(v: Words, piece: int, fork: int, wanted: int) -> int:
    """Append the trie of the tokens that leave a slice at a character of the wanted classes, each from there on."""
    top, chain = v[at.TOP], 0
    for first in range(at.CLASSES):
        if v[piece + at.SLICE_EXCLUDED] >> first & 1:
            continue
        for group in range(v[fork + at.FORK_GROUPS + first], v[fork + at.FORK_GROUPS + first + 1], at.GROUP_SIZE):
            if v[group] & wanted == 0:
                continue
            for listed in range(v[group + at.GROUP_TOKENS], v[group + at.GROUP_SIZE + at.GROUP_TOKENS]):
                token = v[listed]
                place, start = token_exit(v, piece, fork, token), v[v[at.OFFSETS] + token] + v[fork + at.FORK_DEPTH]
                if place != 0 and v[at.CLASS_OF + v[place]] & wanted and starts_slice(v, piece, v[start], v[start]):
                    v[top], v[top + at.ENTRY_PLACE], v[top + at.ENTRY_NEXT] = token, place, chain
                    chain, top = top, top + at.ENTRY_SIZE
    v[top], v[at.TOP] = wanted, top + 1
    return build_trie(v, chain, 1)


def cut_exits(m: Words, v: Words, piece: int, cut: int, loop: int) -> int:
    """Return a cut's trie of exits, with at least those that the state `loop` can read."""
    row, wanted = row_of(m, v, loop), 0
    if row < 0:
        return row
    for byte in range(m[loop + at.LOW], m[loop + at.HIGH] + 1):
        if m[row + byte] != 0 and not starts_slice(v, piece, byte, byte):
            wanted |= v[at.CLASS_OF + byte]
    wanted &= v[piece + at.SLICE_FOREIGN]
    exits = v[cut + at.CUT_EXITS]
    if exits != 0:
        if wanted & ~v[exits - 1] == 0:
            return int(exits)
        wanted |= v[exits - 1]
    verdict = may_build(m, v)
    if verdict <= 0:
        return verdict
    return publish(v, cut + at.CUT_EXITS, build_exits(v, piece, fork_of(v, piece, cut), wanted))


KERNELS = (
    *(publish, may_build, token_exit, mark_inside, build_mask, wide_mask, slice_mask),
    *(fork_of, cut_inside, build_exits, cut_exits),
)
