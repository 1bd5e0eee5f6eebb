"""Kernels that open a state: follow every move that reads no byte, in scratch space.

Items hold no text positions. Each names a frame, the set of items that wait for its rule to end. A frame holds only
that rule's callers, so equal stacks are one frame wherever in the text they began.
"""

from __future__ import annotations

from . import layout as at
from .layout import Words
from .records import fill_words, intern_items, put_item
from .rolls import changed_roll, roll_permits


def push(m: Words, node: int, sub: int, frame: int, rule: int, counter: int) -> int:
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
    put_item(m, item, node, sub, frame, rule, counter)
    m[at.ITEMS_TOP] = item + at.LINKED_SIZE
    return 0


def call(m: Words, item: int, rule: int) -> int:
    """Note that `item` calls `rule`, and start the rule if it is the first to."""
    record = m[at.CALLS] + m[rule + at.B]
    if record >= m[at.CALLS_TOP] or m[record] != rule:
        record = m[at.CALLS_TOP]
        if record >= m[at.CALLS_END]:
            m[at.OVERFLOW] = 1
            return 0
        m[at.CALLS_TOP] = record + at.CALL_SIZE
        m[rule + at.B] = record - m[at.CALLS]
        m[record] = rule
        m[record + at.CALLERS] = m[record + at.RESOLVED] = m[record + at.ORDER] = 0
        push(m, m[rule + at.NEXT], 0, -record, rule, 0)
    m[item + at.LINK] = m[record + at.CALLERS]
    m[record + at.CALLERS] = item
    return 0


def complete(m: Words, frame: int, rule: int) -> int:
    """Resume the items of `frame` that called `rule`. In a frame, frame 0 stands for that frame itself."""
    for item in range(frame + at.RECORD_SIZE, frame + m[frame + at.LENGTH], at.ITEM_SIZE):
        m[at.STEPS] -= 1
        node, outer = m[item], m[item + at.FRAME]
        if m[node + at.A] == rule:
            push(m, m[node + at.NEXT], 0, outer if outer else frame, m[item + at.RULE], m[item + at.COUNTER])
    return 0


def expand(m: Words) -> int:
    """Close the items pushed so far, and link those that wait for a byte. Return whether the text may end here."""
    ending, link, item = at.INCOMPLETE, at.WAITING, m[at.ITEMS]
    while item < m[at.ITEMS_TOP] and m[at.STEPS] > 0:
        m[at.STEPS] -= 1
        node, frame, rule, counter = m[item], m[item + at.FRAME], m[item + at.RULE], m[item + at.COUNTER]
        operation, a, b = m[node], m[node + at.A], m[node + at.B]
        onward = True
        if operation <= at.CHAR:
            m[link] = item
            link, onward = item + at.LINK, False
        elif operation in (at.FORK, at.ESCORT):
            push(m, a, 0, frame, rule, counter)
        elif operation == at.CALL:
            call(m, item, a)
            onward = b == at.CALL_NULLABLE
        elif operation == at.RETURN:
            if frame > 0:  # CALL_NULLABLE has already stepped over an empty match
                complete(m, frame, rule)
            onward = False
        elif operation == at.LOOP:
            if counter < m[b + 1]:
                push(m, a, 0, frame, rule, counter)
            onward = counter >= m[b] or counter == at.UNCOUNTED
        elif operation == at.COUNT:
            counter = min(counter + 1, a)
        elif operation == at.GUARD:
            onward = a <= counter <= b
        elif operation == at.DIGIT:
            counter = (counter * 10 + a) % b
        elif operation == at.MULTIPLE:
            onward = (counter % a == 0) == (b == 1)
        elif operation == at.START:
            counter = a
        elif operation == at.ACCEPT:
            ending, onward = at.COMPLETE, False
        elif operation in (at.ROLL, at.TAKE):
            counter = changed_roll(m, node, counter)
            if counter < 0:
                return at.MACHINE_FULL
        elif operation > at.ROLL:
            onward = roll_permits(m, node, counter) != 0
        if onward:
            push(m, m[node + at.NEXT], 0, frame, rule, counter)
        item += at.LINKED_SIZE
    m[link] = 0
    if m[at.STEPS] <= 0:
        return at.OUT_OF_STEPS
    return at.MACHINE_FULL if m[at.OVERFLOW] else ending


def open_state(m: Words, state: int) -> int:
    """Make the scratch space hold the closure of `state`."""
    if m[at.OPENED] == state:
        return 0 if m[at.STEPS] > 0 else at.OUT_OF_STEPS
    m[at.EPOCH] += m[at.ITEMS_TOP] - m[at.ITEMS]
    if m[at.EPOCH] > 1 << 30:
        fill_words(m, m[at.SEEN], m[at.SEEN] + m[at.SEEN_MASK] + 1, 0)
        m[at.EPOCH] = 1
    m[at.ITEMS_TOP], m[at.CALLS_TOP] = m[at.ITEMS], m[at.CALLS]
    m[at.OPENED] = m[at.OVERFLOW] = 0
    for item in range(state + at.STATE_SIZE, state + m[state + at.LENGTH], at.ITEM_SIZE):
        push(m, m[item], m[item + at.SUB], m[item + at.FRAME], m[item + at.RULE], m[item + at.COUNTER])
    ending = expand(m)
    if ending < 0:
        return ending
    m[state + at.ENDING] = ending
    m[at.OPENED] = state
    return 0


def make_frame(m: Words, newest: int, oldest: int) -> int:
    """Give one frame to the calls from `newest` down to `oldest`, which call one another or are a single one."""
    first = end = m[at.HEAP_TOP] + at.RECORD_SIZE
    record, stop = newest, m[oldest + at.BELOW]
    while record != stop:
        item = m[record + at.CALLERS]
        while item != 0:
            if end + at.ITEM_SIZE > m[at.HEAP_END]:
                return at.MACHINE_FULL
            outer = m[item + at.FRAME]
            outer = outer if outer >= 0 else m[at.RESOLVED - outer]
            end = put_item(m, end, m[item], 0, outer, m[item + at.RULE], m[item + at.COUNTER])
            m[at.STEPS] -= 1
            item = m[item + at.LINK]
        record = m[record + at.BELOW]
    frame = intern_items(m, first, end, at.KIND_FRAME)
    while newest != stop:
        m[newest + at.RESOLVED] = frame
        newest = m[newest + at.BELOW]
    return frame


def frame_of(m: Words, item: int) -> int:
    """Return the frame of an item of the open closure, building it and those around it if its rule starts here.

    This is Tarjan's search for strongly connected components, which left recursion makes, from callee to caller.
    """
    wanted = -m[item + at.FRAME]
    if wanted <= 0:
        return int(-wanted)
    record, callee, newest, order = wanted, 0, 0, 0
    while m[wanted + at.RESOLVED] == 0:
        if m[record + at.ORDER] == 0:
            order += 1
            m[record + at.ORDER] = m[record + at.LOWEST] = order
            m[record + at.CURSOR], m[record + at.CALLEE], m[record + at.BELOW] = m[record + at.CALLERS], callee, newest
            newest = record
        caller = m[record + at.CURSOR]
        if caller == 0:
            if m[record + at.LOWEST] == m[record + at.ORDER]:
                if make_frame(m, newest, record) < 0:
                    m[at.OPENED] = 0
                    return at.MACHINE_FULL
                newest = m[record + at.BELOW]
            record = m[record + at.CALLEE]
            continue
        outer = -m[caller + at.FRAME]
        if outer > 0 and m[outer + at.RESOLVED] == 0:
            if m[outer + at.ORDER] == 0:
                callee, record = record, outer
                continue
            m[record + at.LOWEST] = min(m[record + at.LOWEST], m[outer + at.LOWEST])
        m[record + at.CURSOR] = m[caller + at.LINK]
    return int(m[wanted + at.RESOLVED])


KERNELS = (push, call, complete, expand, open_state, make_frame, frame_of)
