"""Kernels that walk a token trie beside the parser."""

from __future__ import annotations

from . import layout as at
from .layout import Words
from .states import make_row, shift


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


def children_end(v: Words, node: int) -> int:
    """Return the end of a trie node's children."""
    return int(v[node + at.CHILD] + at.TRIE_NODE * (v[node] >> 8))


def allow(m: Words, v: Words, mask: Words, token: int) -> int:
    """Set a token's bit, and list it in FOUND if there is room."""
    mask[token >> 5] |= v[at.BITS + (token & 31)]
    m[m[at.FOUND_TOP]] = token
    m[at.FOUND_TOP] = min(m[at.FOUND_TOP] + 1, m[at.FOUND_END])
    return 0


def allow_below(m: Words, v: Words, mask: Words, node: int) -> int:
    """Allow every token below a trie node. Tries are breadth first, so on each level they are adjacent."""
    first, end = v[node + at.CHILD], children_end(v, node)
    found, found_end = m[at.FOUND_TOP], m[at.FOUND_END]
    while first < end:
        for place in range(first + at.TOKEN, end, at.TRIE_NODE):
            token = v[place]
            present = ~(token >> 31)  # all ones, or 0 if no token ends here: a branch would be mispredicted
            mask[(token & present) >> 5] |= v[at.BITS + (token & 31)] & present
            m[found] = token
            found = min(found - present, found_end)
        m[at.STEPS] -= (end - first) // at.TRIE_NODE
        first, end = v[first + at.CHILD], children_end(v, end - at.TRIE_NODE)
    m[at.FOUND_TOP] = found
    return 0


def forbid_from(m: Words, v: Words, mask: Words, node: int) -> int:
    """Clear the bit of every token at or below a trie node, and list in FOUND those that had it."""
    first, end = node, node + at.TRIE_NODE
    while first < end:
        for place in range(first + at.TOKEN, end, at.TRIE_NODE):
            token = v[place]
            if token >= 0 and mask[token >> 5] & v[at.BITS + (token & 31)]:
                allow(m, v, mask, token)
                mask[token >> 5] ^= v[at.BITS + (token & 31)]
        m[at.STEPS] -= (end - first) // at.TRIE_NODE
        first, end = v[first + at.CHILD], children_end(v, end - at.TRIE_NODE)
    return 0


def starts_slice(v: Words, piece: int, first: int, last: int) -> int:
    """Return 1 if a byte from `first` to `last` starts a character of the slice."""
    return 1 if v[piece + at.SLICE_FIRST + last + 1] > v[piece + at.SLICE_FIRST + first] else 0


def only_loops(m: Words, state: int, loop: int) -> int:
    """Return 1 if `state` can do nothing that the state `loop` could not, after the same characters of its slice."""
    item, model = state + at.STATE_SIZE, loop + at.STATE_SIZE
    alone = m[state + at.LENGTH] == at.STATE_SIZE + at.ITEM_SIZE
    in_loop = m[item] == m[model] or m[item] == m[m[loop + at.LEAVERS]]
    same_stack = m[item + at.FRAME] == m[model + at.FRAME] and m[item + at.RULE] == m[model + at.RULE]
    same_count = m[model + at.COUNTER] == at.UNCOUNTED or m[model + at.COUNTER] == m[item + at.COUNTER]
    return 1 if alone and in_loop and same_stack and same_count else 0


def walk(m: Words, v: Words, mask: Words, state: int, root: int, loop: int) -> int:
    """Allow each token under `root` that `state` can read.

    With a `loop`, `root` is its slice's trie and its leavers are already allowed. Then the walk follows only what
    `state` can do beside looping, and decides afresh the tokens that leave the slice on such a path. A node on the
    stack is negative while its path is still within the slice.
    """
    piece = m[m[m[m[loop + at.LEAVERS]] + at.B] + at.RUN_SLICE] if loop else 0
    bottom = m[at.STACK]
    m[bottom], m[bottom + 1] = -root if loop else root, state
    top = bottom + 2
    while top > bottom:
        top -= 2
        node, state, within = abs(m[top]), m[top + 1], m[top] < 0
        row = m[state + at.ROW]
        if row == 0:
            row = make_row(m, v, state)
            if row < 0:
                return row
        endless = m[state + at.ENDLESS]
        if endless != 0 and v[at.TRIE] < node < v[at.TRIE_END]:
            index = (node - v[at.TRIE]) // at.TRIE_NODE
            if v[v[endless + at.SLICE_MIXED] + (index >> 5)] & v[at.BITS + (index & 31)] == 0:
                allow_below(m, v, mask, node)
                continue
        children = v[node] >> 8
        if top + 2 * children > m[at.STACK_END]:
            return at.MACHINE_FULL
        low, high = m[state + at.LOW], m[state + at.HIGH]
        child = first = first_child(v, node, low) if children > 8 else v[node + at.CHILD]
        end = children_end(v, node)
        while child < end:
            label = v[child]
            byte = label & 255
            if byte > high:
                break
            target = m[row + byte] if byte >= low else 0
            # A leaf needs to know only that its byte is viable, which saves building most states.
            if target < 0 and (label > 255 or target == at.DOUBTFUL):
                target = shift(m, state, byte, 0)
                if target < 0:
                    return target
            stays = within and starts_slice(v, piece, byte, byte) != 0
            if stays and target > 0 and only_loops(m, target, loop):
                target = 0
            elif within and not stays and node != root:
                forbid_from(m, v, mask, child)
            if target != 0:
                if v[child + at.TOKEN] >= 0:
                    allow(m, v, mask, v[child + at.TOKEN])
                if label > 255:
                    m[top], m[top + 1] = -child if stays else child, target
                    top += 2
            child += at.TRIE_NODE
        m[at.STEPS] -= (child - first) // at.TRIE_NODE
        if m[at.STEPS] <= 0:
            return at.OUT_OF_STEPS
    return 0


KERNELS = (first_child, children_end, allow, allow_below, forbid_from, starts_slice, only_loops, walk)
