"""Kernels that run once for a vocabulary, a slice or a program."""

from __future__ import annotations

from . import layout as at
from .layout import Words
from .walk import children_end


def build_trie(v: Words, root: int, tokens: Words, starts: Words, spans: Words) -> int:
    """Write at `root` the trie of `tokens`, each from its place in `starts` on, and sorted by that. Return its end.

    Nodes are laid out breadth first. `spans` is scratch space, as large as the trie.
    """
    offsets = v[at.OFFSETS]
    v[root] = 0
    v[root + at.TOKEN] = -1
    spans[0] = 0
    spans[1] = len(tokens)
    spans[2] = 0
    node, end = root, root + at.TRIE_NODE
    while node < end:
        first, last, depth = spans[node - root], spans[node - root + 1], spans[node - root + 2]
        v[node + at.CHILD] = end
        while first < last:
            token = tokens[first]
            byte = v[starts[first] + depth]
            ends_here = v[offsets + token + 1] - starts[first] == depth + 1
            after = first + 1
            while after < last:
                other = starts[after]
                # Tokens with equal bytes become siblings, and the last of them gets the children.
                if v[other + depth] != byte or v[offsets + tokens[after] + 1] - other == depth + 1:
                    break
                after += 1
            v[end] = byte
            v[end + at.TOKEN] = token if ends_here else -1
            spans[end - root] = first + 1 if ends_here else first
            spans[end - root + 1] = after
            spans[end - root + 2] = depth + 1
            v[node] += 256
            end += at.TRIE_NODE
            first = after
        node += at.TRIE_NODE
    return end


def read_slice(v: Words, decoder: Words, subs: Words, lengths: Words, counts: Words, mixed: Words) -> int:
    """Read the whole main trie with the decoder of a slice, which starts afresh after a character that it refuses.

    `counts` gets for each token the characters that it starts, or 0 if one is refused. `mixed` gets the bits of
    SLICE_MIXED. The other two are zeroed scratch space, a word a node: the decoder's state, and the characters so far,
    with -2 at a refusal and -1 past one.
    """
    root = v[at.TRIE]
    for index in range(len(subs)):
        node, sub = root + at.TRIE_NODE * index, subs[index]
        span, spans_end = sub + 1, sub + 1 + 3 * decoder[sub]
        for child in range(v[node + at.CHILD], children_end(v, node), at.TRIE_NODE):
            byte, below = v[child] & 255, (child - root) // at.TRIE_NODE
            while span < spans_end and decoder[span + 1] < byte:
                span += 3
            lengths[below] = -2
            if span < spans_end and decoder[span] <= byte:
                subs[below] = decoder[span + 2]
                lengths[below] = -1 if lengths[index] < 0 else lengths[index] + (1 if sub == 0 else 0)
            if v[child + at.TOKEN] >= 0:
                counts[v[child + at.TOKEN]] = max(lengths[below], 0)
    for index in range(len(subs) - 1, 0, -1):
        node = root + at.TRIE_NODE * index
        first = (v[node + at.CHILD] - root) // at.TRIE_NODE
        for below in range(first, first + (v[node] >> 8)):
            if lengths[below] == -2:
                lengths[index] = -2
                mixed[first >> 5] |= v[at.BITS + (first & 31)]
                break
    return 0


def measure_tokens(v: Words, decoder: Words, tokens: Words, skipped: int, exits: Words) -> int:
    """Give each token, but for its first `skipped` bytes, the bytes before a character that is refused, or -1."""
    for index in range(len(tokens)):
        first, end = v[v[at.OFFSETS] + tokens[index]], v[v[at.OFFSETS] + tokens[index] + 1]
        sub, boundary = 0, first
        exits[index] = -1
        for place in range(first + skipped, end):
            boundary = place if sub == 0 else boundary
            span, spans_end = sub + 1, sub + 1 + 3 * decoder[sub]
            while span < spans_end and decoder[span + 1] < v[place]:
                span += 3
            if span == spans_end or decoder[span] > v[place]:
                exits[index] = boundary - first
                break
            sub = decoder[span + 2]
    return 0


def reaches_end(m: Words, scratch: Words, marks: int, node: int, empty: int) -> int:
    """Return 1 if the marks so far show that `node` gets to its rule's end; with `empty`, reading nothing."""
    operation, a, b = m[node], m[node + at.A], m[node + at.B]
    onward = scratch[marks + m[node + at.NEXT] // at.NODE_SIZE] != 0
    if operation in (at.TEXT, at.CHAR):
        reaches = onward and not empty
    elif operation == at.FORK:
        reaches = onward or scratch[marks + a // at.NODE_SIZE] != 0
    elif operation in (at.CALL, at.PROVIDED):
        reaches = onward and scratch[marks + a // at.NODE_SIZE] != 0
    elif operation == at.LOOP:
        reaches = m[b] == 0 or scratch[marks + a // at.NODE_SIZE] != 0
    elif operation == at.GUARD:
        reaches = onward and (a <= 0 or not empty)
    elif operation == at.UNLESS or operation >= at.ESCORT:
        reaches = onward
    else:  # a COUNT ends a loop's body, or stands in an automaton that has no dead states
        reaches = operation != at.DEAD
    return 1 if reaches else 0


def mark_nodes(m: Words, scratch: Words, marks: int, empty: int) -> int:
    """Mark every node that `reaches_end`, in linear time, by the lists of predecessors at the start of `scratch`."""
    nodes = m[at.FLOORS] // at.NODE_SIZE
    queue = top = 3 * nodes
    for index in range(at.PROGRAM // at.NODE_SIZE, nodes):
        if reaches_end(m, scratch, marks, index * at.NODE_SIZE, empty):
            scratch[marks + index] = 1
            scratch[top] = index
            top += 1
    while top > queue:
        top -= 1
        edge = scratch[scratch[top]]
        while edge != 0:
            index = edge >> 1
            if scratch[marks + index] == 0 and reaches_end(m, scratch, marks, index * at.NODE_SIZE, empty):
                scratch[marks + index] = 1
                scratch[top] = index
                top += 1
            edge = scratch[nodes + edge]
    return 0


def link(m: Words, data: int, scratch: Words) -> int:
    """Point the nodes at their data, which starts at `data`, and make DEAD those that lead to no complete output.

    `scratch` is zeroed, six words a node: the lists of predecessors, a queue, and two sets of marks.
    """
    nodes = m[at.FLOORS] // at.NODE_SIZE
    for node in range(at.PROGRAM, m[at.FLOORS], at.NODE_SIZE):
        if m[node] in (at.TEXT, at.CHAR, at.ROLL):
            m[node + at.A] += data
        if m[node] in (at.CHAR, at.LOOP) and m[node + at.B] != 0:
            m[node + at.B] += data
        for side in range(2 if m[node] in (at.FORK, at.CALL, at.LOOP, at.PROVIDED) else 1):
            edge, successor = node // at.NODE_SIZE * 2 + side, m[node + (at.A if side else at.NEXT)] // at.NODE_SIZE
            scratch[nodes + edge] = scratch[successor]
            scratch[successor] = edge
    live, nullable = 4 * nodes, 5 * nodes
    mark_nodes(m, scratch, live, 0)
    mark_nodes(m, scratch, nullable, 1)
    for node in range(at.PROGRAM, m[at.FLOORS], at.NODE_SIZE):
        if m[node] in (at.CALL, at.LOOP) and scratch[nullable + m[node + at.A] // at.NODE_SIZE]:
            if m[node] == at.LOOP:  # a loop counts only rounds that read something; empty ones make up the minimum
                m[m[node + at.B]] = 0
            elif m[node + at.B] == at.CALL_PLAIN:
                m[node + at.B] = at.CALL_NULLABLE
        if scratch[live + node // at.NODE_SIZE] == 0:
            m[node] = at.DEAD
    return 0


KERNELS = (build_trie, read_slice, measure_tokens, reaches_end, mark_nodes, link)
