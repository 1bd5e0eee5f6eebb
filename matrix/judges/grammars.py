"""Context-free grammars, and an Earley recogniser in which a terminal means every string that it fully matches.

lark's own lexers cannot serve: they are greedy, and so reject texts that the grammar derives.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from .base import Deadline, Judgement
from .patterns import Pattern, dialects_for

Item = tuple[str, tuple[str, ...], int, int]
"""A rule's name, one of its alternatives, how much of that has been read, and where it began."""


@dataclass
class Grammar:
    """Rules over terminals. A terminal is a literal or a pattern."""

    kind: str
    start: str
    rules: dict[str, list[tuple[str, ...]]]
    terminals: dict[str, str | Pattern]
    ignored: list[str] = field(default_factory=list)

    def judge(self, text: str, deadline: Deadline) -> Judgement:
        """Valid if a lexer would agree too, invalid if there is no derivation at all, and otherwise undecided."""
        lexers = (False, True) if self.kind == "lark" else (False,)
        dialects = dialects_for(text)[: None if self.kind == "lark" else 1]
        try:
            answers = {_Run(self, text, name, lexed, deadline).accepts() for name in dialects for lexed in lexers}
        except (TimeoutError, MemoryError):
            raise deadline.passed() from None
        if len(answers) > 1:
            return Judgement(None, reason="dialects differ on how this text is cut into terminals")
        return Judgement(True) if answers.pop() else Judgement(False, self.kind, reason="is not derived by the grammar")


@dataclass
class _Run:
    """One text under one reading. With ``lexed``, the longest match wins and ignored text lies only between tokens."""

    grammar: Grammar
    text: str
    dialect: str
    lexed: bool
    deadline: Deadline

    def accepts(self) -> bool:
        grammar, size = self.grammar, len(self.text)
        goal: Item = ("", (grammar.start,), 1, 0)
        columns: dict[int, set[Item]] = defaultdict(set, {0: {("", (grammar.start,), 0, 0)}})
        waiting: dict[int, dict[str, list[Item]]] = {}
        while columns:
            at = min(columns)
            items = columns.pop(at)
            matches = self.close(items, at, waiting)
            if at == size:
                return goal in items
            skips = [end for name in grammar.ignored for end in self.ends(name, at)]
            if self.lexed and at == 0:
                skips = []
            longest = max((*skips, *(end for ends in matches.values() for end in ends)), default=at)
            for name, ends in matches.items():
                for end in ends:
                    if end > at and (end == longest or not self.lexed):
                        columns[end].update(map(_advanced, waiting[at][name]))
            for end in skips:
                if end > at and (not self.lexed or end == longest < size):
                    columns[end].update(item for name in matches for item in waiting[at][name])
                    columns[end].update({goal} & items)
        return False

    def close(self, items: set[Item], at: int, waiting: dict[int, dict[str, list[Item]]]) -> dict[str, list[int]]:
        """Predict and complete within one column. Gives the places where each expected terminal can end."""
        here = waiting[at] = {}
        matches: dict[str, list[int]] = {}
        empty: set[str] = set()
        todo = list(items)
        while todo:
            self.deadline.left()
            name, symbols, done, origin = item = todo.pop()
            found: list[Item] = []
            if done == len(symbols):
                if origin == at:
                    empty.add(name)
                found += map(_advanced, waiting[origin].get(name, ()))
            else:
                symbol = symbols[done]
                if symbol not in here:
                    here[symbol] = []
                    found += [(symbol, body, 0, at) for body in self.grammar.rules.get(symbol, ())]
                    if symbol in self.grammar.terminals:
                        matches[symbol] = self.ends(symbol, at)
                here[symbol].append(item)
                if symbol in empty or at in matches.get(symbol, ())[:1]:
                    found.append(_advanced(item))
            todo += set(found) - items
            items.update(found)
        return matches

    def ends(self, name: str, at: int) -> list[int]:
        """Every place, in order, at which a match of the terminal that starts at ``at`` can end."""
        terminal, text = self.grammar.terminals[name], self.text
        if isinstance(terminal, str):
            return [at + len(terminal)] if text.startswith(terminal, at) else []
        compiled = terminal.compiled(self.dialect)
        first = compiled.match(text, at, timeout=self.deadline.left())
        found = {first.end()} if first else set()
        if not (self.lexed and any(mark in terminal.source for mark in ("*?", "+?", "(?=", "(?!"))):
            for end in range(at, len(text) + 1):
                if compiled.fullmatch(text, at, end, timeout=self.deadline.left()):
                    found.add(end)
                elif not compiled.fullmatch(text, at, end, partial=True, timeout=self.deadline.left()):
                    break
        return sorted(found)


def _advanced(item: Item) -> Item:
    return item[0], item[1], item[2] + 1, item[3]
