"""The array in which one guide's states and masks are cached, and how it grows."""

from __future__ import annotations

import numpy as np

from . import layout as at
from .jit import Array, kernels

FIRST_SIZE = 1 << 16
GROWTH = 4
CACHE_SIZE = 1 << 22
"""The step of growth (24 MB in all) after which a guide drops what it has cached and starts again."""
LAST_SIZE = 1 << 24
"""The last step (94 MB in all), taken only for an output that needs the room for itself."""
_WHOLE_MASKS = 24
"""The heap has room for these beside its size, since a few of a large vocabulary's would fill the first."""


def new_machine(code: Array, size: int, mask_words: int, used: int = 0) -> Array:
    """Return a machine with `size` words of heap, a power of two. `code` is its program, and `used` words of heap."""
    heap = max(len(code), 256)  # a row is addressed from 256 words before it at most, and 0 means none
    items = size // 64
    regions = {
        at.TABLE: size // 16,
        at.SEEN: 2 * items,
        at.ITEMS: at.LINKED_SIZE * items,
        at.CALLS: at.CALL_SIZE * items // 2,
        at.SHIFTED: at.ITEM_SIZE * items,
        at.STACK: size // 16,
        at.LAID: at.MAX_LAID,
        at.FOUND: mask_words + 256,
    }
    size += _WHOLE_MASKS * mask_words
    m = np.empty(heap + size - used + sum(regions.values()), np.int32)
    m[: len(code)] = code
    header = {at.HEAP_TOP: heap}
    end = header[at.HEAP_END] = heap + size - used
    for region, length in regions.items():
        header[region] = end
        end += length
    m[header[at.TABLE] : header[at.ITEMS]] = 0
    header[at.TABLE_MASK], header[at.TABLE_ROOM] = regions[at.TABLE] - 1, regions[at.TABLE] * 3 // 4
    header[at.SEEN_MASK], header[at.EPOCH], header[at.OPENED] = regions[at.SEEN] - 1, 1, 0
    header[at.ITEMS_TOP], header[at.ITEMS_END] = header[at.ITEMS], header[at.CALLS]
    header[at.CALLS_END], header[at.STACK_END] = header[at.SHIFTED], header[at.LAID]
    header[at.FOUND_TOP], header[at.FOUND_END] = header[at.FOUND], end - 1  # the last word takes what does not fit
    for field, value in header.items():
        m[field] = value
    return m


def enlarged(old: Array, size: int, mask_words: int) -> Array:
    """Return a larger machine in which every state keeps its address."""
    used = size // GROWTH + _WHOLE_MASKS * mask_words - int(old[at.HEAP_END] - old[at.HEAP_TOP])
    m = new_machine(old[: old[at.HEAP_TOP]], size, mask_words, used)
    kernels().rehash(m, old)
    return m
