"""Kernels that carry one output's states from a full cache to a newer one, with the frames and rolls that they name.

Nothing is parsed again, so a move costs one copy of what the output uses, however ambiguous the constraint is.
"""

from __future__ import annotations

from . import layout as at
from .layout import Words
from .records import copy_words, intern, intern_items

# `moved` has the old heap's layout. At a record's address it holds the new one, and behind that the search's place.
NEEDED_BY = 1
CHECKED = 2


def roll_of(m: Words, item: int) -> int:
    """Return the roll that an item's counter names, or 0 if it is only a count."""
    return int(m[item + at.COUNTER]) if m[m[at.FLOORS] + m[item] // at.NODE_SIZE] == at.ROLLED else 0


def first_item(m: Words, record: int) -> int:
    """Return the offset of the items in a state or a frame, or the length of a roll, which has none."""
    kind = m[record + at.KIND]
    if kind == at.KIND_ROLL:
        return int(m[record + at.LENGTH])
    return at.RECORD_SIZE if kind == at.KIND_FRAME else at.STATE_SIZE


def next_needed(old: Words, moved: Words, record: int) -> int:
    """Return a frame or a roll that a record names and that has not been carried yet, or 0."""
    for offset in range(max(first_item(old, record), moved[record + CHECKED]), old[record + at.LENGTH], at.ITEM_SIZE):
        moved[record + CHECKED] = offset
        frame, roll = old[record + offset + at.FRAME], roll_of(old, record + offset)
        if frame != 0 and moved[frame] == 0:
            return int(frame)
        if roll != 0 and moved[roll] == 0:
            return roll
    return 0


def copy_record(m: Words, old: Words, moved: Words, record: int) -> int:
    """Return the new address of a record whose frames and rolls have been carried."""
    copy, length, kind = m[at.HEAP_TOP], old[record + at.LENGTH], old[record + at.KIND]
    first, end = copy + first_item(old, record), copy + length
    is_state = kind <= at.KIND_WATCHED
    if end > m[at.HEAP_END] or (is_state and end - first > m[at.STACK] - m[at.SHIFTED]):
        return at.MACHINE_FULL  # other kernels count on every state fitting in the scratch space
    copy_words(m, copy, old, record, length)
    if kind == at.KIND_ROLL:
        return intern(m, copy + at.RECORD_SIZE, end, kind)
    for item in range(first, end, at.ITEM_SIZE):
        m[item + at.FRAME] = moved[m[item + at.FRAME]]
        if roll_of(m, item) != 0:
            m[item + at.COUNTER] = moved[m[item + at.COUNTER]]
    copy = intern_items(m, first, end, kind)
    if is_state and copy > 0:
        m[copy + at.ENDING] = old[record + at.ENDING]
    return copy


def carry_state(m: Words, old: Words, moved: Words, state: int) -> int:
    """Carry a state, after all that it names, and return its new address."""
    record = state
    while moved[state] == 0:
        needed = next_needed(old, moved, record)
        if needed != 0:
            moved[needed + NEEDED_BY], record = record, needed
            continue
        copy = copy_record(m, old, moved, record)
        if copy < 0:
            return copy
        moved[record] = copy
        record = moved[record + NEEDED_BY]
    return int(moved[state])


def carry(m: Words, old: Words, moved: Words, k: Words) -> int:
    """Point a matcher's position and its marks at states of `m`, or at none. `moved` is zeroed before the first try."""
    for rewrite in range(2):
        place, more = 0, True
        while more:
            state = carry_state(m, old, moved, k[place + at.STATE])
            if state < 0:
                return state
            if rewrite:
                k[place + at.STATE] = state
            place = k[place + at.MARK]
            more = place != 0
    return 0


KERNELS = (roll_of, first_item, next_needed, copy_record, carry_state, carry)
