"""Kernels that run once for a program: they branch its words, place its data and find what leads nowhere."""

from __future__ import annotations

from . import layout as at
from .layout import Words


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


def link(m: Words, data: int, texts: int, scratch: Words) -> int:
    """Point the nodes at their data and their texts, and make DEAD those that lead to no complete output.

    `scratch` is zeroed, six words a node: the lists of predecessors, a queue, and two sets of marks.
    """
    nodes = m[at.FLOORS] // at.NODE_SIZE
    for node in range(at.PROGRAM, m[at.FLOORS], at.NODE_SIZE):
        if m[node] in (at.TEXT, at.CHAR, at.ROLL):
            m[node + at.A] += texts if m[node] == at.TEXT else data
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


def branch_words(nodes: Words, text: Words, starts: Words, address: int, stored: int, after: int) -> int:
    """Write the nodes that read one of some words, with each shared start read once. Return how many words they take.

    The words are two or more, distinct and sorted. They lie in `text` from `starts` on, and in the program's texts from
    `stored` on. `nodes` will lie at `address`. Until its turn, a node holds a range of words and a depth in them.
    """
    nodes[0], nodes[1], nodes[2] = 0, len(starts) - 1, 0
    node, top = 0, at.NODE_SIZE
    while node < top:
        first, end, depth = nodes[node], nodes[node + 1], nodes[node + 2]
        place, middle = starts[first] + depth, first + 1
        while place < starts[first + 1] and middle < end and text[starts[middle] + depth] == text[place]:
            middle += 1
        shared = 0
        while middle == end and place + shared < starts[first + 1]:
            if text[place + shared] != text[starts[end - 1] + depth + shared]:
                break
            shared += 1
        nodes[node], nodes[node + at.A], nodes[node + at.B] = at.TEXT if shared else at.FORK, stored + place, shared
        for side in range(1 if shared else 2):
            low, high = (first, middle) if shared or side else (middle, end)
            target = after
            if high - low > 1 or starts[low] + depth + shared < starts[high]:
                nodes[top], nodes[top + 1], nodes[top + 2] = low, high, depth + shared
                target, top = address + top, top + at.NODE_SIZE
            nodes[node + (at.A if side else at.NEXT)] = target
        node += at.NODE_SIZE
    return top


KERNELS = (reaches_end, mark_nodes, link, branch_words)
