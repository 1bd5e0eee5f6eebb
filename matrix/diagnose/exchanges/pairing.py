"""Which request each reply is to. Where the input leaves that open, every request that it may be to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ...constraints import Request
from .entries import OWN, WRAPPER, Entry, Key, Received, Sent

MAX_CANDIDATES = 32
"""A reply that may be to more different requests is not judged."""


@dataclass
class Pairing:
    """For each reply the different requests that it may be to: none if that is not known, None for an unread one."""

    candidates: dict[Received, Sequence[Request | None]] = field(default_factory=dict)
    unanswered: list[Sent] = field(default_factory=list)
    """Requests of which at least one has no reply."""


def _different(requests: dict[int, Request | None]) -> list[Request | None]:
    return list(requests.values()) if len(requests) <= MAX_CANDIDATES else []


def _in_order(entries: Sequence[Entry], pairing: Pairing) -> None:
    """Pair by order alone. A reply is to one of the requests sent since the last moment when none was waiting."""
    sent = [entry for entry in entries if isinstance(entry, Sent)]
    waiting: list[Sent] = []
    different: dict[int, Request | None] = {}
    found: dict[Received, Sequence[Request | None]] = {}
    owed, is_in_step = 0, True
    for entry in entries:
        if isinstance(entry, Sent):
            waiting.append(entry)
            different[id(entry.request)], owed = entry.request, owed + 1
        elif owed:
            found[entry], owed = _different(different), owed - 1
            if not owed:
                waiting, different = [], {}
        elif not entry.is_error:  # a client often repeats an error
            found[entry], is_in_step = [], False
    if not is_in_step:
        # A request is missing or comes late, so the order proves nothing. Where the requests have files of their own,
        # they are taken to be all that there were, if they are enough or if there is just one, to be sent many times.
        is_apart = {it.place.file for it in sent}.isdisjoint(it.place.file for it in found)
        are_all = (is_apart and (len(found) <= len(sent) or len(sent) == 1)) or len(found) == len(sent) == 1
        every = _different({id(it.request): it.request for it in sent}) if are_all else []
        found, waiting = dict.fromkeys(found, every), sent if len(found) < len(sent) else []
    pairing.candidates |= found
    pairing.unanswered += waiting


def _tie(reply: Received, holders: dict[Key, list[Sent]]) -> Key | None:
    """The key that ties a reply to the fewest requests. An object ties only where it wraps just one."""
    shared = (key for key in reply.place.keys if key in holders and (key[0] != WRAPPER or len(holders[key]) == 1))
    return min(shared, key=lambda key: (len(holders[key]), key), default=None)


def _by_writer(entries: Sequence[Entry]) -> Iterable[list[Entry]]:
    """The entries of each process that logged both requests and replies, and then all others together."""
    sending, receiving = ({it.place.writer for it in entries if isinstance(it, kind)} for kind in (Sent, Received))
    groups: dict[str | None, list[Entry]] = defaultdict(list)
    for entry in entries:
        writer = entry.place.writer
        groups[writer if writer in sending and writer in receiving else None].append(entry)
    return groups.values()


def pair(entries: Sequence[Entry]) -> Pairing:
    """Pair by ids, and where those do not settle it, by who logged them and in which order."""
    holders: dict[Key, list[Sent]] = defaultdict(list)
    for sent in (entry for entry in entries if isinstance(entry, Sent)):
        for key in sent.place.keys:
            holders[key].append(sent)
    kinds = {kind for kind, _ in holders} - {OWN, WRAPPER}
    ties = {entry: _tie(entry, holders) for entry in entries if isinstance(entry, Received)}
    used = set(ties.values())
    pairing, untied = Pairing(), list[Entry]()
    groups: dict[Key, list[Entry]] = defaultdict(list)
    for entry in entries:
        own = entry.place.keys & used if isinstance(entry, Sent) else {ties[entry]}
        if tie := min(filter(None, own), key=lambda key: (len(holders[key]), key), default=None):
            groups[tie].append(entry)
        elif isinstance(entry, Received) and any(kind in kinds for kind, _ in entry.place.keys):
            pairing.candidates[entry] = []  # the requests have such ids, and none has this one
        else:
            untied.append(entry)
    for group in (*groups.values(), *_by_writer(untied)):
        _in_order(group, pairing)
    return pairing
