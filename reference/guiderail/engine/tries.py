"""Kernels that read the tokens' bytes, and build tries of them."""

from __future__ import annotations

from . import layout as at
from .layout import Words


def exit_of(v: Words, decoder: int, first: int, end: int) -> int:
    """Return where the first character starts that a decoder refuses in some bytes, or their end."""
    sub, boundary = 0, first
    for place in range(first, end):
        boundary = place if sub == 0 else boundary
        span = decoder + sub + 1
        spans_end = span + 3 * v[decoder + sub]
        while span < spans_end and v[span + 1] < v[place]:
            span += 3
        if span == spans_end or v[span] > v[place]:
            return boundary
        sub = v[span + 2]
    return end


def summarise_tokens(v: Words, utf8: int) -> int:
    """Write for each byte of each token the summary of it and those after it. `utf8` decodes any character."""
    for token in range(v[at.TOKENS]):
        first, end = v[v[at.OFFSETS] + token], v[v[at.OFFSETS] + token + 1]
        classes = at.ODD if exit_of(v, utf8, first, end) < end else 0
        for place in range(end - 1, first - 1, -1):
            classes |= v[at.CLASS_OF + v[place]]
            v[place + v[at.SUMMARIES]] = classes | min(end - place, at.TALL) << at.HEIGHT
    return 0


def share_out(v: Words, node: int) -> int:
    """Sort a node's chain of entries into BUCKETS by their next byte, and summarise them. Return the bytes' range."""
    entry, low, high, classes, tallest = v[node + at.BELOW_NODE], 255, 0, 0, 0
    while entry != 0:
        place, following = v[entry + at.ENTRY_PLACE], v[entry + at.ENTRY_NEXT]
        byte, summary = v[place], v[place + v[at.SUMMARIES]]
        bucket = at.BUCKETS + 2 * byte + (1 if summary >> at.HEIGHT == 1 else 0)
        v[entry + at.ENTRY_PLACE], v[entry + at.ENTRY_NEXT], v[bucket] = place + 1, v[bucket], entry
        low, high, classes, tallest = min(low, byte), max(high, byte), classes | summary, max(tallest, summary)
        entry = following
    v[node + at.BELOW_NODE] = classes & at.ALL_CLASSES | tallest & ~at.ALL_CLASSES
    return int(low | high << 8)


def build_trie(v: Words, entries: int, chained: int) -> int:
    """Append the trie of a chain of entries, breadth first, and return its root.

    Tokens that end at one node become siblings, of which the last has the children. With `chained` they share it.
    """
    root = node = v[at.TOP]
    v[root], v[root + at.TOKEN], v[root + at.BELOW_NODE] = 0, -1, entries
    end = root + at.TRIE_NODE
    while node < end:
        v[node + at.CHILD] = end
        extent = share_out(v, node)
        for byte in range(extent & 255, (extent >> 8) + 1):
            bucket = at.BUCKETS + 2 * byte
            longer, ending = v[bucket], v[bucket + 1]
            v[bucket] = v[bucket + 1] = 0
            while longer != 0 or ending != 0:
                token = -1
                if ending != 0 and chained and v[ending + at.ENTRY_NEXT] != 0:
                    token, ending = -ending, 0
                elif ending != 0:
                    token, ending = v[ending], v[ending + at.ENTRY_NEXT]
                v[end], v[end + at.TOKEN], v[end + at.BELOW_NODE] = byte, token, 0 if ending else longer
                longer = longer if ending else 0
                v[node] += 256
                end += at.TRIE_NODE
        node += at.TRIE_NODE
    v[at.TOP] = end
    return int(root)


def add_trie(v: Words, tokens: Words) -> int:
    """Append the trie of some tokens, and return its root. Their entries borrow the end of the array."""
    entry, chain = len(v), 0
    for token in tokens:
        entry -= at.ENTRY_SIZE
        v[entry], v[entry + at.ENTRY_PLACE], v[entry + at.ENTRY_NEXT] = token, v[v[at.OFFSETS] + token], chain
        chain = entry
    return build_trie(v, chain, 0)


KERNELS = (exit_of, summarise_tokens, share_out, build_trie, add_trie)
