"""Kernels that build parser states on demand.

A state is an Earley set with no positions in it: an item names the frame it returns to, and equal frames and equal
states are stored once. So a loop in the grammar is a loop between states, and a transition is computed only once.
"""

from __future__ import annotations

from . import layout as at
from .layout import Words


def push(m: Words, node: int, sub: int, counter: int, frame: int, rule: int) -> int:
    """Add an item to the closure, unless it is there."""
    if m[node] == at.DEAD:
        return 0
    mixed = node * 40503 + sub * 7368787 + counter * 15485863 + frame * 86028121 + rule * 49979687
    slot = (mixed ^ (mixed >> 13)) & m[at.SEEN_MASK]
    seen, base = m[at.SEEN], m[at.ITEMS] - m[at.EPOCH]
    while m[seen + slot] >= m[at.EPOCH]:
        old = base + m[seen + slot]
        same_place = m[old] == node and m[old + at.SUB] == sub and m[old + at.COUNTER] == counter
        if same_place and m[old + at.FRAME] == frame and m[old + at.RULE] == rule:
            return 0
        slot = (slot + 1) & m[at.SEEN_MASK]
    item = m[at.ITEMS_TOP]
    if item >= m[at.ITEMS_END]:
        m[at.OVERFLOW] = 1
        return 0
    m[seen + slot] = item - base
    m[item] = node
    m[item + at.SUB] = sub
    m[item + at.COUNTER] = counter
    m[item + at.FRAME] = frame
    m[item + at.RULE] = rule
    m[at.ITEMS_TOP] = item + at.ITEM_SIZE
    return 0


def intern(m: Words, end: int, kind: int) -> int:
    """Return the one copy of the record whose items lie between the heap's top and `end`."""
    record = m[at.HEAP_TOP]
    length = end - record
    mixed = kind
    for word in range(record + at.STATE_SIZE, end):
        mixed = (mixed * 1000003 + m[word]) & 0x3FFFFFFF
    mixed = ((mixed * 506952113) >> 20) & 0x3FFFFFFF
    slot = mixed & m[at.TABLE_MASK]
    while m[m[at.TABLE] + slot] != 0:
        old = m[m[at.TABLE] + slot]
        if m[old + at.HASH] == mixed and m[old + at.LENGTH] == length and m[old + at.KIND] == kind:
            same = at.STATE_SIZE
            while same < length and m[old + same] == m[record + same]:
                same += 1
            if same == length:
                return int(old)
        slot = (slot + 1) & m[at.TABLE_MASK]
    if m[at.TABLE_ROOM] == 0:
        return at.MACHINE_FULL
    m[at.TABLE_ROOM] -= 1
    m[m[at.TABLE] + slot] = record
    m[record + at.HASH] = mixed
    m[record + at.LENGTH] = length
    m[record + at.KIND] = kind
    m[record + at.ROW] = 0
    m[record + at.MASK] = 0
    m[at.HEAP_TOP] = end
    return int(record)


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


def complete(m: Words, frame: int, rule: int) -> int:
    """Resume the items of `frame` that called `rule`."""
    for item in range(frame + at.STATE_SIZE, frame + m[frame + at.LENGTH], at.ITEM_SIZE):
        call = m[item]
        if m[call + at.A] == rule:
            outer = m[item + at.FRAME]
            push(m, m[call + at.NEXT], 0, m[item + at.COUNTER], outer if outer else frame, m[item + at.RULE])
    return 0


def expand(m: Words) -> int:
    """Follow every move that reads no byte. Frame 0 stands for the frame of this very position."""
    kind = at.KIND_OPEN
    item = m[at.ITEMS]
    while item < m[at.ITEMS_TOP]:
        node, counter, frame, rule = m[item], m[item + at.COUNTER], m[item + at.FRAME], m[item + at.RULE]
        item += at.ITEM_SIZE
        operation, a, b = m[node], m[node + at.A], m[node + at.B]
        onward = False
        if operation <= at.CHAR:
            continue
        if operation in (at.FORK, at.ESCORT):
            push(m, a, 0, counter, frame, rule)
            onward = True
        elif operation == at.CALL:
            push(m, a, 0, 0, 0, a)
            onward = b == at.CALL_NULLABLE
        elif operation == at.RETURN:
            if frame != 0:  # CALL_NULLABLE has already stepped over an empty match
                complete(m, frame, rule)
        elif operation == at.LOOP:
            if counter < m[b + 1]:
                push(m, a, 0, counter, frame, rule)
            onward = counter >= m[b]
        elif operation == at.COUNT:
            counter = min(counter + 1, a)
            onward = True
        elif operation == at.GUARD:
            onward = a <= counter <= b
        elif operation == at.UNLESS:
            onward = True
            for other in range(m[at.ITEMS], m[at.ITEMS_TOP], at.ITEM_SIZE):
                if m[other] == a:
                    onward = False
        elif operation == at.ACCEPT:
            kind = at.KIND_ACCEPTING
        if onward:
            push(m, m[node + at.NEXT], 0, counter, frame, rule)
    return kind


def collect(m: Words, first: int, last: int, here: int) -> int:
    """Copy the closure's items with an operation from `first` to `last` above the heap's top. Return their end."""
    end = m[at.HEAP_TOP] + at.STATE_SIZE
    for item in range(m[at.ITEMS], m[at.ITEMS_TOP], at.ITEM_SIZE):
        if first <= m[m[item]] <= last:
            for field in range(at.ITEM_SIZE):
                m[end + field] = m[item + field]
            if m[end + at.FRAME] == 0:
                m[end + at.FRAME] = here
            end += at.ITEM_SIZE
    return int(end)


def close(m: Words) -> int:
    """Turn the items pushed so far into a state: 0 if they lead nowhere."""
    kind = expand(m)
    used = m[at.ITEMS_TOP] - m[at.ITEMS]
    state = at.MACHINE_FULL
    if m[at.OVERFLOW] == 0 and m[at.HEAP_TOP] + used + 2 * at.STATE_SIZE <= m[at.HEAP_END]:
        end = collect(m, at.CALL, at.CALL, 0)
        frame = intern(m, end, at.KIND_FRAME) if end > m[at.HEAP_TOP] + at.STATE_SIZE else 0
        if frame != at.MACHINE_FULL:
            end = collect(m, at.TEXT, at.CHAR, frame)
            alive = kind == at.KIND_ACCEPTING or end > m[at.HEAP_TOP] + at.STATE_SIZE
            state = intern(m, end, kind) if alive else 0
    m[at.OVERFLOW] = 0
    m[at.ITEMS_TOP] = m[at.ITEMS]
    m[at.EPOCH] += used
    if m[at.EPOCH] > 1 << 30:
        for slot in range(m[at.SEEN], m[at.SEEN] + m[at.SEEN_MASK] + 1):
            m[slot] = 0
        m[at.EPOCH] = 1
    return state


def start(m: Words) -> int:
    """Return the state before the first byte."""
    push(m, m[at.ENTRY], 0, 0, 0, 0)
    return close(m)


def stopped(m: Words) -> int:
    """Return the state after a stop token: accepting, with nothing more to read."""
    end = m[at.HEAP_TOP] + at.STATE_SIZE
    return intern(m, end, at.KIND_ACCEPTING) if end <= m[at.HEAP_END] else at.MACHINE_FULL


def step(m: Words, state: int, byte: int) -> int:
    """Return the state after `byte`, or 0. If the state has a row, note there every byte that acts alike."""
    row = m[state + at.ROW]
    if row != 0:
        if byte < m[state + at.LOW] or byte > m[state + at.HIGH]:
            return 0
        if m[row + byte] >= 0:
            return int(m[row + byte])
    low, high = 0, 255
    for item in range(state + at.STATE_SIZE, state + m[state + at.LENGTH], at.ITEM_SIZE):
        node, sub = m[item], m[item + at.SUB]
        place = m[node + at.A] + sub
        after = -1
        is_text = m[node] == at.TEXT
        for index in range(1 if is_text else m[place]):
            span = place + 1 + 3 * index
            first, last = (m[place], m[place]) if is_text else (m[span], m[span + 1])
            if last < byte:
                low = max(low, last + 1)
            elif first > byte:
                high = min(high, first - 1)
                break
            else:
                low, high = max(low, first), min(high, last)
                after = (sub + 1 if sub + 1 < m[node + at.B] else 0) if is_text else m[span + 2]
                break
        if after >= 0:
            target = node if after else m[node + at.NEXT]
            push(m, target, after, m[item + at.COUNTER], m[item + at.FRAME], m[item + at.RULE])
    result = close(m)
    if row != 0 and result != at.MACHINE_FULL:
        alike = m[row + low : row + high + 1]
        for index in range(len(alike)):
            alike[index] = result
    return result


def make_row(m: Words, state: int) -> int:
    """Give a state its row, marking the bytes that it can read without working out where they lead."""
    low, high = 255, 0
    items_end = state + m[state + at.LENGTH]
    for item in range(state + at.STATE_SIZE, items_end, at.ITEM_SIZE):
        place = m[m[item] + at.A] + m[item + at.SUB]
        if m[m[item]] == at.TEXT:
            low, high = min(low, m[place]), max(high, m[place])
        else:
            low, high = min(low, m[place + 1]), max(high, m[place + 3 * m[place] - 1])
    top = m[at.HEAP_TOP]
    if top + 256 > m[at.HEAP_END]:
        return at.MACHINE_FULL
    row = top - low
    entries = m[top : top + max(high - low + 1, 0)]
    for index in range(len(entries)):
        entries[index] = 0
    for item in range(state + at.STATE_SIZE, items_end, at.ITEM_SIZE):
        node = m[item]
        place = m[node + at.A] + m[item + at.SUB]
        if m[node] == at.TEXT:
            sure = m[m[node + at.NEXT]] != at.UNLESS and m[row + m[place]] != at.DOUBTFUL
            m[row + m[place]] = at.VIABLE if sure else at.DOUBTFUL
        else:
            for span in range(place + 1, place + 1 + 3 * m[place], 3):
                marks = m[row + m[span] : row + m[span + 1] + 1]
                for index in range(len(marks)):
                    marks[index] = min(marks[index], at.VIABLE)
    m[at.HEAP_TOP] = top + len(entries)
    m[state + at.ROW] = row
    m[state + at.LOW] = low
    m[state + at.HIGH] = high
    return int(row)


def read_token(m: Words, v: Words, state: int, token: int) -> int:
    """Return the state after a token's bytes, or 0."""
    for place in range(v[v[at.OFFSETS] + token], v[v[at.OFFSETS] + token + 1]):
        state = step(m, state, v[place])
        if state <= 0:
            break
    return state


KERNELS = (push, intern, rehash, complete, expand, collect, close, start, stopped, step, make_row, read_token)
