"""The kernels that a matcher calls: advance, fill and roll back. Each call has an allowance of steps."""

from __future__ import annotations

from . import layout as at
from .json_text import has_room, mark, undo
from .layout import Words
from .masks import state_mask
from .records import fill_words
from .repeats import forbid_repeats, read_checked
from .states import lone_state, read_token, settled

BRIEF_STEPS = 200_000
"""These take about a millisecond, which is less than Python lets any thread keep the GIL."""


def account(m: Words, k: Words, result: int) -> int:
    """Note the steps that a call took. If it ran out of room or of steps, they count against the next try."""
    result = at.OUT_OF_STEPS if m[at.STEPS] <= 0 else result
    k[at.LAST_STEPS] = k[at.ALLOWANCE] - m[at.STEPS]
    k[at.SPENT] = k[at.LAST_STEPS] if result in (at.MACHINE_FULL, at.LOG_FULL, at.OUT_OF_STEPS) else 0
    return result


def advance(m: Words, v: Words, k: Words, token: int) -> int:
    """Read a token and return 1, or return 0 and change nothing."""
    if token < 0 or token >= v[at.TOKENS]:
        return 0
    m[at.STEPS] = k[at.ALLOWANCE] - k[at.SPENT]
    if not has_room(k):
        return at.LOG_FULL
    state = 0
    if v[v[at.OFFSETS] + token] == v[v[at.OFFSETS] + token + 1]:
        mark(k)
        for stop in range(v[at.STOPS] + 1, v[at.STOPS] + 1 + v[v[at.STOPS]]):
            if v[stop] == token and m[k[at.STATE] + at.ENDING] == at.COMPLETE:
                state = lone_state(m, at.ACCEPT_NODE, 0, 0, 0)
    elif m[at.KEY_CHECK] == at.KEYS_FIXED and m[at.ITEM_CHECK] == 0:
        mark(k)
        state = read_token(m, v, k[at.STATE], token)
    else:
        verdict = read_checked(m, v, k, token, 0)
        if verdict != 1:
            return account(m, k, verdict)
        state = k[at.STATE]
    k[at.STATE] = state = account(m, k, settled(m, state))
    if state <= 0:
        undo(k, 1)
    return min(state, 1)


def fill(m: Words, v: Words, k: Words, mask: Words) -> int:
    """Write the mask of the matcher's position and return 1, or return 0 if `mask` is too short."""
    if len(mask) < v[at.WORDS]:
        return 0
    m[at.STEPS] = k[at.ALLOWANCE] - k[at.SPENT]
    failure = state_mask(m, v, mask, k[at.STATE])
    if failure == 0 and (m[at.KEY_CHECK] != at.KEYS_FIXED or m[at.ITEM_CHECK] != 0):
        failure = forbid_repeats(m, v, k, mask)
    fill_words(mask, v[at.WORDS], len(mask), 0)
    if m[k[at.STATE] + at.ENDING] == at.COMPLETE:
        for stop in range(v[at.STOPS] + 1, v[at.STOPS] + 1 + v[v[at.STOPS]]):
            mask[v[stop] >> 5] |= v[at.BITS + (v[stop] & 31)]
    return account(m, k, failure if failure < 0 else 1)


def advance_briefly(m: Words, v: Words, k: Words, token: int) -> int:
    """Try `advance` within BRIEF_STEPS. The caller keeps the GIL, in place of the guide's lock."""
    allowance, k[at.ALLOWANCE] = k[at.ALLOWANCE], min(k[at.ALLOWANCE], BRIEF_STEPS)
    result = at.MACHINE_BUSY if m[at.BUSY] else advance(m, v, k, token)
    k[at.ALLOWANCE] = allowance
    return result


def fill_briefly(m: Words, v: Words, k: Words, mask: Words) -> int:
    """Try `fill` in the same way."""
    allowance, k[at.ALLOWANCE] = k[at.ALLOWANCE], min(k[at.ALLOWANCE], BRIEF_STEPS)
    result = at.MACHINE_BUSY if m[at.BUSY] else fill(m, v, k, mask)
    k[at.ALLOWANCE] = allowance
    return result


def roll_back(k: Words, tokens: int) -> int:
    """Take back the last tokens."""
    return undo(k, tokens)


KERNELS = (account, advance, fill, advance_briefly, fill_briefly, roll_back)
