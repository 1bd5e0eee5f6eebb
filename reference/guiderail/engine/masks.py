"""Kernels that turn a parser state into a token mask."""

from __future__ import annotations

from . import layout as at
from .layout import Words
from .states import close, complete, make_row, push, read_token, step


def first_child(v: Words, node: int, byte: int) -> int:
    """Return the first child of a trie node whose byte is at least `byte`, or the end of its children."""
    low, high = 0, v[node] >> 8
    children = v[node + at.CHILD]
    while low < high:
        middle = (low + high) >> 1
        if v[children + at.TRIE_NODE * middle] & 255 < byte:
            low = middle + 1
        else:
            high = middle
    return int(children + at.TRIE_NODE * low)


def copy_words(target: Words, source: Words) -> int:
    """Copy `source` to the start of `target`."""
    for index in range(len(source)):
        target[index] = source[index]
    return 0


def walk(m: Words, v: Words, mask: Words, state: int, root: int) -> int:
    """Set the bit of each token under `root` that `state` can read, and list the first few in FOUND."""
    bottom, found, found_end = m[at.STACK], m[at.FOUND_TOP], m[at.FOUND_END]
    m[bottom] = root
    m[bottom + 1] = state
    top = bottom + 2
    while top > bottom:
        top -= 2
        node, state = m[top], m[top + 1]
        row = m[state + at.ROW]
        if row == 0:
            row = make_row(m, state)
        children = v[node] >> 8
        if row == at.MACHINE_FULL or top + 2 * children > m[at.STACK_END]:
            return at.MACHINE_FULL
        low, high = m[state + at.LOW], m[state + at.HIGH]
        child = v[node + at.CHILD]
        end = child + at.TRIE_NODE * children
        if children > 8:
            child = first_child(v, node, low)
        while child < end:
            label = v[child]
            byte = label & 255
            if byte > high:
                break
            target = m[row + byte] if byte >= low else 0
            # A leaf needs to know only that its byte is viable, which saves building most states.
            if target < 0 and (label > 255 or target == at.DOUBTFUL):
                target = step(m, state, byte)
                if target == at.MACHINE_FULL:
                    return at.MACHINE_FULL
            if target != 0:
                token = v[child + at.TOKEN]
                if token >= 0:
                    mask[token >> 5] |= v[at.BITS + (token & 31)]
                    if found < found_end:
                        m[found] = token
                        found += 1
                if label > 255:
                    m[top] = child
                    m[top + 1] = target
                    top += 2
            child += at.TRIE_NODE
    m[at.FOUND_TOP] = found
    return 0


def lay_slice(v: Words, mask: Words, piece: int, reach: int) -> int:
    """Make `mask` the tokens of a slice that have at most `reach` characters. Slice 0 is empty."""
    words = v[at.WORDS]
    if piece == 0:
        for index in range(words):
            mask[index] = 0
        return 0
    source = v[piece + at.SLICE_MASKS] + words * min(reach, at.SHORT + 1)
    copy_words(mask, v[source : source + words])
    entry = v[piece + at.SLICE_LONG]
    while reach > at.SHORT and v[entry] > reach:
        token = v[entry + 1]
        mask[token >> 5] &= ~v[at.BITS + (token & 31)]
        entry += 2
    return 0


def run_note(m: Words, item: int) -> int:
    """Return the run note of an item that stands between two characters, or 0."""
    node = m[item]
    return int(m[node + at.B]) if m[node] == at.CHAR and m[item + at.SUB] == 0 else 0


def run_reach(m: Words, v: Words, item: int) -> int:
    """Return how many characters of its slice an item is sure to read, up to the slice's longest token."""
    note = run_note(m, item)
    return int(min(m[note + at.RUN_MAX] - m[item + at.COUNTER], v[m[note + at.RUN_SLICE] + at.SLICE_LONGEST]))


def best_run(m: Words, v: Words, state: int) -> int:
    """Return the item whose slice spares the walk the most, or 0."""
    best, best_gain = 0, 0
    for item in range(state + at.STATE_SIZE, state + m[state + at.LENGTH], at.ITEM_SIZE):
        note = run_note(m, item)
        if note != 0 and m[note + at.RUN_SLICE] != 0:
            piece, gain = m[note + at.RUN_SLICE], run_reach(m, v, item)
            if gain >= min(at.SHORT, v[piece + at.SLICE_LONGEST]):
                gain += v[piece + at.SLICE_TOKENS]
            if gain > best_gain:
                best, best_gain = item, gain
    return best


def enters_slice(m: Words, v: Words, state: int, piece: int, ignored: int) -> int:
    """Return 1 if any item but `ignored` can read a byte that starts a character of the slice."""
    below = piece + at.SLICE_FIRST
    for item in range(state + at.STATE_SIZE, state + m[state + at.LENGTH], at.ITEM_SIZE):
        place = m[m[item] + at.A] + m[item + at.SUB]
        if item == ignored:
            continue
        if m[m[item]] == at.TEXT:
            if v[below + m[place] + 1] > v[below + m[place]]:
                return 1
        else:
            for span in range(place + 1, place + 1 + 3 * m[place], 3):
                if v[below + m[span + 1] + 1] > v[below + m[span]]:
                    return 1
    return 0


def may_outrun(m: Words, v: Words, state: int, item: int) -> int:
    """Return 0 if no token of the item's slice is allowed beyond the item's reach, 1 if one may be."""
    note = run_note(m, item)
    piece = m[note + at.RUN_SLICE]
    if run_reach(m, v, item) == v[piece + at.SLICE_LONGEST]:
        return 0
    if m[note + at.RUN_MIN] < 0 or enters_slice(m, v, state, piece, item):
        return 1
    complete(m, m[item + at.FRAME], m[item + at.RULE])
    after = close(m)
    return after if after <= 0 else enters_slice(m, v, after, piece, 0)


def try_long_tokens(m: Words, v: Words, mask: Words, state: int, piece: int, reach: int) -> int:
    """Decide one by one the few tokens of a slice that are longer than `reach`."""
    entry = v[piece + at.SLICE_LONG]
    while v[entry] > reach:
        token = v[entry + 1]
        after = read_token(m, v, state, token)
        if after == at.MACHINE_FULL:
            return after
        if after != 0:
            mask[token >> 5] |= v[at.BITS + (token & 31)]
            if m[at.FOUND_TOP] < m[at.FOUND_END]:
                m[m[at.FOUND_TOP]] = token
                m[at.FOUND_TOP] += 1
        entry += 2
    return 0


def plain_counter(m: Words, v: Words, item: int) -> int:
    """Return the lowest value of an item's counter that no token can tell from its real one."""
    note, counter = run_note(m, item), m[item + at.COUNTER]
    if note != 0 and m[note + at.RUN_MIN] >= 0:
        least, ahead = m[note + at.RUN_MIN], counter + v[at.LONGEST] + 1
        if ahead < least:
            return 0
        if counter > least and ahead < m[note + at.RUN_MAX]:
            return int(least)
    return int(counter)


def twin(m: Words, v: Words, state: int) -> int:
    """Return a state with the same mask that other positions in a long counted run share."""
    first, end = state + at.STATE_SIZE, state + m[state + at.LENGTH]
    for candidate in range(first, end, at.ITEM_SIZE):
        if plain_counter(m, v, candidate) != m[candidate + at.COUNTER]:
            for item in range(first, end, at.ITEM_SIZE):
                push(m, m[item], m[item + at.SUB], plain_counter(m, v, item), m[item + at.FRAME], m[item + at.RULE])
            return close(m)
    return state


def compute_mask(m: Words, v: Words, mask: Words, state: int) -> int:
    """Fill `mask` from the best slice and a walk over the other tokens. Return the record that caches it."""
    piece, reach, outrun = 0, 0, 0
    item = best_run(m, v, state)
    if item != 0:
        outrun = may_outrun(m, v, state, item)
        if outrun == at.MACHINE_FULL:
            return outrun
        if outrun == 0 or run_reach(m, v, item) >= at.SHORT:
            piece, reach = m[run_note(m, item) + at.RUN_SLICE], run_reach(m, v, item)
    lay_slice(v, mask, piece, reach)
    m[at.FOUND_TOP] = m[at.FOUND]
    if piece != 0 and outrun != 0 and try_long_tokens(m, v, mask, state, piece, reach) == at.MACHINE_FULL:
        return at.MACHINE_FULL
    if walk(m, v, mask, state, v[piece + at.SLICE_TRIE] if piece else v[at.TRIE]) == at.MACHINE_FULL:
        return at.MACHINE_FULL
    dense = m[at.FOUND_TOP] == m[at.FOUND_END]
    body = mask[: v[at.WORDS]] if dense else m[m[at.FOUND] : m[at.FOUND_TOP]]
    record = m[at.HEAP_TOP]
    end = record + at.MASK_HEADER + len(body)
    if end > m[at.HEAP_END]:
        return at.MACHINE_FULL
    m[record] = piece
    m[record + 1] = reach
    m[record + 2] = at.DENSE if dense else len(body)
    copy_words(m[record + at.MASK_HEADER : end], body)
    m[at.HEAP_TOP] = end
    return int(record)


def state_mask(m: Words, v: Words, mask: Words, state: int) -> int:
    """Fill `mask` with the tokens whose bytes `state` can read."""
    if m[state + at.MASK] == 0:
        like = twin(m, v, state)
        if like == at.MACHINE_FULL:
            return like
        if m[like + at.MASK] == 0:
            record = compute_mask(m, v, mask, like)
            if record == at.MACHINE_FULL:
                return record
            m[like + at.MASK] = record
            m[state + at.MASK] = record
            return 0
        m[state + at.MASK] = m[like + at.MASK]
    record = m[state + at.MASK]
    body = record + at.MASK_HEADER
    if m[record + 2] == at.DENSE:
        return copy_words(mask, m[body : body + v[at.WORDS]])
    lay_slice(v, mask, m[record], m[record + 1])
    for place in range(body, body + m[record + 2]):
        mask[m[place] >> 5] |= v[at.BITS + (m[place] & 31)]
    return 0


KERNELS = (
    first_child,
    copy_words,
    walk,
    lay_slice,
    run_note,
    run_reach,
    best_run,
    enters_slice,
    may_outrun,
    try_long_tokens,
    plain_counter,
    twin,
    compute_mask,
    state_mask,
)
