"""Kernels that rule out the tokens that repeat a key or an item, or that leave no way to avoid it."""

from __future__ import annotations

from . import json_text as text
from . import layout as at
from .json_text import follow_item, follow_keys, has_room, items_in_doubt, key_in_doubt, mark, start_watch, undo
from .layout import Words
from .states import row_of, shift, step
from .walk import children_end, first_child, forbid_from


def is_prose(m: Words, state: int) -> int:
    """Return 1 if the byte that led to a state was read by no JSON value."""
    for item in range(state + at.STATE_SIZE, state + m[state + at.LENGTH], at.ITEM_SIZE):
        if not m[at.PROSE] <= m[item + at.RULE] < m[at.PROSE_END]:
            return 0
    return 1


def read_byte(m: Words, v: Words, k: Words, byte: int) -> int:
    """Move the parser and the JSON text on by one byte, and return 1, or 0 if that is not allowed."""
    state = step(m, v, k[at.STATE], byte)
    if state <= 0:
        return state
    if is_prose(m, state):
        k[at.STATE], k[at.MODE], k[at.CONTAINER], k[at.SHORT_KEYS] = state, text.OUTSIDE, 0, 0
        k[at.WATCHES_END] = k[at.WATCHES]
        return 1
    outside, repeated = k[at.MODE] < text.IN_VALUE, 0
    for watch in range(k[at.WATCHES], k[at.WATCHES_END], text.CELL):
        m[at.STEPS] -= 1
        repeated |= follow_item(m, k, watch, byte)
    if repeated:  # only the alternatives without `uniqueItems` go on
        state = shift(m, k[at.STATE], byte, 1)
        if state <= 0:
            return state
    watched, last = m[state + at.KIND] == at.KIND_WATCHED, k[at.WATCHES_END] - text.CELL
    at_top = outside and last >= k[at.WATCHES] and k[last + text.WATCHED] == k[at.CONTAINER]
    if at_top and (byte == text.CLOSE_ARRAY or (byte == text.COMMA and not watched)):
        k[at.WATCHES_END] = last
    k[at.STATE] = state
    verdict = follow_keys(v, k, byte)
    if watched and byte == text.OPEN_ARRAY:
        start_watch(k)
    return verdict


def in_doubt(m: Words, k: Words) -> int:
    """Return 1 if it takes a search to know that the output can be finished without a repeat."""
    return 1 if items_in_doubt(k, -1) or (m[at.KEY_CHECK] == at.KEYS_SCARCE and key_in_doubt(k)) else 0


def can_go_on(m: Words, v: Words, k: Words) -> int:
    """Return 1 if some bytes lead from here to a place that is not in doubt, or 0.

    The search is depth first, with the log for its stack. At each place it tries every byte for an end to the doubt,
    as TRIED goes up to 256, and only then goes deeper. JSON never needs whitespace.
    """
    depth, verdict = 0, 0 if in_doubt(m, k) else 1
    k[at.TRIED] = 0
    while verdict == 0 and (depth > 0 or k[at.TRIED] < 512):
        state, tried = k[at.STATE], k[at.TRIED]
        row = row_of(m, v, state)
        low = max(m[state + at.LOW], 0 if k[at.MODE] >= text.IN_VALUE else text.SPACE + 1)
        byte, lap = max(tried & 255, low), tried & ~255
        while row > 0 and byte <= m[state + at.HIGH] and m[row + byte] == 0:
            byte += 1
        if row < 0 or m[at.STEPS] <= 0 or not has_room(k):
            verdict = row if row < 0 else at.OUT_OF_STEPS if m[at.STEPS] <= 0 else at.LOG_FULL
        elif tried == 512:
            undo(k, 1)
            depth -= 1
        elif byte > m[state + at.HIGH]:
            k[at.TRIED] = lap + 256
        else:
            m[at.STEPS] -= 8
            k[at.TRIED] = lap + byte + 1
            mark(k)
            verdict = read_byte(m, v, k, byte)
            doubtful = verdict == 1 and in_doubt(m, k) != 0
            if doubtful and lap:
                depth += 1
                k[at.TRIED] = 0
            else:
                undo(k, 1)
            verdict = 0 if doubtful else verdict
    undo(k, depth)
    return verdict


def read_checked(m: Words, v: Words, k: Words, token: int, parsed: int) -> int:
    """Read a token after a mark and return 1, or change nothing. `parsed`: the parser is known to take it."""
    if not has_room(k):
        return at.LOG_FULL
    keys_only = parsed and m[at.KEY_CHECK] == at.KEYS_OPEN and m[at.ITEM_CHECK] == 0 and m[at.PROSE_END] == 0
    mark(k)
    place, verdict = v[v[at.OFFSETS] + token], 1
    while verdict == 1 and place < v[v[at.OFFSETS] + token + 1]:
        m[at.STEPS] -= 1
        if not has_room(k):
            verdict = at.LOG_FULL
        else:
            verdict = follow_keys(v, k, v[place]) if keys_only else read_byte(m, v, k, v[place])
        place += 1
    if verdict == 1 and in_doubt(m, k):
        verdict = can_go_on(m, v, k)
    if verdict != 1:
        undo(k, 1)
    return verdict


def recheck(m: Words, v: Words, k: Words, mask: Words, token: int) -> int:
    """Clear the bit of an allowed token if the text so far rules it out."""
    verdict = read_checked(m, v, k, token, 1)
    if verdict == 1:
        undo(k, 1)
    elif verdict == 0:
        mask[token >> 5] &= ~v[at.BITS + (token & 31)]
    return min(verdict, 0)


def recheck_listed(m: Words, v: Words, k: Words, mask: Words, tokens: int) -> int:
    """Recheck one of the vocabulary's lists of tokens."""
    m[at.STEPS] -= v[tokens]
    for place in range(tokens + 1, tokens + 1 + v[tokens]):
        token = v[place]
        if mask[token >> 5] & v[at.BITS + (token & 31)]:
            failure = recheck(m, v, k, mask, token)
            if failure < 0:
                return failure
    return 0


def recheck_along_keys(m: Words, v: Words, k: Words, mask: Words, root: int) -> int:
    """Recheck the tokens under `root` that go on spelling a key that the object already has."""
    bottom = m[at.STACK]
    m[bottom], m[bottom + 1] = root, k[at.KEY]
    top = bottom + 2
    while top > bottom:
        top -= 2
        m[at.STEPS] -= 1
        node, key, token = m[top], m[top + 1], v[m[top] + at.TOKEN]
        if token >= 0 and mask[token >> 5] & v[at.BITS + (token & 31)]:
            failure = recheck(m, v, k, mask, token)
            if failure < 0:
                return failure
        if top + 2 * (v[node] >> 8) > m[at.STACK_END]:
            return at.MACHINE_FULL
        end = children_end(v, node)
        closed = k[key + text.FIRST] == 0  # past a key's closing quote, every token is a duplicate
        branch = key if closed else k[key + text.FIRST]
        while branch != 0:
            child = v[node + at.CHILD] if closed else first_child(v, node, k[branch])
            while child < end and (closed or v[child] & 255 == k[branch]):
                m[top], m[top + 1] = child, branch
                top += 2
                child += at.TRIE_NODE
            branch = 0 if closed else k[branch + text.SIBLING]
    return 0


def recheck_along_items(m: Words, v: Words, k: Words, mask: Words) -> int:
    """Walk the token trie for as long as an item stays in doubt, and clear what lies past a repeat or a dead end."""
    top = bottom = m[at.STACK]
    m[top], m[top + 1] = v[v[at.TRIE] + at.CHILD], children_end(v, v[at.TRIE])
    verdict = 0
    while verdict >= 0 and (top > bottom or m[top] < m[top + 1]):
        node = m[top]
        if node == m[top + 1]:
            undo(k, 1)
            top -= 2
            continue
        m[top] = node + at.TRIE_NODE
        byte = v[node] & 255
        if k[at.MODE] >= text.IN_VALUE and not items_in_doubt(k, byte):
            m[at.STEPS] -= 1
            continue
        verdict = step(m, v, k[at.STATE], byte)
        if verdict > 0 and (top + 4 > m[at.STACK_END] or not has_room(k)):
            verdict = at.MACHINE_FULL if has_room(k) else at.LOG_FULL
        if verdict > 0:
            mark(k)
            verdict = read_byte(m, v, k, byte)
            doubtful = verdict == 1 and items_in_doubt(k, -1) != 0
            verdict = can_go_on(m, v, k) if doubtful else verdict
            if verdict == 0:
                forbid_from(m, v, mask, node)
            if verdict == 1 and doubtful:
                top += 2
                m[top], m[top + 1] = v[node + at.CHILD], children_end(v, node)
            else:
                undo(k, 1)
    undo(k, (top - bottom) // 2)
    return min(verdict, 0)


def forbid_repeats(m: Words, v: Words, k: Words, mask: Words) -> int:
    """Clear the tokens that the parser allows and the keys or the items so far do not."""
    in_string, scarce, failure = k[at.MODE] >= text.IN_VALUE, m[at.KEY_CHECK] == at.KEYS_SCARCE, 0
    if m[at.KEY_CHECK] != at.KEYS_FIXED:
        if key_in_doubt(k):
            failure = recheck_along_keys(m, v, k, mask, v[at.TRIE] if scarce else v[at.QUOTE_TRIE])
        # To fail at a later key, a token must open it, after a comma, and close it unless keys are scarce.
        after_comma = k[at.MODE] == text.BEFORE_KEY and k[k[at.CONTAINER] + text.FIRST] != 0
        quoted = at.QUOTED + (1 if scarce else 2) if after_comma else at.COMMA_QUOTES
        if failure == 0:
            failure = recheck_listed(m, v, k, mask, v[quoted if scarce or k[at.SHORT_KEYS] else at.TWO_KEYS])
    if failure == 0 and m[at.ITEM_CHECK] != 0:
        if items_in_doubt(k, -1):
            failure = recheck_along_items(m, v, k, mask)
        # To fail at a later item, a token must hold the comma before it.
        watching = k[at.WATCHES_END] > k[at.WATCHES]
        tokens = at.BRACKET_COMMAS if not watching else at.QUOTE_COMMAS if in_string else at.COMMAS
        if failure == 0:
            failure = recheck_listed(m, v, k, mask, v[tokens])
    return failure


KERNELS = (
    *(is_prose, read_byte, in_doubt, can_go_on, read_checked, recheck, recheck_listed),
    *(recheck_along_keys, recheck_along_items, forbid_repeats),
)
