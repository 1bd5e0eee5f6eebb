"""Offsets into the three int32 arrays that the kernels work on.

`m` is a guide's machine: its program, then a heap of parser states and masks, then scratch space.
`v` is a vocabulary: token bytes, tries and slices. `k` is one matcher's position and its undo log.
"""

from __future__ import annotations

from typing import Any

Words = Any
"""An int32 array under numba, a memoryview of one without it."""

# What a kernel returns when an array is too small. It has changed nothing that matters, and can be run again.
MACHINE_FULL = -1
LOG_FULL = -2

# The header of `m`.
HEAP_TOP = 0
HEAP_END = 1
TABLE = 2  # hash table of every state and frame
TABLE_MASK = 3
TABLE_ROOM = 4
ITEMS = 5  # the closure being computed
ITEMS_TOP = 6
ITEMS_END = 7
SEEN = 8  # hash table of those items
SEEN_MASK = 9
EPOCH = 10  # entries of SEEN below this are stale, so the table is never cleared
OVERFLOW = 11
STACK = 12  # the trie walk's
STACK_END = 13
FOUND = 14  # the tokens that the walk has found
FOUND_TOP = 15
FOUND_END = 16
ENTRY = 17  # the program's first node
KEY_CHECK = 18
RETURN_NODE = 20
PROGRAM = 20

# Values of KEY_CHECK: what it takes to keep a JSON object's keys distinct.
KEYS_FIXED = 0  # nothing, the program names them all
KEYS_OPEN = 1  # watch the closing quote
KEYS_SCARCE = 2  # also watch for a prefix whose every completion is taken

# A node is (operation, A, B, NEXT).
A = 1
B = 2
NEXT = 3
NODE_SIZE = 4
DEAD = 0
TEXT = 1  # read the B bytes at A
CHAR = 2  # read one character with the decoder at A; B is a run note or 0
FORK = 3  # go to both A and NEXT
CALL = 4  # run the rule at A; B is one of the CALL_ values
RETURN = 5
ACCEPT = 6
LOOP = 7  # go to A or NEXT, as the counter and the (min, max) at B permit
COUNT = 8  # add one to the counter, up to A
GUARD = 9  # pass if A <= counter <= B
UNLESS = 10  # pass unless the byte just read also led to node A
VETO = 11  # such a node; it leads nowhere
ESCORT = 12  # a FORK that is dead if NEXT is: the way to a VETO must not keep a state alive

CALL_PLAIN = 0
CALL_NULLABLE = 1
CALL_NONEMPTY = 2

# A run note says that a CHAR node can go on reading the characters of a slice.
RUN_SLICE = 0
RUN_MIN = 1  # the loop's lower bound, or -1 if the node is not the whole body of a counted loop
RUN_MAX = 2  # the counter's value at which the run must end

# An item is (node, offset within its text or decoder, counter, frame to return to, rule being run).
SUB = 1
COUNTER = 2
FRAME = 3
RULE = 4
ITEM_SIZE = 5

# A state is a header and the items that wait for a byte. A frame is the same, with the items that wait for a rule.
HASH = 0
LENGTH = 1
KIND = 2
ROW = 3  # ROW + byte is where the transition on that byte is kept
LOW = 4
HIGH = 5
MASK = 6
STATE_SIZE = 7
KIND_OPEN = 0
KIND_ACCEPTING = 1
KIND_FRAME = 2

# Entries of a row, beside 0 for no transition and the next state.
VIABLE = -3
DOUBTFUL = -4

# A cached mask is (slice, reach, number of further tokens or DENSE, the tokens or the words).
MASK_HEADER = 3
DENSE = -1

# The header of `v`.
TOKENS = 0
WORDS = 1
LONGEST = 2
OFFSETS = 3
TRIE = 4
STOPS = 5
STOPS_END = 6
QUOTE_TRIE = 7
QUOTED = 8  # tokens that hold a quote, those with the most first
QUOTED_END = 8  # + n: the end of those with at least n quotes, for n = 1, 2, 3
BITS = 16  # + n: bit n as a signed word
VOCABULARY_HEADER = 48

# A trie node is (byte | children << 8, first child, token or -1). Siblings are adjacent and sorted.
CHILD = 1
TOKEN = 2
TRIE_NODE = 3

# A slice is the set of tokens made only of some set of characters.
SLICE_LONGEST = 0
SLICE_TOKENS = 1
SLICE_MASKS = 2  # for tokens of at most 0, 1 ... SHORT characters, then for all
SLICE_LONG = 3  # (length, token) of those over SHORT, longest first, then a 0
SLICE_TRIE = 4  # every token outside the slice
SLICE_FIRST = 5  # + n: how many bytes below n start one of the characters; 257 entries
SLICE_HEADER = 262
SHORT = 16

# The header of `k`. Each token pushes a copy of it, then the key nodes that the token adds.
STATE = 0
MODE = 1
CONTAINER = 2
KEY = 3
MARK = 4
LOG_TOP = 5
LOG_HEADER = 6
