"""Finite automata over characters, for what needs intersection, complement or counting."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from itertools import starmap
from typing import TypeVar

from ..limits import MAX_DFA_STATES, UNBOUNDED, ConstraintError, spend
from . import charset
from .charset import CharSet

_SHORTEST_RUN = 8

State = TypeVar("State", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Dfa:
    """State 0 is the start, and every state leads to a final one. An automaton for no string has no states."""

    edges: list[list[tuple[CharSet, int]]]
    final: list[bool]

    def _sources(self) -> list[list[int]]:
        sources: list[list[int]] = [[] for _ in self.edges]
        spend(len(self.edges))
        for source, edges in enumerate(self.edges):
            for _, target in edges:
                sources[target].append(source)
        return sources

    def distances(self) -> dict[int, int]:
        """Return, for each state that leads to a final one, the fewest characters that it takes."""
        sources = self._sources()
        queue = [state for state, final in enumerate(self.final) if final]
        distance = dict.fromkeys(queue, 0)
        for state in queue:
            for source in sources[state]:
                if source not in distance:
                    distance[source] = distance[state] + 1
                    queue.append(source)
        return distance

    def viable_lengths(self, least: int, most: int) -> list[list[tuple[int, int]]]:
        """Return for each state the lengths so far, as inclusive ranges, at which a string of a fit length remains."""
        sources, distance = self._sources(), self.distances()
        viable = frozenset(state for state in distance if least + distance[state] <= most)
        open_until = {state: most if most == UNBOUNDED else most - distance[state] for state in viable}
        found: list[list[tuple[int, int]]] = [[] for _ in self.edges]
        for length in range(least - 1, -1, -1):
            spend(1 + sum([len(sources[state]) + 2 for state in viable]) // 8)
            earlier = frozenset(source for state in viable for source in sources[state])
            if earlier == viable:
                break
            for state in viable - earlier:
                found[state].append((length + 1, open_until.pop(state)))
            open_until.update(dict.fromkeys(earlier - viable, length))
            viable = earlier
        for state, high in open_until.items():
            found[state].append((0, high))
        return found

    @cached_property
    def runs(self) -> list[tuple[CharSet, int]]:
        """For each state, a large set whose every string it can read up to some length, and that length."""
        runs = [(charset.NONE, 0)] * len(self.edges)
        sets = {chars for edges in self.edges for chars, _ in edges}
        loops = {chars for state, edges in enumerate(self.edges) for chars, target in edges if target == state}
        largest = sorted(sorted(loops), key=charset.size)[-3:] or sorted(sorted(sets), key=charset.size)[-1:]
        if not largest or (not loops and len(self.edges) <= _SHORTEST_RUN):
            return runs
        # In text that must avoid a word, the start of that word has no loop's whole set, but has most of it.
        readable = {charset.union(*[chars for chars, _ in edges]) for edges in self.edges}
        everywhere = reduce(charset.intersect, readable, largest[-1])
        for run in [everywhere, *largest] if everywhere and everywhere not in largest else largest:
            for state, length in enumerate(self._sure_lengths(run, sets)):
                if length >= max(_SHORTEST_RUN, runs[state][1]):
                    runs[state] = run, length
        return runs

    def _sure_lengths(self, run: CharSet, sets: set[CharSet]) -> list[int]:
        """Return for each state how many characters of a set it can read, whichever they are."""
        spend(2 * len(sets) + sum(map(len, self.edges)))
        overlap, whole = {chars: charset.size(charset.intersect(chars, run)) for chars in sets}, charset.size(run)
        lengths = [UNBOUNDED if sum([overlap[chars] for chars, _ in edges]) == whole else 0 for edges in self.edges]
        sources: list[list[int]] = [[] for _ in self.edges]
        for source, edges in enumerate(self.edges):
            for chars, target in edges:
                if overlap[chars]:
                    sources[target].append(source)
        queue = [state for state, length in enumerate(lengths) if length == 0]
        for state in queue:
            for source in sources[state]:
                if lengths[source] == UNBOUNDED:
                    lengths[source] = lengths[state] + 1
                    queue.append(source)
        return lengths

    def count(self, least: int, most: int) -> int:
        """Count the strings of `least` to `most` characters, up to UNBOUNDED."""
        total, length = 0, 0
        ways = {0: 1} if self.edges else {}
        while ways and length <= most and total < UNBOUNDED:
            spend(1 + sum([len(self.edges[state]) for state in ways]))
            if most == UNBOUNDED and length > len(self.edges):  # a path this long has gone round a loop
                return UNBOUNDED
            if length >= least:
                total += sum(number for state, number in ways.items() if self.final[state])
            later: dict[int, int] = {}
            for state, number in ways.items():
                for chars, target in self.edges[state]:
                    later[target] = min(later.get(target, 0) + number * charset.size(chars), UNBOUNDED)
            ways, length = later, length + 1
        return min(total, UNBOUNDED)


def explore(
    start: State, moves: Callable[[State], Iterable[tuple[CharSet, State]]], is_final: Callable[[State], bool]
) -> Dfa:
    """Return the automaton of the states that `moves` reaches, less those that lead to no final state."""
    states, numbers = [start], {start: 0}
    all_edges = []
    for state in states:
        targets: dict[int, list[CharSet]] = {}
        for chars, target in moves(state):
            spend(4)
            if target not in numbers:
                numbers[target] = len(states)
                states.append(target)
            targets.setdefault(numbers[target], []).append(chars)
        if len(states) > MAX_DFA_STATES:
            raise ConstraintError(f"it needs an automaton of over {MAX_DFA_STATES:,} states")
        all_edges.append([(charset.union(*sets), to) for to, sets in targets.items()])
    whole = Dfa(all_edges, [is_final(state) for state in states])
    kept = {old: new for new, old in enumerate(sorted(whole.distances()))}
    return Dfa(
        [[(chars, kept[to]) for chars, to in all_edges[old] if to in kept] for old in kept],
        [whole.final[old] for old in kept],
    )


def combine(wanted: Sequence[Dfa], unwanted: Sequence[Dfa] = ()) -> Dfa:
    """Return the automaton of the strings that all of `wanted` accept and none of `unwanted` does."""
    if len(wanted) == 1 and not unwanted:
        return wanted[0]
    if not all(dfa.edges for dfa in wanted):
        return Dfa([], [])
    parts = [*wanted, *(dfa for dfa in unwanted if dfa.edges)]
    intersect = cache(charset.intersect)

    @cache
    def edges_of(index: int, state: int) -> list[tuple[CharSet, int]]:
        edges = parts[index].edges[state] if state >= 0 else []
        if index < len(wanted):
            return edges
        return [*edges, (charset.complement(charset.union(*(chars for chars, _ in edges))), -1)]  # -1: it has refused

    def moves(states: tuple[int, ...]) -> list[tuple[CharSet, tuple[int, ...]]]:
        options: list[tuple[CharSet, tuple[int, ...]]] = [(charset.ANY, ())]
        for edges in starmap(edges_of, enumerate(states)):
            spend(1 + len(options) * len(edges) // 3)
            options = [
                (both, (*targets, target))
                for chars, targets in options
                for more, target in edges
                if (both := intersect(chars, more))
            ]
        return options

    def is_final(states: tuple[int, ...]) -> bool:
        ends = [state >= 0 and dfa.final[state] for dfa, state in zip(parts, states)]
        return all(ends[: len(wanted)]) and not any(ends[len(wanted) :])

    return explore((0,) * len(parts), moves, is_final)


def of_strings(strings: Iterable[str]) -> Dfa:
    """Return the automaton of exactly these strings."""
    ends = set(strings)
    following: dict[str, set[str]] = {}
    for string in ends:
        if len(string) > MAX_DFA_STATES:
            raise ConstraintError(f"it needs an automaton of over {MAX_DFA_STATES:,} states")
        spend(1 + len(string) * (1 + len(string) // 2000))
        for index, char in enumerate(string):
            following.setdefault(string[:index], set()).add(char)

    def moves(prefix: str) -> list[tuple[CharSet, str]]:
        return [(chars, prefix + char) for char in sorted(following.get(prefix, ())) if (chars := charset.of(char))]

    return explore("", moves, ends.__contains__)


def of_lengths(least: int, most: int) -> Dfa:
    """Return the automaton of all strings of `least` to `most` characters."""
    ceiling = least if most == UNBOUNDED else UNBOUNDED
    return explore(0, lambda n: [(charset.ANY, min(n + 1, ceiling))] if n < most else [], lambda n: n >= least)
