"""Kernels that build parser states and their transitions on demand.

A state is the set of items that have just read a byte. Equal states are stored once, so a loop in the grammar is a
loop between states, and a transition is computed only once.
"""

from __future__ import annotations

from . import layout as at
from .closure import frame_of, open_state
from .layout import Words
from .records import copy_words, fill_words, intern, intern_items, put_item


def lone_state(m: Words, node: int, frame: int, rule: int, counter: int) -> int:
    """Return the state of one item."""
    return intern(m, m[at.SHIFTED], put_item(m, m[at.SHIFTED], node, 0, frame, rule, counter), at.KIND_STATE)


def settled(m: Words, state: int) -> int:
    """Return `state`, once it is known whether the text may end there."""
    if state > 0 and m[state + at.ENDING] == 0:
        failure = open_state(m, state)
        if failure < 0:
            return failure
    return state


def start(m: Words, allowance: int) -> int:
    """Return the state before the first byte."""
    m[at.STEPS] = allowance
    return settled(m, lone_state(m, m[at.ENTRY], 0, 0, 0))


def apply_vetoes(m: Words, first: int, end: int) -> int:
    """Drop the shifted items that have reached a VETO, and those that it stops. Return the end of the rest."""
    for item in range(first, end, at.ITEM_SIZE):
        node = m[item]
        if m[node] == at.UNLESS:
            m[item] = m[node + at.NEXT]
            for other in range(first, end, at.ITEM_SIZE):
                m[at.STEPS] -= 1
                if m[other] == m[node + at.A]:
                    m[item] = at.DEAD_NODE
    kept = first
    for item in range(first, end, at.ITEM_SIZE):
        if m[m[item]] != at.DEAD and m[m[item]] != at.VETO:
            kept = put_item(
                m, kept, m[item], m[item + at.SUB], m[item + at.FRAME], m[item + at.RULE], m[item + at.COUNTER]
            )
    return kept


def shift(m: Words, state: int, byte: int, repeated: int) -> int:
    """Work out the state after `byte`, or 0. If the state has a row, note there every byte that acts alike.

    `repeated` says that the byte ends an array's item that is equal to an earlier one. Then nothing is noted.
    """
    failure = open_state(m, state)
    if failure < 0:
        return failure
    low, high, kind, vetoes = 0, 255, at.KIND_STATE, False
    first = end = m[at.SHIFTED]
    item, scanned = m[at.WAITING], 0
    while item != 0:
        node, sub = m[item], m[item + at.SUB]
        place, after = m[node + at.A] + sub, -1
        is_text = m[node] == at.TEXT
        for index in range(1 if is_text else m[place]):
            span = place + 1 + 3 * index
            least, most = (m[place], m[place]) if is_text else (m[span], m[span + 1])
            if most < byte:
                low = max(low, most + 1)
            elif least > byte:
                high = min(high, least - 1)
                break
            else:
                low, high = max(low, least), min(high, most)
                after = (sub + 1 if sub + 1 < m[node + at.B] else 0) if is_text else m[span + 2]
                break
        target = node if after > 0 else m[node + at.NEXT]
        if after >= 0 and not (repeated and m[target] == at.DISTINCT):
            frame, counter = frame_of(m, item), m[item + at.COUNTER]
            if frame < 0:
                return frame
            if m[target] == at.COUNT:
                counter = counter if counter == at.UNCOUNTED else min(counter + 1, m[target + at.A])
                target = m[target + at.NEXT]
            elif m[target] == at.DISTINCT:
                kind, target = at.KIND_WATCHED, m[target + at.NEXT]
            elif m[target] == at.UNLESS or m[target] == at.VETO:
                vetoes = True
            end = put_item(m, end, target, after, frame, m[item + at.RULE], counter)
        item = m[item + at.LINK]
        scanned += 1
    m[at.STEPS] -= scanned
    if vetoes:
        end = apply_vetoes(m, first, end)
    result = intern_items(m, first, end, kind) if end > first else 0
    row = m[state + at.ROW]
    if row != 0 and result >= 0 and not repeated:
        fill_words(m, row + max(low, m[state + at.LOW]), row + min(high, m[state + at.HIGH]) + 1, result)
    return result


def run_note(m: Words, item: int) -> int:
    """Return the run note of an item that stands between two characters and has a slice, or 0."""
    node = m[item]
    note = m[node + at.B] if m[node] == at.CHAR and m[item + at.SUB] == 0 else 0
    return int(note) if note != 0 and m[note + at.RUN_SLICE] != 0 else 0


def run_length(m: Words, item: int) -> int:
    """Return how many characters of its slice an item is sure to read."""
    note = run_note(m, item)
    return int(min(m[note + at.RUN_MAX] - m[item + at.COUNTER], m[note + at.RUN_LONGEST]))


def run_reach(m: Words, v: Words, item: int) -> int:
    """Return the same, up to the slice's longest token."""
    return int(min(run_length(m, item), v[m[run_note(m, item) + at.RUN_SLICE] + at.SLICE_LONGEST]))


def best_run(m: Words, v: Words) -> int:
    """Return the item of the open closure whose slice spares the walk the most, or 0."""
    best, best_gain, item = 0, 0, m[at.WAITING]
    while item != 0:
        if run_note(m, item) != 0:
            piece, gain = m[run_note(m, item) + at.RUN_SLICE], run_reach(m, v, item)
            if gain >= min(at.SHORT, v[piece + at.SLICE_LONGEST]):
                gain += v[piece + at.SLICE_TOKENS]
            if gain > best_gain:
                best, best_gain = item, gain
        item = m[item + at.LINK]
    return best


def make_row(m: Words, v: Words, state: int) -> int:
    """Give a state its row, marking the bytes that it can read without working out where they lead."""
    failure = open_state(m, state)
    if failure < 0:
        return failure
    low, high, item = 255, 0, m[at.WAITING]
    while item != 0:
        place = m[m[item] + at.A] + m[item + at.SUB]
        if m[m[item]] == at.TEXT:
            low, high = min(low, m[place]), max(high, m[place])
        else:
            low, high = min(low, m[place + 1]), max(high, m[place + 3 * m[place] - 1])
        item = m[item + at.LINK]
    top, size = m[at.HEAP_TOP], max(high - low + 1, 0)
    if top + size > m[at.HEAP_END]:
        return at.MACHINE_FULL
    row, item = top - low, m[at.WAITING]
    fill_words(m, top, top + size, 0)
    while item != 0:
        m[at.STEPS] -= 1
        node = m[item]
        place = m[node + at.A] + m[item + at.SUB]
        if m[node] == at.TEXT:
            sure = m[m[node + at.NEXT]] != at.UNLESS and m[row + m[place]] != at.DOUBTFUL
            m[row + m[place]] = at.VIABLE if sure else at.DOUBTFUL
        else:
            for span in range(place + 1, place + 1 + 3 * m[place], 3):
                for entry in range(row + m[span], row + m[span + 1] + 1):
                    m[entry] = min(m[entry], at.VIABLE)
        item = m[item + at.LINK]
    m[at.HEAP_TOP] = top + size
    m[state + at.ROW], m[state + at.LOW], m[state + at.HIGH] = row, low, high
    item = best_run(m, v)
    if item != 0:
        m[state + at.RUN] = m[run_note(m, item) + at.RUN_SLICE]
        m[state + at.REACH] = run_length(m, item)
    return int(row)


def row_of(m: Words, v: Words, state: int) -> int:
    """Return a state's row, which is made if it has none."""
    return int(m[state + at.ROW]) if m[state + at.ROW] != 0 else make_row(m, v, state)


def step(m: Words, v: Words, state: int, byte: int) -> int:
    """Return the state after `byte`, or 0. A state gets a row only when it is asked about a second byte."""
    m[at.STEPS] -= 1
    row = m[state + at.ROW]
    if row == 0:
        if m[state + at.HIGH] == 0:
            target = shift(m, state, byte, 0)
            m[state + at.LOW], m[state + at.HIGH] = byte, max(target, 0)
            return target
        if m[state + at.LOW] == byte:
            return int(m[state + at.HIGH])
        row = make_row(m, v, state)
        if row < 0:
            return row
    if byte < m[state + at.LOW] or byte > m[state + at.HIGH]:
        return 0
    return int(m[row + byte]) if m[row + byte] >= 0 else shift(m, state, byte, 0)


def text_ahead(m: Words, state: int) -> int:
    """For a state that is only in a text: how many bytes it has to read before that text's last. Or 0."""
    item = state + at.STATE_SIZE
    if m[state + at.LENGTH] != at.STATE_SIZE + at.ITEM_SIZE or m[m[item]] != at.TEXT:
        return 0
    return int(m[m[item] + at.B] - m[item + at.SUB] - 1)


def text_place(m: Words, state: int) -> int:
    """Return the address of the next byte of such a state's text."""
    return int(m[m[state + at.STATE_SIZE] + at.A] + m[state + at.STATE_SIZE + at.SUB])


def further_in_text(m: Words, state: int, count: int) -> int:
    """Return such a state after `count` of those bytes, without building the states in between."""
    copy_words(m, m[at.SHIFTED], m, state + at.STATE_SIZE, at.ITEM_SIZE)
    m[m[at.SHIFTED] + at.SUB] += count
    m[at.STEPS] -= count
    return intern(m, m[at.SHIFTED], m[at.SHIFTED] + at.ITEM_SIZE, at.KIND_STATE)


def read_token(m: Words, v: Words, state: int, token: int) -> int:
    """Return the state after a token's bytes, or 0."""
    place, end = v[v[at.OFFSETS] + token], v[v[at.OFFSETS] + token + 1]
    while place < end and state > 0:
        count = min(text_ahead(m, state), end - place)
        for index in range(count):
            if v[place + index] != m[text_place(m, state) + index]:
                return 0
        state = further_in_text(m, state, count) if count else step(m, v, state, v[place])
        place += max(count, 1)
    return state


KERNELS = (
    *(lone_state, settled, start, apply_vetoes, shift, run_note, run_length, run_reach, best_run),
    *(make_row, row_of, step, text_ahead, text_place, further_in_text, read_token),
)
