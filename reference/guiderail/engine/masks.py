"""Kernels that turn a parser state into a token mask, and cache it."""

from __future__ import annotations

from . import layout as at
from .closure import frame_of, open_state
from .cuts import cut_exits, cut_inside, fork_of, slice_mask
from .layout import Words
from .records import copy_words, fill_words, intern, intern_items, put_item
from .states import best_run, lone_state, read_token, run_note, run_reach, step
from .walk import OTHERS_ONLY, allow, forbid, only_loops, starts_slice, walk

# Which items of a closure can start a character of a slice, beside 0 for none.
ONE_RUN = 1  # one, which reads them all
RUNS = 2  # several, each of which reads them all
OTHERS = 3


def lay_slice(v: Words, mask: Words, piece: int, reach: int) -> int:
    """Make `mask` the tokens of a slice that have at most `reach` characters. Slice 0 is empty."""
    words = v[at.WORDS]
    if piece == 0:
        return fill_words(mask, 0, words, 0)
    source = v[piece + at.SLICE_CUTS + at.CUT_INSIDE]
    if reach <= at.SHORT:
        shorter = v[at.SHORTER] + words * reach
        for index in range(words):
            mask[index] = v[source + index] & v[shorter + index]
        return 0
    copy_words(mask, 0, v, source, words)
    entry = source + words
    while v[entry] > reach:
        token = v[entry + 1]
        mask[token >> 5] &= ~v[at.BITS + (token & 31)]
        entry += 2
    return 0


def lay_leavers(m: Words, v: Words, mask: Words, leavers: int) -> int:
    """Set the bits of a list of leavers."""
    for place in range(leavers + 2, leavers + 2 + m[leavers]):
        mask[m[place] >> 5] |= v[at.BITS + (m[place] & 31)]
    return 0


def lay_cut(v: Words, mask: Words, cut: int) -> int:
    """Set the bits of the tokens that a cut has inside its slice."""
    inside = v[cut + at.CUT_INSIDE]
    for place in range(inside + 1, inside + 1 + 2 * v[inside], 2):
        mask[v[place]] |= v[place + 1]
    return 0


def entering_slice(m: Words, v: Words, state: int, piece: int) -> int:
    """Return which items of a state's closure can start a character of the slice."""
    failure = open_state(m, state)
    if failure < 0:
        return failure
    found, item = 0, m[at.WAITING]
    while item != 0:
        place, enters = m[m[item] + at.A] + m[item + at.SUB], 0
        if m[m[item]] == at.TEXT:
            enters = starts_slice(v, piece, m[place], m[place])
        else:
            for span in range(place + 1, place + 1 + 3 * m[place], 3):
                enters |= starts_slice(v, piece, m[span], m[span + 1])
        if enters:
            note = run_note(m, item)
            if note == 0 or m[note + at.RUN_SLICE] != piece or m[note + at.RUN_WHOLE] == 0:
                return OTHERS
            found = RUNS if found else ONE_RUN
        item = m[item + at.LINK]
    return int(found)


def may_outrun(m: Words, v: Words, piece: int, frame: int, rule: int) -> int:
    """Return above 0 if what follows a counted rule can start a character of its slice."""
    after = lone_state(m, at.RETURN_NODE, frame, rule, 0)
    return after if after < 0 else entering_slice(m, v, after, piece)


def loop_after(m: Words, v: Words, state: int, node: int, frame: int, rule: int) -> int:
    """Return a state near `state` that comes back to itself after every character of the slice of `node`, or 0.

    There it makes no difference how a token starts, so the tokens that leave the slice are found by how they go on.
    A counted loop is taken alone, and without its bounds.
    """
    note, after = m[node + at.B], m[node + at.NEXT]
    piece, tries = m[note + at.RUN_SLICE], 0 if m[after] == at.COUNT else 3
    if m[note + at.RUN_MIN] >= 0:
        state, tries = lone_state(m, m[after + at.NEXT], frame, rule, at.UNCOUNTED), 1
    while tries > 0 and state > 0:
        if m[state + at.LOOPS_IN] == piece:
            return state
        entering = entering_slice(m, v, state, piece) if m[state + at.LOOPS_IN] == 0 else OTHERS
        after = entering if entering < 0 else step(m, v, state, v[piece + at.SLICE_SAMPLE])
        if after >= 0 and m[state + at.LOOPS_IN] == 0:
            m[state + at.LOOPS_IN] = piece if after == state and entering != OTHERS else at.NONE
        if m[state + at.LOOPS_IN] != piece:
            state, tries = after, tries - 1
    return min(state, 0)


def walk_cut(m: Words, v: Words, mask: Words, state: int, node: int, piece: int, loop: int, entering: int) -> int:
    """Walk the tokens below a fork's node that are outside a slice, when the leavers of `loop`, if any, are allowed."""
    if loop != 0 and entering != OTHERS:
        after = step(m, v, state, v[piece + at.SLICE_SAMPLE])
        if after < 0:
            return after
        if only_loops(m, after, loop):  # and so it is after any other character of the slice
            loop = OTHERS_ONLY
    return walk(m, v, mask, state, node, piece, loop)


def token_bytes(v: Words, token: int) -> int:
    """Return the length of a token."""
    return int(v[v[at.OFFSETS] + token + 1] - v[v[at.OFFSETS] + token])


def leavers_of(m: Words, v: Words, mask: Words, loop: int, piece: int) -> int:
    """Return a loop's list of leavers, or 0 if they are too many to list. `mask` is scratch space."""
    if m[loop + at.LEAVERS] == 0:
        exits = cut_exits(m, v, piece, piece + at.SLICE_CUTS, loop)
        if exits <= 0:
            return exits
        m[at.FOUND_TOP] = m[at.FOUND]
        failure = walk(m, v, mask, loop, exits, 0, 0)
        leavers, count = m[at.HEAP_TOP], m[at.FOUND_TOP] - m[at.FOUND]
        if failure < 0 or leavers + 2 + count > m[at.HEAP_END]:
            return failure if failure < 0 else at.MACHINE_FULL
        m[loop + at.LEAVERS] = at.NONE
        if m[at.FOUND_TOP] < m[at.FOUND_END]:
            m[leavers], m[leavers + 1], m[at.HEAP_TOP], m[loop + at.LEAVERS] = count, 0, leavers + 2 + count, leavers
            copy_words(m, leavers + 2, m, m[at.FOUND], count)
    return int(max(m[loop + at.LEAVERS], 0))


def take_cut(m: Words, v: Words, mask: Words, state: int, cut: int) -> int:
    """Allow the tokens below a cut's node that `state`, the state at that node, can read."""
    piece = m[state + at.RUN]
    node, inside = v[fork_of(v, piece, cut) + at.FORK_NODE], cut_inside(m, v, piece, cut)
    if inside <= 0:
        return inside if inside < 0 else walk(m, v, mask, state, node, 0, 0)
    entering = entering_slice(m, v, state, piece)
    if entering < 0:
        return entering
    lay_cut(v, mask, cut)
    if m[at.LAID_TOP] < m[at.LAID] + at.MAX_LAID:
        m[m[at.LAID_TOP]] = cut
        m[at.LAID_TOP] += 1
    else:
        m[at.FOUND_TOP] = m[at.FOUND_END]
    item = best_run(m, v)
    loop = frame = frame_of(m, item)
    if frame >= 0:
        may_end = m[run_note(m, item) + at.RUN_MIN] <= m[item + at.COUNTER] + 1
        loop = loop_after(m, v, state, m[item], frame, m[item + at.RULE]) if may_end else 0
    exits = cut_exits(m, v, piece, cut, loop) if loop > 0 else loop
    failure = walk(m, v, mask, loop, exits, 0, 0) if exits > 0 else exits
    return failure if failure < 0 else walk_cut(m, v, mask, state, node, piece, loop if exits else 0, entering)


def try_leavers(m: Words, v: Words, mask: Words, state: int, leavers: int, safe: int) -> int:
    """Decide one by one the leavers of over `safe` bytes, which are all allowed so far."""
    if 0 < m[leavers + 1] <= safe:
        return 0
    longest = 0
    for place in range(leavers + 2, leavers + 2 + m[leavers]):
        length = token_bytes(v, m[place])
        after, longest = read_token(m, v, state, m[place]) if length > safe else 1, max(longest, length)
        if after < 0:
            return after
        if after == 0:
            forbid(m, v, mask, m[place])
    m[leavers + 1] = longest
    return 0


def try_long_tokens(m: Words, v: Words, mask: Words, state: int, piece: int, reach: int) -> int:
    """Decide one by one the few tokens of a slice that are longer than `reach`."""
    entry = v[piece + at.SLICE_CUTS + at.CUT_INSIDE] + v[at.WORDS]
    while v[entry] > reach:
        after = read_token(m, v, state, v[entry + 1])
        if after < 0:
            return after
        if after != 0:
            allow(m, v, mask, v[entry + 1])
        entry += 2
    return 0


def keep_mask(m: Words, v: Words, mask: Words, piece: int, reach: int, leavers: int) -> int:
    """Return the record of a mask: its slice, leavers and cuts, and the words that hold the FOUND tokens."""
    record, found = m[at.HEAP_TOP], m[at.FOUND_TOP] - m[at.FOUND]
    dense = 2 * found > v[at.WORDS] + 64
    cuts = 0 if dense else m[at.LAID_TOP] - m[at.LAID]
    body = record + at.MASK_SIZE + cuts
    end = body + (v[at.WORDS] if dense else 2 * found)
    if end > m[at.HEAP_END]:
        return at.MACHINE_FULL
    m[record + at.MASK_SLICE] = at.DENSE if dense else piece
    m[record + at.MASK_REACH] = 0 if dense else reach
    m[record + at.MASK_LEAVERS] = 0 if dense else leavers
    m[record + at.MASK_CUTS] = cuts
    copy_words(m, record + at.MASK_SIZE, m, m[at.LAID], cuts)
    if dense:
        copy_words(m, body, mask, 0, v[at.WORDS])
    else:
        for index in range(found):
            word = m[m[at.FOUND] + index] >> 5
            m[body + 2 * index], m[body + 2 * index + 1] = word, mask[word]
    return intern(m, record + at.RECORD_SIZE, end, at.KIND_MASK)


def compute_mask(m: Words, v: Words, mask: Words, state: int) -> int:
    """Fill `mask` from the best slice and a walk over the other tokens. Return the record that caches it."""
    failure = open_state(m, state)
    if failure < 0:
        return failure
    m[at.DEFERRED], m[at.LAID_TOP] = m[at.STACK_END], m[at.LAID]
    piece, reach, outrun, loop, entering, leavers, safe = 0, 0, 0, 0, 0, 0, v[at.LONGEST]
    item = best_run(m, v)
    if item != 0:
        node, frame, rule, counter = m[item], frame_of(m, item), m[item + at.RULE], m[item + at.COUNTER]
        note, reach = run_note(m, item), run_reach(m, v, item)
        piece = m[note + at.RUN_SLICE]
        entering = frame if frame < 0 else entering_slice(m, v, state, piece)
        if entering < 0:
            return entering
        if reach < v[piece + at.SLICE_LONGEST]:
            outrun = may_outrun(m, v, piece, frame, rule) if entering == ONE_RUN and m[note + at.RUN_FIRM] else 1
        inside = outrun if outrun < 0 else 0 if outrun > 0 and reach < at.SHORT else slice_mask(m, v, piece)
        if inside == 0:
            piece, reach = 0, 0
        elif inside > 0:
            loop = loop_after(m, v, state, node, frame, rule)
            leavers = leavers_of(m, v, mask, loop, piece) if loop > 0 else loop
        if inside < 0 or leavers < 0:
            return min(inside, leavers)
        if m[note + at.RUN_MIN] >= 0:
            safe = m[note + at.RUN_MAX] - counter if counter + 1 >= m[note + at.RUN_MIN] else 0
    lay_slice(v, mask, piece, reach)
    m[at.FOUND_TOP] = m[at.FOUND]
    if leavers == 0:
        loop = 0
    else:
        lay_leavers(m, v, mask, leavers)
        failure = try_leavers(m, v, mask, state, leavers, safe) if safe < v[at.LONGEST] else 0
    if failure == 0 and piece != 0 and outrun != 0:
        failure = try_long_tokens(m, v, mask, state, piece, reach)
    if failure == 0:
        failure = walk_cut(m, v, mask, state, v[at.TRIE], piece, loop, entering)
    while failure == 0 and m[at.DEFERRED] < m[at.STACK_END]:
        m[at.DEFERRED] += 2
        failure = take_cut(m, v, mask, m[m[at.DEFERRED] - 1], m[m[at.DEFERRED] - 2])
    return failure if failure < 0 else keep_mask(m, v, mask, piece, reach, leavers)


def plain_counter(m: Words, v: Words, item: int) -> int:
    """Return the lowest value of an item's counter that no token can tell from its real one."""
    node, counter = m[item], m[item + at.COUNTER]
    if m[node] == at.LOOP:
        least, most, ahead = m[m[node + at.B]], m[m[node + at.B] + 1], counter + v[at.LONGEST] + 1
        if ahead < least:
            return 0
        if counter > least and ahead < most:
            return int(least)
    return int(counter)


def twin(m: Words, v: Words, state: int) -> int:
    """Return a state with the same mask that other positions in a long counted run share."""
    changed, end = False, m[at.SHIFTED]
    for item in range(state + at.STATE_SIZE, state + m[state + at.LENGTH], at.ITEM_SIZE):
        counter = plain_counter(m, v, item)
        changed |= counter != m[item + at.COUNTER]
        end = put_item(m, end, m[item], m[item + at.SUB], m[item + at.FRAME], m[item + at.RULE], counter)
    return intern_items(m, m[at.SHIFTED], end, at.KIND_STATE) if changed else state


def state_mask(m: Words, v: Words, mask: Words, state: int) -> int:
    """Fill `mask` with the tokens whose bytes `state` can read."""
    if m[state + at.MASK] == 0:
        like = twin(m, v, state)
        if like < 0:
            return like
        if m[like + at.MASK] == 0:
            record = compute_mask(m, v, mask, like)
            if record < 0:
                return record
            m[like + at.MASK] = m[state + at.MASK] = record
            return 0
        m[state + at.MASK] = m[like + at.MASK]
    record = m[state + at.MASK]
    body, end = record + at.MASK_SIZE + m[record + at.MASK_CUTS], record + m[record + at.LENGTH]
    if m[record + at.MASK_SLICE] == at.DENSE:
        return copy_words(mask, 0, m, body, end - body)
    lay_slice(v, mask, m[record + at.MASK_SLICE], m[record + at.MASK_REACH])
    if m[record + at.MASK_LEAVERS] != 0:
        lay_leavers(m, v, mask, m[record + at.MASK_LEAVERS])
    for place in range(record + at.MASK_SIZE, body):
        lay_cut(v, mask, m[place])
    for place in range(body, end, 2):
        mask[m[place]] = m[place + 1]
    return 0


KERNELS = (
    *(lay_slice, lay_leavers, lay_cut, entering_slice, may_outrun, loop_after, walk_cut, token_bytes, leavers_of),
    *(take_cut, try_leavers, try_long_tokens, keep_mask, compute_mask, plain_counter, twin, state_mask),
)
