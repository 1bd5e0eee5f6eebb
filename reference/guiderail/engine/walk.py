"""Kernels that walk a token trie beside the parser."""

from __future__ import annotations

from . import layout as at
from .layout import Words
from .states import further_in_text, lone_state, row_of, shift, step, text_ahead, text_place

OTHERS_ONLY = -1
"""In place of a loop: the tokens that start in the slice are all decided."""


def first_child(v: Words, node: int, byte: int) -> int:
    """Return the first child of a trie node whose byte is at least `byte`, or the end of its children."""
    low, high = 0, v[node] >> 8
    children = v[node + at.CHILD]
    if 0 < byte < high and v[children + at.TRIE_NODE * byte] & 255 == byte:  # the root has a child for every byte
        low = byte if v[children + at.TRIE_NODE * (byte - 1)] & 255 < byte else 0
        high = byte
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


def allow_ending(m: Words, v: Words, mask: Words, node: int) -> int:
    """Allow the token that ends at a trie node, or the chain of them."""
    token = v[node + at.TOKEN]
    if token >= 0:
        return allow(m, v, mask, token)
    entry = -token if token < -1 else 0
    while entry != 0:
        allow(m, v, mask, v[entry])
        entry = v[entry + at.ENTRY_NEXT]
    return 0


def forbid(m: Words, v: Words, mask: Words, token: int) -> int:
    """Clear a token's bit, and list it in FOUND if there is room."""
    allow(m, v, mask, token)
    mask[token >> 5] ^= v[at.BITS + (token & 31)]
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
                forbid(m, v, mask, token)
        m[at.STEPS] -= (end - first) // at.TRIE_NODE
        first, end = v[first + at.CHILD], children_end(v, end - at.TRIE_NODE)
    return 0


def starts_slice(v: Words, piece: int, first: int, last: int) -> int:
    """Return 1 if a byte from `first` to `last` starts a character of the slice."""
    return 1 if v[piece + at.SLICE_FIRST + last + 1] > v[piece + at.SLICE_FIRST + first] else 0


def only_loops(m: Words, state: int, loop: int) -> int:
    """Return 1 if `state` is `loop`, or is its one item with a count or halfway through a character."""
    item, model = state + at.STATE_SIZE, loop + at.STATE_SIZE
    node, counted_loop = m[item], m[model + at.COUNTER] == at.UNCOUNTED
    alone = m[state + at.LENGTH] == m[loop + at.LENGTH] == at.STATE_SIZE + at.ITEM_SIZE
    same_stack = m[item + at.FRAME] == m[model + at.FRAME] and m[item + at.RULE] == m[model + at.RULE]
    if counted_loop:
        in_loop = node == m[model] or node == m[m[model] + at.A]
    else:
        in_loop = node == m[m[model] + at.A] and m[node + at.NEXT] == m[model] and m[item + at.SUB] != 0
        in_loop = in_loop and m[m[model]] == at.FORK and m[item + at.COUNTER] == m[model + at.COUNTER]
    return 1 if state == loop or (alone and same_stack and in_loop) else 0


def uncounted(m: Words, state: int) -> int:
    """For a state that is only in a loop over single characters, within its bounds: the same with no count. Or 0."""
    item = state + at.STATE_SIZE
    node, counter = m[item], m[item + at.COUNTER]
    if m[state + at.LENGTH] != at.STATE_SIZE + at.ITEM_SIZE or m[node] != at.LOOP:
        return 0
    body, bounds = m[node + at.A], m[node + at.B]
    if m[body] != at.CHAR or m[m[body + at.NEXT]] != at.COUNT or not m[bounds] <= counter < m[bounds + 1] - 1:
        return 0
    return lone_state(m, node, m[item + at.FRAME], m[item + at.RULE], at.UNCOUNTED)


def counted(m: Words, state: int, left: int) -> int:
    """Undo `uncounted`, for a loop that has `left` rounds to go."""
    item = state + at.STATE_SIZE
    counter = min(m[m[m[item] + at.B] + 1] - left, m[m[m[m[item] + at.A] + at.NEXT] + at.A])
    return lone_state(m, m[item], m[item + at.FRAME], m[item + at.RULE], counter)


def keeps_count(m: Words, state: int) -> int:
    """Return 1 if a state holds an item whose count was left out."""
    for item in range(state + at.STATE_SIZE, state + m[state + at.LENGTH], at.ITEM_SIZE):
        if m[item + at.COUNTER] == at.UNCOUNTED:
            return 1
    return 0


def defer_cut(m: Words, v: Words, node: int, state: int, reach: int) -> int:
    """Leave the tokens below a fork to its cut and return 1, if that pays and the state's run is long enough."""
    piece = m[state + at.RUN]
    fork, cut = v[at.FORKS], piece + at.SLICE_CUTS
    while v[fork + at.FORK_NODE] != node:
        fork, cut = fork + at.FORK_SIZE, cut + at.CUT_SIZE
    tokens, longest = 0, 0
    for first in range(at.CLASSES):
        if v[piece + at.SLICE_EXCLUDED] >> first & 1 == 0:
            groups = fork + at.FORK_GROUPS + first
            tokens += v[v[groups + 1] + at.GROUP_TOKENS] - v[v[groups] + at.GROUP_TOKENS]
            longest = max(longest, v[fork + at.FORK_LONGEST + first])
    if tokens < at.FORK_TOKENS or reach < longest:
        return 0
    m[at.DEFERRED] -= 2
    m[m[at.DEFERRED]], m[m[at.DEFERRED] + 1] = cut, state
    return 1


def take_shortcut(m: Words, v: Words, mask: Words, node: int, state: int, left: int) -> int:
    """Deal with all below a node of the main trie by the run of `state`, and return 1; or return 0 if that can't be."""
    reach, below = m[state + at.REACH], v[node + at.BELOW_NODE]
    if left != 0:  # the run may be that loop's, or a shorter one that follows it
        reach = min(reach, left)
    if left == 0 and below & at.FORKED and defer_cut(m, v, node, state, reach):
        return 1
    height = below >> at.HEIGHT
    if below & v[m[state + at.RUN] + at.SLICE_FOREIGN] or reach < (height if height < at.TALL else v[at.LONGEST]):
        return 0
    allow_below(m, v, mask, node)
    return 1


def follow_text(m: Words, v: Words, mask: Words, node: int, state: int) -> int:
    """Allow the tokens below a node that end within `text_ahead`. Return the node after that, or 0 if none goes on."""
    for place in range(text_place(m, state), text_place(m, state) + text_ahead(m, state)):
        child, end = first_child(v, node, m[place]), children_end(v, node)
        node = 0
        while child < end and v[child] & 255 == m[place]:
            allow_ending(m, v, mask, child)
            node = child if v[child] > 255 else 0
            child += at.TRIE_NODE
        m[at.STEPS] -= 1
        if node == 0:
            break
    return node


def walk(m: Words, v: Words, mask: Words, state: int, root: int, piece: int, loop: int) -> int:
    """Allow each token under `root` that `state` can read.

    With a `piece`, the tokens inside that slice are already decided, and with a `loop` its leavers are allowed too.
    Then the walk follows only what `state` can do beside looping, and decides afresh the tokens that leave the slice on
    such a path.

    The stack holds (node, state, rounds left). A node is negative while its path is still within that slice. Rounds
    left, if not 0, say that the walk keeps a loop's count itself, which saves a state for each blank of an indent.
    """
    foreign = v[piece + at.SLICE_FOREIGN] if piece and loop != OTHERS_ONLY else 0
    bottom = m[at.STACK]
    m[bottom], m[bottom + 1], m[bottom + 2] = -root if piece else root, state, 0
    top = bottom + 3
    while top > bottom:
        top -= 3
        node, state, left, within = abs(m[top]), m[top + 1], m[top + 2], m[top] < 0
        if not within and text_ahead(m, state) != 0:
            node = follow_text(m, v, mask, node, state)
            if node == 0:
                continue
            state = further_in_text(m, state, text_ahead(m, state))
            if state < 0:
                return state
        children = v[node] >> 8
        if top + 3 * children + 2 > m[at.DEFERRED]:
            return at.MACHINE_FULL
        exact = within and loop > 0 and node != root  # then even what the state can't read may have to be cleared
        if left == 0 and m[state + at.ROW] == 0 and not (within and loop > 0) and children < at.FORK_CHILDREN:
            model = uncounted(m, state)
            if model < 0:
                return model
            if model != 0:
                item = state + at.STATE_SIZE
                state, left = model, m[m[m[item] + at.B] + 1] - m[item + at.COUNTER]
        row = row_of(m, v, state)
        if row < 0:
            return row
        has_run = m[state + at.RUN] != 0 and not within and node != root and node < v[at.TRIE_END]
        if has_run and take_shortcut(m, v, mask, node, state, left):
            continue
        low, high = m[state + at.LOW], m[state + at.HIGH]
        child = first = first_child(v, node, low) if children > 8 and not exact else v[node + at.CHILD]
        end = children_end(v, node)
        while child < end:
            label = v[child]
            byte = label & 255
            if byte > high and not exact:
                break
            target = m[row + byte] if low <= byte <= high else 0
            if target == 0 and not (within and loop > 0):
                child += at.TRIE_NODE
                continue
            stays = within and starts_slice(v, piece, byte, byte) != 0
            decided = stays and (v[child + at.BELOW_NODE] | v[at.CLASS_OF + byte]) & foreign == 0
            if not decided:
                # A leaf needs to know only that its byte is viable, which saves building most states.
                if target < 0 and (label > 255 or target == at.DOUBTFUL):
                    target = shift(m, state, byte, 0)
                    if target < 0:
                        return target
                rounds = left - 1 if left != 0 and target == state else 0
                if left != 0 and rounds == 0 and target > 0 and label > 255 and keeps_count(m, target):
                    target = counted(m, state, left)
                    target = target if target < 0 else step(m, v, target, byte)
                    if target < 0:
                        return target
                if stays and loop > 0 and target > 0 and only_loops(m, target, loop):
                    target = 0
                elif (stays and loop > 0 and target == 0) or (exact and not stays):
                    forbid_from(m, v, mask, child)
                token = v[child + at.TOKEN]
                if target != 0 and not (stays and token >= 0 and mask[token >> 5] & v[at.BITS + (token & 31)]):
                    allow_ending(m, v, mask, child)
                if target != 0 and label > 255:
                    m[top], m[top + 1], m[top + 2] = -child if stays else child, target, rounds
                    top += 3
            child += at.TRIE_NODE
        m[at.STEPS] -= (child - first) // at.TRIE_NODE
        if m[at.STEPS] <= 0:
            return at.OUT_OF_STEPS
    return 0


KERNELS = (
    *(first_child, children_end, allow, allow_ending, forbid, allow_below, forbid_from, starts_slice, only_loops),
    *(uncounted, counted, keeps_count, defer_cut, take_shortcut, follow_text, walk),
)
