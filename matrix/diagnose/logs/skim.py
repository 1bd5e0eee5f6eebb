"""Passing over the middle of a long log at the speed of a string search.

Only the lines with a telling word are read, each with its traceback, and only when they say something new.
"""

from collections.abc import Iterable, Iterator

GAP = "\x1f"
"""The line that stands for lines left out."""
MAX_TRACEBACK = 1 << 15
PER_BLOCK = 20
"""New lines taken from one block for one word in one setting, such as ``Error`` after ``Value``."""
MAX_REMEMBERED = 200_000

_ENDS_TRACEBACK = (b"error", b"exception", b"interrupt")
_WORDS = (
    *_ENDS_TRACEBACK, b"fail", b"cannot", b"could not", b"support", b"assert", b"segmentation", b"segfault",
    b"killed", b"died", b"out of", b"ignored", b"rejected", b"falling back", b"compiling fsm", b"version",
    b"engine (", b"volta", b'" 50', b"what()", b"panicked", b"abort", b"core dumped", b"illegal", b"trap",
    b"bad system", b"corruption", b"smashing", b"leaked",
)  # fmt: skip
_VARYING = b"0123456789abcdef"
_LINES_AFTER = 8


def _new_hits(lowered: bytes, start: int, seen: set[bytes]) -> Iterator[tuple[int, bool]]:
    """Where a word appears in new surroundings, and whether a traceback may lead up to it."""
    for word in _WORDS:
        taken: dict[bytes, int] = {}
        at = lowered.find(word, start)
        while at >= 0:
            before = lowered[max(0, at - 16) : at].rpartition(b"\n")[2]
            key = (before + lowered[at : at + 64].partition(b"\n")[0]).translate(None, _VARYING)
            if key not in seen:
                setting = before[-4:].translate(None, b"0123456789")
                taken[setting] = taken.get(setting, 0) + 1
                if taken[setting] <= PER_BLOCK and len(taken) <= 4 * PER_BLOCK:
                    seen.add(key)
                    yield at, word in _ENDS_TRACEBACK
            at = lowered.find(word, at + 1)


def _span(lowered: bytes, at: int, may_have_traceback: bool) -> tuple[int, int]:
    start, end = at, at
    if may_have_traceback and lowered.rfind(b'", line ', max(0, at - 2000), at) >= 0:
        earliest = max(0, at - MAX_TRACEBACK)
        start = max(earliest, lowered.rfind(b"traceback (", earliest, at))
    for _ in range(_LINES_AFTER if may_have_traceback else 1):
        end = lowered.find(b"\n", end) + 1 or len(lowered)
    return lowered.rfind(b"\n", 0, start) + 1, end


def skimmed(blocks: Iterable[str]) -> Iterator[str]:
    """The first and the last block whole, and of the others what tells. Each block ends with a line end."""
    seen: set[bytes] = set()
    stream = iter(blocks)
    yield next(stream, "")
    block, unread, adjoins = next(stream, None), "", True
    while block is not None:
        text, following = unread + block, next(stream, None)
        if following is None:
            yield text if adjoins else f"{GAP}\n{text}"
            return
        lowered = text.encode("latin-1", "replace").lower()  # a byte for each character, so that positions agree
        done = 0
        for start, end in sorted(_span(lowered, *hit) for hit in _new_hits(lowered, len(unread), seen)):
            if end > done:
                yield ("" if adjoins and start <= done else f"{GAP}\n") + text[max(start, done) : end]
                done, adjoins = end, True
        # A traceback may go on in the next block, so the end of this one is kept.
        kept = max(done, text.rfind("\n", 0, max(0, len(text) - MAX_TRACEBACK)) + 1)
        block, unread, adjoins = following, text[kept:], adjoins and kept == done
        if len(seen) > MAX_REMEMBERED:
            seen.clear()
