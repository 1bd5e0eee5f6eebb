"""A compiled program as text, for those who work on the engine."""

from __future__ import annotations

from ..limits import UNBOUNDED
from . import layout as at

_NAMES = {
    getattr(at, name): name
    for name in (
        *("TEXT", "CHAR", "FORK", "CALL", "RETURN", "ACCEPT", "LOOP", "COUNT", "GUARD", "UNLESS", "VETO", "ESCORT"),
        *("DISTINCT", "PROVIDED", "DIGIT", "MULTIPLE", "START", "ROLL", "MAY_TAKE", "TAKE", "MAY_GO_ON", "MAY_END"),
    )
}
_BRANCHING = (at.FORK, at.ESCORT, at.CALL, at.LOOP, at.UNLESS)
_FINAL = (at.RETURN, at.ACCEPT, at.VETO)


def _bytes(first: int, last: int) -> str:
    return "-".join(chr(byte) if 32 < byte < 127 else f"\\x{byte:02x}" for byte in dict.fromkeys((first, last)))


def _span(least: int, most: int) -> str:
    return f"{least}..{'' if most >= UNBOUNDED - 1 else most}"


class _Lister:
    """Numbers the nodes that can be run, in the order in which they run."""

    def __init__(self, code: list[int]) -> None:
        self._code = code
        self._numbers: dict[int, int] = {}
        todo = [self._skipping(code[at.ENTRY])]
        while todo:
            node = todo.pop()
            if node not in self._numbers and code[node] != at.DEAD:
                self._numbers[node] = len(self._numbers)
                sides = (at.A,) * (code[node] in _BRANCHING) + (at.NEXT,) * (code[node] not in _FINAL)
                sides = sides if code[node] == at.CALL else sides[::-1]
                todo += (self._skipping(code[node + side]) for side in sides)

    def _skipping(self, node: int) -> int:
        """Go past the forks that have only one live side."""
        code = self._code
        while code[node] == at.FORK and at.DEAD in (code[code[node + at.A]], code[code[node + at.NEXT]]):
            node = code[node + (at.NEXT if code[code[node + at.A]] == at.DEAD else at.A)]
        return node

    def _label(self, node: int) -> str:
        return str(self._numbers.get(self._skipping(node), "nowhere"))

    def _operands(self, operation: int, a: int, b: int) -> str:
        code = self._code
        if operation == at.TEXT:
            return repr(bytes(code[a : a + b]))[1:]
        if operation == at.CHAR:
            starts = " ".join(_bytes(code[span], code[span + 1]) for span in range(a + 1, a + 1 + 3 * code[a], 3))
            return f"[{starts}]" + (" run" if b else "")
        if operation == at.LOOP:
            return f"{self._label(a)} {_span(code[b], code[b + 1])}"
        if operation in _BRANCHING:
            return self._label(a) + (" nullable" if operation == at.CALL and b == at.CALL_NULLABLE else "")
        if operation in (at.DIGIT, at.MULTIPLE):
            return f"{a} modulo {b}" if operation == at.DIGIT else f"of {a}" if b else f"not of {a}"
        if operation == at.ROLL:
            pairs = [divmod(member, at.ROLL_WIDTH) for member in range(code[a + at.ROLL_NAMED])]
            owed = [str(i) for i, (pair, bit) in enumerate(pairs) if code[a + at.ROLL_BITS + 2 * pair + 1] >> bit & 1]
            return f"owing {' '.join(owed) or 'none'}"
        if operation == at.MAY_TAKE and b:
            return f"{a} in turn"
        if operation == at.MAY_GO_ON and a:
            return "but for 0"
        return _span(a, b) if operation == at.GUARD else str(a) if operation in (at.START, at.MAY_TAKE, at.TAKE) else ""

    def lines(self) -> list[str]:
        found = []
        for node, number in self._numbers.items():
            operation, a, b, after = self._code[node : node + at.NODE_SIZE]
            onward = "" if operation in _FINAL or self._label(after) == str(number + 1) else f"-> {self._label(after)}"
            words = " ".join(filter(None, (self._operands(operation, a, b), onward)))
            found.append(f"{number:4}  {_NAMES[operation]:9} {words}".rstrip())
        return found


def listing(code: list[int]) -> str:
    """Return one line for each node. A node goes on to the next line unless `->` says otherwise."""
    return "\n".join(_Lister(code).lines())
