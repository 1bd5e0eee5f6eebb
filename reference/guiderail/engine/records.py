"""Kernels that store each state, frame, roll and mask once, so that equal ones have one address."""

from __future__ import annotations

from . import layout as at
from .layout import Words


def copy_words(target: Words, to: int, source: Words, first: int, count: int) -> int:
    """Copy `count` words."""
    for index in range(count):
        target[to + index] = source[first + index]
    return 0


def fill_words(target: Words, first: int, end: int, value: int) -> int:
    """Set the words from `first` to `end`."""
    for index in range(first, end):
        target[index] = value
    return 0


def intern(m: Words, first: int, end: int, kind: int) -> int:
    """Return the record of the words from `first` to `end`: in scratch space, or just where it would lie if new."""
    header = at.STATE_SIZE if kind <= at.KIND_WATCHED else at.RECORD_SIZE
    count, length, mixed = end - first, header + end - first, kind
    for index in range(count):
        word = m[first + index]
        mixed += (word ^ (word >> 15)) * ((index * index * 40503 + index * 7368787) & 0xFFFFFFF | 1)
    mixed = ((((mixed ^ (mixed >> 29)) & 0x3FFFFFFF) * 506952113) >> 20) & 0x3FFFFFFF
    slot = mixed & m[at.TABLE_MASK]
    while m[m[at.TABLE] + slot] != 0:
        old = m[m[at.TABLE] + slot]
        if m[old + at.HASH] == mixed and m[old + at.LENGTH] == length and m[old + at.KIND] == kind:
            differing = 0
            for index in range(count):
                differing |= m[first + index] ^ m[old + header + index]
            if differing == 0:
                return int(old)
        slot = (slot + 1) & m[at.TABLE_MASK]
    record = m[at.HEAP_TOP]
    if m[at.TABLE_ROOM] == 0 or record + length > m[at.HEAP_END]:
        return at.MACHINE_FULL
    m[at.TABLE_ROOM] -= 1
    m[m[at.TABLE] + slot] = record
    m[record + at.HASH] = mixed
    m[record + at.LENGTH] = length
    m[record + at.KIND] = kind
    for field in range(at.RECORD_SIZE, header):
        m[record + field] = 0
    if first != record + header:
        copy_words(m, record + header, m, first, count)
    m[at.HEAP_TOP] = record + length
    return int(record)


def first_difference(m: Words, left: int, right: int) -> int:
    """Return the first field in which two items differ, or the last field."""
    field = 0
    while field < at.COUNTER and m[left + field] == m[right + field]:
        field += 1
    return field


def sort_items(m: Words, first: int, end: int) -> int:
    """Sort by Shell's method, which needs no room and is quick on items that are nearly in order."""
    gap = at.ITEM_SIZE
    while 9 * gap < end - first:
        gap = 3 * gap + at.ITEM_SIZE
    while gap > 0:
        for start in range(first + gap, end, at.ITEM_SIZE):
            item = start
            while item - gap >= first:
                m[at.STEPS] -= 1
                field = first_difference(m, item - gap, item)
                if m[item - gap + field] <= m[item + field]:
                    break
                for place in range(item, item + at.ITEM_SIZE):
                    m[place], m[place - gap] = m[place - gap], m[place]
                item -= gap
        gap = (gap - at.ITEM_SIZE) // 3
    return 0


def intern_items(m: Words, first: int, end: int, kind: int) -> int:
    """Return the record of a set of items, less those that can do nothing that another can't."""
    kept = min(first + at.ITEM_SIZE, end)
    if kept < end:
        sort_items(m, first, end)
    for item in range(kept, end, at.ITEM_SIZE):
        last = kept - at.ITEM_SIZE
        if first_difference(m, last, item) == at.COUNTER:
            # Once a loop has had its least number of rounds, the lower count can do all that the higher can.
            floor = m[m[at.FLOORS] + m[item] // at.NODE_SIZE]
            if m[last + at.COUNTER] >= min(m[item + at.COUNTER], floor):
                continue
        for field in range(at.ITEM_SIZE):
            m[kept + field] = m[item + field]
        kept += at.ITEM_SIZE
    return intern(m, first, kept, kind)


def put_item(m: Words, item: int, node: int, sub: int, frame: int, rule: int, counter: int) -> int:
    """Write an item, and return its end."""
    m[item] = node
    m[item + at.SUB] = sub
    m[item + at.FRAME] = frame
    m[item + at.RULE] = rule
    m[item + at.COUNTER] = counter
    return item + at.ITEM_SIZE


def rehash(m: Words, old: Words) -> int:
    """Enter the records of the smaller machine `old` in the table of its copy `m`."""
    for source in range(old[at.TABLE], old[at.TABLE] + old[at.TABLE_MASK] + 1):
        record = old[source]
        if record != 0:
            slot = m[record + at.HASH] & m[at.TABLE_MASK]
            while m[m[at.TABLE] + slot] != 0:
                slot = (slot + 1) & m[at.TABLE_MASK]
            m[m[at.TABLE] + slot] = record
            m[at.TABLE_ROOM] -= 1
    return 0


KERNELS = (copy_words, fill_words, intern, first_difference, sort_items, intern_items, put_item, rehash)
