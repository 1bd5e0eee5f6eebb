"""Offsets into the three int32 arrays that the kernels work on.

`m` is a guide's machine: its program, then a heap of parser states and masks, then scratch space.
`v` is a vocabulary: token bytes, tries and slices. `k` is one matcher's position and its undo log.
"""

from __future__ import annotations

from typing import Any

Words = Any
"""An int32 array. Only a kernel that Python calls may ask its length, and none may slice it: see `pointers`."""

# A kernel that fails returns a negative number and has changed nothing that matters. Given room, it can be run again.
MACHINE_FULL = -1
LOG_FULL = -2
OUT_OF_STEPS = -3
NEEDS_LOCK = -6  # the vocabulary's, to build a part of a slice
MACHINE_BUSY = -7

# The header of `m`.
HEAP_TOP = 0
HEAP_END = 1
TABLE = 2  # hash table of every record
TABLE_MASK = 3
TABLE_ROOM = 4
OPENED = 5  # the state whose closure the scratch space holds, or 0
ITEMS = 6  # that closure
ITEMS_TOP = 7
ITEMS_END = 8
WAITING = 9  # the first of its items that wait for a byte
SEEN = 10  # hash table of its items
SEEN_MASK = 11
EPOCH = 12  # entries of SEEN below this are stale, so the table is never cleared
CALLS = 13  # the rules that it calls
CALLS_TOP = 14
CALLS_END = 15
SHIFTED = 16  # the items of the state being built
OVERFLOW = 17
STACK = 18  # the trie walk's
STACK_END = 19
DEFERRED = 20  # from here to STACK_END, the (cut, state) pairs that the walk has left for later
FOUND = 21  # the tokens that the walk has found
FOUND_TOP = 22
FOUND_END = 23
LAID = 24  # the cuts whose tokens it has found
LAID_TOP = 25
STEPS = 26  # the work that the present call may still do
ENTRY = 27  # the program's first node
KEY_CHECK = 28
ITEM_CHECK = 29  # 1 if some array's items must be distinct
FLOORS = 30  # for each node in a counted loop, the loop's lower bound; this also ends the nodes
PROSE = 31  # in a structural tag, the rules from here to PROSE_END are those that are not JSON
PROSE_END = 32
LOCKED = 33  # 1 while the caller holds the vocabulary's lock
BUSY = 34  # 1 while a call without the GIL may be using the machine, and for good once it has been outgrown
PROGRAM = 36
RETURN_NODE = 36
DEAD_NODE = 40
ACCEPT_NODE = 44
MAX_LAID = 64
ROLLED = (1 << 30) + 1  # in FLOORS: the node's counter is the address of a roll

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
FORK = 3  # go to both A and NEXT. In a rule's first node, B is scratch space
CALL = 4  # run the rule at A; B is one of the CALL_ values
RETURN = 5
ACCEPT = 6
LOOP = 7  # go to A or NEXT, as the counter and the (min, max) at B permit
COUNT = 8  # add one to the counter, up to A
GUARD = 9  # pass if A <= counter <= B
UNLESS = 10  # pass unless the byte just read also led to node A
VETO = 11  # such a node; it leads nowhere
ESCORT = 12  # a FORK that is dead if NEXT is: the way to a VETO must not keep a state alive
DISTINCT = 13  # pass unless the byte just read ended an item that its array already has
PROVIDED = 14  # pass; it is dead if A is, which is never run
DIGIT = 15  # append the digit A to the counter, modulo B
MULTIPLE = 16  # pass if the counter is a multiple of A and B is 1, or if it is not and B is 0
START = 17  # set the counter to A
# In an object whose keys come in any order, the counter is the address of a roll.
ROLL = 18  # start with the roll at A. B is the MAY_TAKE of member 0, and the others' follow it
MAY_TAKE = 19  # pass if member A may come next; if B is 1, only once no member before it is owed
TAKE = 20  # note that member A has been written
MAY_GO_ON = 21  # pass if some member may come next; if A is 1, some other than member 0
MAY_END = 22  # pass if no member must

CALL_PLAIN = 0
CALL_NULLABLE = 1
CALL_NONEMPTY = 2

# A roll says which members an object can still take. The one after the named members stands for all other keys.
ROLL_NAMED = 0
ROLL_ROOM = 1  # for members that are not owed
ROLL_LACKING = 2  # to the least number of members
ROLL_SPARE = 3  # other keys
ROLL_BITS = 4  # pairs of words: the members that are free to come, and those that are owed
ROLL_WIDTH = 30

# A run note says that a CHAR node can go on reading the characters of a slice.
RUN_SLICE = 0
RUN_MIN = 1  # the loop's lower bound, or -1 if the node is not the whole body of a counted loop
RUN_MAX = 2  # the counter's value at which the run must end
RUN_WHOLE = 3  # 1 if this node alone reads them all, and no other character that starts with the same byte as one
RUN_LONGEST = 4  # the most characters that it is sure to read, whatever the counter
RUN_FIRM = 5  # 1 if nothing in its rule can read more of them than RUN_MAX allows

# An item is (node, offset within its text or decoder, frame to return to, rule being run, counter).
SUB = 1
FRAME = 2
RULE = 3
COUNTER = 4
ITEM_SIZE = 5
UNCOUNTED = -1  # a counter that lets its loop go on or end at any time
# In a closure, an item also links to the next that waits for a byte, or to the next that calls the same rule.
LINK = 5
LINKED_SIZE = 6

# A call is a rule that starts in the open closure. Its items have minus its address for their frame.
CALLERS = 1
RESOLVED = 2  # its frame, once one is needed
ORDER = 3  # this and the rest are for finding the calls that form a cycle
LOWEST = 4
CURSOR = 5
CALLEE = 6
BELOW = 7
CALL_SIZE = 8

# A record is a header and some words, and equal records are stored once.
HASH = 0
LENGTH = 1
KIND = 2
RECORD_SIZE = 3
KIND_STATE = 0
KIND_WATCHED = 1  # a state just after a bracket or a comma of an array whose items must be distinct
KIND_FRAME = 2  # the items that wait for a rule to end
KIND_ROLL = 3
KIND_MASK = 4

# A state's header goes on with what is learnt about it. Its items are those that have just read a byte.
ROW = 3  # ROW + byte is where the transition on that byte is kept
LOW = 4  # the row's first byte; with no row, the one byte that has been read here
HIGH = 5  # the row's last byte; with no row, the state after that one byte
ENDING = 6
MASK = 7
RUN = 8  # the best slice whose characters the state can go on reading, or 0
REACH = 9  # how many of them
LOOPS_IN = 10  # a slice after each of whose characters the state comes back to itself
LEAVERS = 11  # then: a count, the most bytes, and the tokens that it reads and that leave the slice
STATE_SIZE = 12
INCOMPLETE = 1  # values of ENDING, which is 0 until the state is first opened
COMPLETE = 2
NONE = -1  # in LOOPS_IN and LEAVERS, where 0 is for not yet known

# Entries of a row, beside 0 for no transition and the next state.
VIABLE = -4
DOUBTFUL = -5

# A cached mask is a slice, a list of leavers and some cuts, then (index, word) pairs to overwrite; or else every word.
MASK_SLICE = 3
MASK_REACH = 4
MASK_LEAVERS = 5
MASK_CUTS = 6
MASK_SIZE = 7
DENSE = -1  # in MASK_SLICE

# The header of `v`.
TOKENS = 0
WORDS = 1
LONGEST = 2
OFFSETS = 3
TRIE = 4
TRIE_END = 5
QUOTE_TRIE = 6
# Each of these points to a count and that many tokens.
STOPS = 7
QUOTED = 7  # + n: those with at least n quotes, for n = 1, 2
COMMA_QUOTES = 10  # with a comma, and later a quote
COMMAS = 11
QUOTE_COMMAS = 12  # with a quote, and later a comma
BRACKET_COMMAS = 13  # with an opening bracket, and later a comma
TWO_KEYS = 14  # that may close one key and hold the whole of another
INNER_KEYS = 15  # a bit for the hash of each text that some token holds between two quotes
KEY_HASHES = 1 << 18
SUMMARIES = 16  # from a byte of a token to the summary of it and those after it
FORKS = 17  # the root's, then the others
SHORTER = 18  # the masks of the tokens of at most 0, 1 ... SHORT characters
LONG_TOKENS = 19  # (characters, token) of the others, longest first, then a 0
BLANK_MASK = 20  # scratch space, all zero between calls
TOP = 21  # where the next part of a slice goes
LIMIT = 22  # from here on, none is begun
BITS = 24  # + n: bit n as a signed word
CLASS_OF = 56  # + byte: its class
BUCKETS = (
    312  # scratch space, all zero between calls: for each byte, the entries that go on after it and those that end
)
VOCABULARY_HEADER = 824
SHORT = 16

# A summary of some bytes has a bit for each class among them (see `byte_classes`), and their number.
CLASSES = 25
ALL_CLASSES = (1 << CLASSES) - 1
ASCII_CLASSES = (1 << 21) - 1
ODD = 1 << CLASSES - 1  # the class of a special token, and of every byte of a token that is not UTF-8
FORKED = 1 << CLASSES  # in a trie node's summary: it has a fork
HEIGHT = CLASSES + 1  # the shift of the number
TALL = 31  # that many or more

# A trie node is (byte | children << 8, first child, token or -1, summary of the bytes below it).
# Siblings are adjacent and sorted. In a trie of exits, a token below -1 is minus the address of a chain of entries.
CHILD = 1
TOKEN = 2
BELOW_NODE = 3
TRIE_NODE = 4

# An entry is a token on its way into a trie.
ENTRY_PLACE = 1  # its next byte
ENTRY_NEXT = 2
ENTRY_SIZE = 3

# A fork is a node of the main trie at which a run may start, such as the root or that of `"`.
FORK_NODE = 0
FORK_DEPTH = 1
FORK_GROUPS = 2  # + n: the groups of the tokens whose next byte has class n. One more address ends them
FORK_LONGEST = FORK_GROUPS + CLASSES + 1  # + n: the most bytes below the node in those
FORK_SIZE = FORK_LONGEST + CLASSES
FORK_CHILDREN = 6
"""The fewest children of a fork."""
FORK_TOKENS = 32
"""The fewest tokens for which a cut saves more than it costs."""

# A group holds the tokens that have the same classes below a fork. Its lists end where the next group's begin.
GROUP_TOKENS = 1
GROUP_WORDS = 2  # the same tokens, as (index, bits) pairs of a mask
GROUP_SIZE = 3

# A slice is the set of tokens made only of some set of characters.
SLICE_LONGEST = 0  # none is longer
SLICE_TOKENS = 1  # there are no more
SLICE_FOREIGN = 2  # the classes with a character outside the set
SLICE_EXCLUDED = 3  # those with none in it
SLICE_DECODER = 4
SLICE_SAMPLE = 5  # the last of its ASCII characters
SLICE_WIDE = 6  # the slice of all ASCII and of its other characters, if these split a class and it is another; or 0
SLICE_FIRST = 7  # + n: how many bytes below n start one of the characters; 257 entries
SLICE_CUTS = 264  # one for each fork

# A cut sorts the tokens below a fork by whether they go on within a slice. Each part is 0 until a mask needs it.
# The root's inside is a whole mask, and then the slice's share of LONG_TOKENS.
CUT_INSIDE = 0  # those that do: a count, and that many (index, bits) pairs of a mask
CUT_EXITS = 1  # a trie of those that start in the slice and leave it, from there on. Before it: the classes of exit
CUT_SIZE = 2

# The header of `k`. Each token pushes a copy of its first MARK_SIZE words, then the cells that the token adds.
STATE = 0
MODE = 1
CONTAINER = 2
KEY = 3
WATCHES = 4  # the open arrays whose items must be distinct, outermost first
WATCHES_END = 5
TRIED = 6  # how far a search for a way on has got here
SHORT_KEYS = 7  # 1 once the text has a key that may fit within a token
MARK = 8
LOG_TOP = 9
MARK_SIZE = 10
ALLOWANCE = 10  # the steps of one call
SPENT = 11  # those that it took before it ran out of room
LAST_STEPS = 12  # those that the last call took in all
LOG_END = 13
LOG_HEADER = 14
