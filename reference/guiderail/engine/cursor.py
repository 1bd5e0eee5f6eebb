"""Kernels that move one matcher: advance, undo and fill.

No grammar can keep the keys of a JSON object distinct, so the matcher also follows the JSON text and keeps a trie
of the keys of each open object. A key has one spelling, so equal keys are equal bytes.
"""

from __future__ import annotations

from . import layout as at
from .layout import Words
from .masks import first_child, state_mask
from .states import make_row, read_token, step, stopped

# Values of MODE. An escape mode is its string mode plus one.
OUTSIDE = 0
BEFORE_KEY = 1
IN_VALUE = 2
IN_KEY = 4

# A key node is (byte, first child, next sibling, parent). A container is a node with one of these for its byte.
OBJECT = -1
ARRAY = -2
FIRST = 1
SIBLING = 2
PARENT = 3
KEY_NODE = 4

QUOTE = ord('"')
BACKSLASH = ord("\\")
COMMA = ord(",")
OPEN_OBJECT = ord("{")
CLOSE_OBJECT = ord("}")
OPEN_ARRAY = ord("[")
CLOSE_ARRAY = ord("]")


def has_room(v: Words, k: Words) -> int:
    """Return 1 if the log can take any token and still lend its upper half as a stack."""
    return 1 if 2 * (k[at.LOG_TOP] + at.LOG_HEADER + KEY_NODE * v[at.LONGEST]) + 8 <= len(k) else 0


def find_child(k: Words, node: int, byte: int) -> int:
    """Return the child of a key node for `byte`, or 0."""
    child = k[node + FIRST]
    while child != 0 and k[child] != byte:
        child = k[child + SIBLING]
    return int(child)


def add_node(k: Words, byte: int, parent: int) -> int:
    """Append a key node or a container to the log."""
    node = k[at.LOG_TOP]
    k[at.LOG_TOP] = node + KEY_NODE
    k[node] = byte
    k[node + FIRST] = 0
    k[node + PARENT] = parent
    if byte >= 0:
        k[node + SIBLING] = k[parent + FIRST]
        k[parent + FIRST] = node
    return int(node)


def follow_json(k: Words, byte: int) -> int:
    """Note one byte of JSON text. Return 0 if it closes a key that its object already has."""
    mode = k[at.MODE]
    if mode >= IN_VALUE:
        closes = mode & 1 == 0 and byte == QUOTE
        if mode >= IN_KEY:
            known = find_child(k, k[at.KEY], byte)
            if closes and known != 0:
                return 0
            k[at.KEY] = known if known else add_node(k, byte, k[at.KEY])
        if closes:
            k[at.MODE] = OUTSIDE
        elif mode & 1 or byte == BACKSLASH:
            k[at.MODE] = mode ^ 1
    elif byte == QUOTE:
        k[at.MODE] = IN_KEY if mode == BEFORE_KEY else IN_VALUE
        k[at.KEY] = k[at.CONTAINER]
    elif byte in (OPEN_OBJECT, OPEN_ARRAY):
        k[at.CONTAINER] = add_node(k, OBJECT if byte == OPEN_OBJECT else ARRAY, k[at.CONTAINER])
        k[at.MODE] = BEFORE_KEY if byte == OPEN_OBJECT else OUTSIDE
    elif byte in (CLOSE_OBJECT, CLOSE_ARRAY):
        k[at.CONTAINER] = k[k[at.CONTAINER] + PARENT]
        k[at.MODE] = OUTSIDE
    elif byte == COMMA and k[k[at.CONTAINER]] == OBJECT:
        k[at.MODE] = BEFORE_KEY
    return 1


def key_is_left(m: Words, k: Words) -> int:
    """Return 1 if the key being written can still become one that its object lacks."""
    bottom = k[at.LOG_TOP]
    k[bottom] = k[at.STATE]
    k[bottom + 1] = k[at.KEY]
    top = bottom + 2
    while top > bottom:
        top -= 2
        state, node = k[top], k[top + 1]
        row = m[state + at.ROW] if m[state + at.ROW] else make_row(m, state)
        if row == at.MACHINE_FULL:
            return at.MACHINE_FULL
        for byte in range(m[state + at.LOW], m[state + at.HIGH] + 1):
            if m[row + byte] != 0:
                child = find_child(k, node, byte)
                if child == 0:
                    return 1
                if k[child + FIRST] != 0:
                    k[top] = step(m, state, byte)
                    if k[top] == at.MACHINE_FULL:
                        return at.MACHINE_FULL
                    k[top + 1] = child
                    top += 2
    return 0


def undo(k: Words, tokens: int) -> int:
    """Take back the last `tokens` tokens."""
    for _ in range(tokens):
        mark = k[at.MARK]
        for node in range(k[at.LOG_TOP] - KEY_NODE, mark + at.LOG_HEADER - 1, -KEY_NODE):
            if k[node] >= 0:
                k[k[node + PARENT] + FIRST] = k[node + SIBLING]
        for field in range(at.LOG_HEADER):
            k[field] = k[mark + field]
    return 0


def advance(m: Words, v: Words, k: Words, token: int) -> int:
    """Read a token and return 1, or return 0 and change nothing."""
    if token < 0 or token >= v[at.TOKENS]:
        return 0
    if not has_room(v, k):
        return at.LOG_FULL
    first, end = v[v[at.OFFSETS] + token], v[v[at.OFFSETS] + token + 1]
    state = 0
    if first < end:
        state = read_token(m, v, k[at.STATE], token)
    elif m[k[at.STATE] + at.KIND] == at.KIND_ACCEPTING:
        for stop in range(v[at.STOPS], v[at.STOPS_END]):
            if v[stop] == token:
                state = stopped(m)
    if state <= 0:
        return state
    mark = k[at.LOG_TOP]
    for field in range(at.LOG_HEADER):
        k[mark + field] = k[field]
    k[at.MARK] = mark
    k[at.LOG_TOP] = mark + at.LOG_HEADER
    k[at.STATE] = state
    verdict = 1
    if m[at.KEY_CHECK] != at.KEYS_FIXED:
        while first < end and verdict == 1:
            verdict = follow_json(k, v[first])
            first += 1
        scarce = m[at.KEY_CHECK] == at.KEYS_SCARCE
        if verdict == 1 and scarce and k[at.MODE] >= IN_KEY and k[k[at.KEY] + FIRST] != 0:
            verdict = key_is_left(m, k)
    if verdict != 1:
        undo(k, 1)
    return verdict


def recheck(m: Words, v: Words, k: Words, mask: Words, token: int) -> int:
    """Clear a token's bit if the keys so far rule it out."""
    bit = v[at.BITS + (token & 31)]
    if mask[token >> 5] & bit:
        verdict = advance(m, v, k, token)
        if verdict < 0:
            return verdict
        if verdict == 1:
            undo(k, 1)
        else:
            mask[token >> 5] &= ~bit
    return 0


def recheck_along_keys(m: Words, v: Words, k: Words, mask: Words, root: int) -> int:
    """Recheck the tokens under `root` that go on spelling a key that the object already has."""
    bottom = m[at.STACK]
    m[bottom] = root
    m[bottom + 1] = k[at.KEY]
    top = bottom + 2
    while top > bottom:
        top -= 2
        node, key = m[top], m[top + 1]
        if v[node + at.TOKEN] >= 0:
            verdict = recheck(m, v, k, mask, v[node + at.TOKEN])
            if verdict < 0:
                return verdict
        if top + 2 * (v[node] >> 8) > m[at.STACK_END]:
            return at.MACHINE_FULL
        end = v[node + at.CHILD] + at.TRIE_NODE * (v[node] >> 8)
        closed = k[key + FIRST] == 0  # past a key's closing quote, every token is a duplicate
        branch = key if closed else k[key + FIRST]
        while branch != 0:
            child = v[node + at.CHILD] if closed else first_child(v, node, k[branch])
            while child < end and (closed or v[child] & 255 == k[branch]):
                m[top] = child
                m[top + 1] = branch
                top += 2
                child += at.TRIE_NODE
            branch = 0 if closed else k[branch + SIBLING]
    return 0


def forbid_duplicates(m: Words, v: Words, k: Words, mask: Words) -> int:
    """Clear the tokens that repeat a key or leave no way to avoid it."""
    scarce = m[at.KEY_CHECK] == at.KEYS_SCARCE
    if k[at.MODE] >= IN_KEY and k[k[at.KEY] + FIRST] != 0:
        verdict = recheck_along_keys(m, v, k, mask, v[at.TRIE] if scarce else v[at.QUOTE_TRIE])
        if verdict < 0:
            return verdict
    # To fail at a later key, a token must open it, close it unless keys are scarce, and first leave any string.
    quotes = (1 if scarce else 2) + (1 if k[at.MODE] >= IN_VALUE else 0)
    for place in range(v[at.QUOTED], v[at.QUOTED_END + quotes]):
        verdict = recheck(m, v, k, mask, v[place])
        if verdict < 0:
            return verdict
    return 0


def fill(m: Words, v: Words, k: Words, mask: Words) -> int:
    """Write the mask of the matcher's position and return 1, or return 0 if `mask` is too short."""
    if len(mask) < v[at.WORDS]:
        return 0
    verdict = state_mask(m, v, mask, k[at.STATE])
    if verdict == 0 and m[at.KEY_CHECK] != at.KEYS_FIXED:
        verdict = forbid_duplicates(m, v, k, mask)
    if verdict < 0:
        return verdict
    for index in range(v[at.WORDS], len(mask)):
        mask[index] = 0
    if m[k[at.STATE] + at.KIND] == at.KIND_ACCEPTING:
        for stop in range(v[at.STOPS], v[at.STOPS_END]):
            mask[v[stop] >> 5] |= v[at.BITS + (v[stop] & 31)]
    return 1


KERNELS = (
    has_room,
    find_child,
    add_node,
    follow_json,
    key_is_left,
    undo,
    advance,
    recheck,
    recheck_along_keys,
    forbid_duplicates,
    fill,
)
