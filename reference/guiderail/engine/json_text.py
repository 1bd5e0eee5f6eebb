"""Kernels that follow the JSON text of one output, for what no grammar can do: keep keys and items distinct.

Each open object has a trie of its keys. Each open array under `uniqueItems` has a *watch*, with a trie of the paths
in its items. An item is then the set of its *facts*, the nodes at which its scalars and containers end, whatever the
order of its keys. An item that adds a node is *novel*: however it goes on, it equals no earlier one. Here keys and
strings have one spelling, and numbers one but for zeros at the end of a fraction.
"""

from __future__ import annotations

from . import layout as at
from .layout import Words

# Values of MODE. An escape mode is its string mode plus one.
OUTSIDE = 0
BEFORE_KEY = 1
IN_VALUE = 2
IN_KEY = 4

# The log is made of cells. One that starts with a byte or with ITEM is a node of a trie.
FIRST = 1  # child
SIBLING = 2
PARENT = 3
ANCHOR = 4  # the node at which the present member or element began; in a trie of keys, the hash so far
BEFORE = 5  # in an anchor, the node before its container
FLAGGED = 6
CELL = 7
ITEM = 256  # a finished item, hung below its newest fact; ANCHOR is its list of facts
OBJECT = -1  # a container, which is the root of its trie; PARENT is the container around it
ARRAY = -2
FACT = -3  # FIRST is the node, SIBLING the next fact
WATCH = -4
WATCHED = 1  # its array
PLACE = 2  # in that array's trie
FACTS = 3
NOVEL = 4

QUOTE, BACKSLASH, COMMA, POINT, ZERO, SPACE = b'"\\,.0 '
OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY = b"{}[]"


def has_room(k: Words) -> int:
    """Return 1 if the log can take a mark and any one byte."""
    return 1 if k[at.LOG_TOP] + at.MARK_SIZE + 6 * (k[at.WATCHES_END] - k[at.WATCHES] + CELL) <= k[at.LOG_END] else 0


def add_cell(k: Words, label: int, parent: int) -> int:
    """Append a cell to the log."""
    cell = k[at.LOG_TOP]
    k[at.LOG_TOP] = cell + CELL
    k[cell], k[cell + PARENT] = label, parent
    k[cell + FIRST] = k[cell + ANCHOR] = k[cell + FLAGGED] = 0
    if label >= 0:
        k[cell + SIBLING] = k[parent + FIRST]
        k[parent + FIRST] = cell
    return int(cell)


def copy_watches(k: Words) -> int:
    """Move the watches to the top of the log, where they can change and still be undone."""
    top, size = k[at.LOG_TOP], k[at.WATCHES_END] - k[at.WATCHES]
    for index in range(size):
        k[top + index] = k[k[at.WATCHES] + index]
    k[at.WATCHES] = top
    k[at.WATCHES_END] = k[at.LOG_TOP] = top + size
    return 0


def mark(k: Words) -> int:
    """Start a change that `undo` can take back."""
    top = k[at.LOG_TOP]
    for field in range(at.MARK_SIZE):
        k[top + field] = k[field]
    k[at.MARK], k[at.LOG_TOP] = top, top + at.MARK_SIZE
    return copy_watches(k)


def undo(k: Words, changes: int) -> int:
    """Take back the last changes."""
    for _ in range(changes):
        top = k[at.MARK]
        for cell in range(k[at.LOG_TOP] - CELL, top + at.MARK_SIZE - 1, -CELL):
            if k[cell] >= 0:
                k[k[cell + PARENT] + FIRST] = k[cell + SIBLING]
        for field in range(at.MARK_SIZE):
            k[field] = k[top + field]
    return 0


def find_child(k: Words, node: int, byte: int) -> int:
    """Return the child of a node for `byte`, or 0."""
    child = k[node + FIRST]
    while child != 0 and k[child] != byte:
        child = k[child + SIBLING]
    return int(child)


def key_hash(before: int, byte: int) -> int:
    """Return the hash of a key after one more byte. That of the empty key is 0."""
    return (before * 263 + byte + 1) & (at.KEY_HASHES - 1)


def follow_keys(v: Words, k: Words, byte: int) -> int:
    """Note one byte of JSON text. Return 0 if it closes a key that its object already has."""
    mode = k[at.MODE]
    if mode >= IN_VALUE:
        closes = mode & 1 == 0 and byte == QUOTE
        if mode >= IN_KEY:
            known = find_child(k, k[at.KEY], byte)
            if closes and known != 0:
                return 0
            mixed = k[k[at.KEY] + ANCHOR]
            if closes and v[v[at.INNER_KEYS] + (mixed >> 5)] & v[at.BITS + (mixed & 31)]:
                k[at.SHORT_KEYS] = 1
            k[at.KEY] = known if known else add_cell(k, byte, k[at.KEY])
            k[k[at.KEY] + ANCHOR] = key_hash(mixed, byte)
        if closes:
            k[at.MODE] = OUTSIDE
        elif mode & 1 or byte == BACKSLASH:
            k[at.MODE] = mode ^ 1
    elif byte == QUOTE:
        k[at.MODE] = IN_KEY if mode == BEFORE_KEY else IN_VALUE
        k[at.KEY] = k[at.CONTAINER]
    elif byte in (OPEN_OBJECT, OPEN_ARRAY):
        k[at.CONTAINER] = add_cell(k, OBJECT if byte == OPEN_OBJECT else ARRAY, k[at.CONTAINER])
        k[at.MODE] = BEFORE_KEY if byte == OPEN_OBJECT else OUTSIDE
    elif byte in (CLOSE_OBJECT, CLOSE_ARRAY):
        k[at.CONTAINER] = k[k[at.CONTAINER] + PARENT]
        k[at.MODE] = OUTSIDE
    elif byte == COMMA and k[k[at.CONTAINER]] == OBJECT:
        k[at.MODE] = BEFORE_KEY
    return 1


def start_watch(k: Words) -> int:
    """Watch the array that has just opened."""
    copy_watches(k)
    watch = add_cell(k, WATCH, 0)
    k[watch + WATCHED] = k[watch + PLACE] = k[at.CONTAINER]
    k[watch + FACTS], k[watch + NOVEL] = 0, 1
    k[at.WATCHES_END] = watch + CELL
    return 0


def flag_facts(k: Words, fact: int, flag: int) -> int:
    """Set or clear FLAGGED in the nodes of a list of facts, and return their number."""
    count = 0
    while fact != 0:
        k[k[fact + FIRST] + FLAGGED] = flag
        fact, count = k[fact + SIBLING], count + 1
    return count


def end_item(m: Words, k: Words, watch: int) -> int:
    """Store the item that has just ended, and return 1 if the array already has it."""
    facts = fact = k[watch + FACTS]
    newest, repeated, count = 0, 0, flag_facts(k, facts, 1)
    while fact != 0:
        newest, fact = max(newest, k[fact + FIRST]), k[fact + SIBLING]
    other = k[newest + FIRST]
    while other != 0:
        fact, shared = k[other + ANCHOR] if k[other] == ITEM else 0, 0
        while fact != 0 and k[k[fact + FIRST] + FLAGGED]:
            fact, shared = k[fact + SIBLING], shared + 1
        if fact == 0 and shared == count:
            repeated = 1
        m[at.STEPS] -= shared + 1
        other = k[other + SIBLING]
    m[at.STEPS] -= flag_facts(k, facts, 0)
    k[add_cell(k, ITEM, newest) + ANCHOR] = facts
    k[watch + PLACE], k[watch + FACTS], k[watch + NOVEL] = k[watch + WATCHED], 0, 0
    return repeated


def in_fraction(m: Words, k: Words, node: int) -> int:
    """Return 1 if a node in a number is its point, or a digit after that."""
    while ZERO <= k[node] < ZERO + 10:
        node = k[node + PARENT]
        m[at.STEPS] -= 1
    return 1 if k[node] == POINT else 0


def follow_item(m: Words, k: Words, watch: int, byte: int) -> int:
    """Note one byte in a watched array, before `follow_keys` does. Return 1 if it ends an item that is not new."""
    node, outside = k[watch + PLACE], k[at.MODE] < IN_VALUE
    if outside and byte <= SPACE:
        return 0
    if outside and byte in (COMMA, CLOSE_ARRAY, CLOSE_OBJECT):
        if k[node] == ZERO and in_fraction(m, k, node):
            while k[node] == ZERO:
                node = k[node + PARENT]
            node = k[node + PARENT] if k[node] == POINT else node
        fact = add_cell(k, FACT, 0)
        k[fact + FIRST], k[fact + SIBLING] = node, k[watch + FACTS]
        k[watch + FACTS] = fact
        if k[at.CONTAINER] == k[watch + WATCHED]:
            return end_item(m, k, watch)
        node = k[node + ANCHOR]
        if byte != COMMA or k[node] == OPEN_OBJECT:
            k[watch + PLACE] = node if byte == COMMA else k[node + BEFORE]
            return 0
    child = find_child(k, node, byte)
    if child == 0:
        child = add_cell(k, byte, node)
        anchors = outside and byte in (COMMA, OPEN_ARRAY, OPEN_OBJECT)
        k[child + ANCHOR] = child if anchors else k[node + ANCHOR]
        k[child + BEFORE] = k[node + BEFORE] if anchors and byte == COMMA else node
        if not (outside and (byte == POINT or (byte == ZERO and in_fraction(m, k, node)))):
            k[watch + NOVEL] = 1
    k[watch + PLACE] = child
    return 0


def items_in_doubt(k: Words, byte: int) -> int:
    """Return 1 if an open item may yet equal an earlier one. Given a byte of a string, or else -1: after that byte."""
    for watch in range(k[at.WATCHES], k[at.WATCHES_END], CELL):
        if k[watch + NOVEL] == 0 and (byte < 0 or find_child(k, k[watch + PLACE], byte) != 0):
            return 1
    return 0


def key_in_doubt(k: Words) -> int:
    """Return 1 if the key being written may yet equal an earlier one."""
    return 1 if k[at.MODE] >= IN_KEY and k[k[at.KEY] + FIRST] != 0 else 0


KERNELS = (
    *(has_room, add_cell, copy_watches, mark, undo, find_child, key_hash, follow_keys),
    *(start_watch, flag_facts, end_item, in_fraction, follow_item, items_in_doubt, key_in_doubt),
)
