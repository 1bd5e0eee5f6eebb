"""Kernels for an object whose keys come in any order. A roll says which members may still come, and which must."""

from __future__ import annotations

from ..limits import UNBOUNDED
from . import layout as at
from .layout import Words
from .records import copy_words, intern


def roll_size(m: Words, roll: int) -> int:
    """Return the number of words in a roll."""
    return int(at.ROLL_BITS + 2 * (m[roll + at.ROLL_NAMED] // at.ROLL_WIDTH + 1))


def changed_roll(m: Words, node: int, counter: int) -> int:
    """Return the record of the roll after a ROLL or a TAKE node."""
    source = m[node + at.A] if m[node] == at.ROLL else counter + at.RECORD_SIZE
    roll, size, named = m[at.HEAP_TOP] + at.RECORD_SIZE, roll_size(m, source), m[source + at.ROLL_NAMED]
    if roll + size > m[at.HEAP_END]:
        return at.MACHINE_FULL
    copy_words(m, roll, m, source, size)
    m[at.STEPS] -= size
    if m[node] == at.ROLL:  # a member that nothing satisfies is never free to come
        m[at.STEPS] -= named
        for member in range(named):
            if m[m[node + at.B] + at.NODE_SIZE * member] == at.DEAD:
                m[roll + at.ROLL_BITS + 2 * (member // at.ROLL_WIDTH)] &= ~(1 << member % at.ROLL_WIDTH)
        if m[m[node + at.B] + at.NODE_SIZE * named] == at.DEAD:
            m[roll + at.ROLL_SPARE] = 0
    else:
        member = m[node + at.A]
        free, bit = roll + at.ROLL_BITS + 2 * (member // at.ROLL_WIDTH), 1 << member % at.ROLL_WIDTH
        if m[free + 1] & bit == 0 and m[roll + at.ROLL_ROOM] != UNBOUNDED:
            m[roll + at.ROLL_ROOM] -= 1
        if member == named and m[roll + at.ROLL_SPARE] != UNBOUNDED:
            m[roll + at.ROLL_SPARE] -= 1
        m[roll + at.ROLL_LACKING] = max(m[roll + at.ROLL_LACKING] - 1, 0)
        m[free] &= ~bit
        m[free + 1] &= ~bit
    return intern(m, roll, roll + size, at.KIND_ROLL)


def roll_permits(m: Words, node: int, counter: int) -> int:
    """Return 1 if a MAY_TAKE, MAY_GO_ON or MAY_END node passes."""
    roll = counter + at.RECORD_SIZE
    free, owed = 0, 0
    if m[node] == at.MAY_TAKE:
        member = m[node + at.A]
        pair, bit = roll + at.ROLL_BITS + 2 * (member // at.ROLL_WIDTH), 1 << member % at.ROLL_WIDTH
        free = m[roll + at.ROLL_SPARE] if member == m[roll + at.ROLL_NAMED] else m[pair] & bit
        owed = m[pair + 1] & bit
        if m[node + at.B] != 0:
            if m[pair + 1] & (bit - 1) != 0:
                return 0
            for earlier in range(pair - 2, roll + at.ROLL_BITS - 1, -2):
                if m[earlier + 1] != 0:
                    return 0
    else:
        free = m[roll + at.ROLL_SPARE]
        for pair in range(roll + at.ROLL_BITS, roll + roll_size(m, roll), 2):
            free |= m[pair] & ~m[node + at.A] if pair == roll + at.ROLL_BITS else m[pair]
            owed |= m[pair + 1]
    if m[node] == at.MAY_END:
        return 1 if owed == 0 and m[roll + at.ROLL_LACKING] == 0 else 0
    return 1 if owed != 0 or (free != 0 and m[roll + at.ROLL_ROOM] > 0) else 0


KERNELS = (roll_size, changed_roll, roll_permits)
