"""Which of the catalogue's messages an error is, if one can be told from what other software prints."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from packaging.version import Version

from .. import stack
from ..logs.facts import Facts, Trust
from ..logs.lines import Frame, is_relayed
from .messages import HOLE, MAX_TEXT, Printed, Sighting, plain, shipped

_OWN_WORDS = re.compile(
    r"(?i)xgrammar|outlines|guidance|format.?enforcer|guided|structured.output|structural.tag|(?:tool|reasoning).?parser"
    r"|--(?:enable-auto-tool|tool-call|reasoning)|grammar specification|LLMatcher|logits.processor"
)
_SUBJECT = re.compile(
    r"(?i)grammar|schema|regex|\btools?\b|tool_(?:c|ref|search)|reasoning|matcher|bitmask|vocabulary|\b[EG]BNF\b"
    r"|\blark\b|\brules?\b|\blex(?:er|eme)|\bDFA\b|response_(?:format|template)|\$(?:ref|defs)|\btriggers?\b"
    r"|unsatisfiable|\bFSM\b"
    r"|(?:any|all|one)Of|[a-z](?-i:Items|Properties|Length)\b|multipleOf|(?:allowed|stop) tokens?"
    r"|character class|rollback"
)
_ANY_VALIDATORS = re.compile(r"(?:must|should) (?:not )?be|[Ee]xpected|is (?:greater|less) than")
_STARTS_A_MESSAGE = re.compile(r"(?:^|[:,(\]] ?)$")
_LEAST_LETTERS = 10
_WORD = re.compile(r"[A-Za-z][\w-]*")


@dataclass(frozen=True)
class Clues:
    """What else is known of an error: its class, frames and logger, and the packages that these and its words name."""

    kind: str
    frames: Sequence[Frame]
    origin: str
    suspects: Sequence[str]
    facts: Facts


@dataclass(frozen=True)
class Placed:
    """A message, with the other places that could equally have printed it."""

    printed: Printed
    alike: tuple[Printed, ...]

    @property
    def packages(self) -> tuple[str, ...]:
        """Who prints it, and the backend that vLLM was serving there. That goes first if the words are its own."""
        printers = tuple(dict.fromkeys(item.package for item in self.alike))
        served = {_served_by(item) for item in self.alike}
        backend = served.pop() if len(served) == 1 else None
        if backend is None:
            return printers
        return (backend, *printers) if _passes_on(self.printed) else (*printers, backend)

    @property
    def is_warning(self) -> bool:
        """Whether the program goes on as if nothing had failed."""
        return self.printed.how == "WARNING"

    def _releases(self) -> tuple[list[str], list[Printed]]:
        known = shipped()
        same = [
            item for item in known.messages if (item.package, item.text) == (self.printed.package, self.printed.text)
        ]
        return known.releases[self.printed.package], same

    def gone_from(self, installed: Version | None) -> str | None:
        """The release from which the message is no longer in the source, if that would be an upgrade."""
        releases, same = self._releases()
        last = max(releases.index(item.spans[-1][1]) for item in same)
        after = releases[last + 1] if last + 1 < len(releases) else None
        return after if after and (installed is None or installed < Version(after)) else None

    def sentence(self) -> str:
        """Who prints it, where, when, and in which releases."""
        printed, (releases, same) = self.printed, self._releases()
        first = min((item.spans[0][0] for item in same), key=releases.index)
        last = max((item.spans[-1][1] for item in same), key=releases.index)
        who = f"{stack.title(printed.package)} {first}" + (f" to {last}" if last != first else "")
        if len({(item.file, item.function) for item in self.alike}) > 1:
            return f"The message is in {who}, in several places."
        where = f"`{printed.function}` of {printed.file}" if printed.function else printed.file
        call, raises, caught = printed.condition.partition(" raises")
        when = f"`{printed.condition}`" if not raises else f"{call if call == 'it' else f'`{call}`'} raises{caught}"
        return f"The message is in {who}: {where} gives it" + (f" when {when}." if printed.condition else ".")


def _served_by(printed: Printed) -> str | None:
    """The backend whose adapter in vLLM has this message."""
    named = stack.named_in(printed.file.rpartition("/")[2]) if printed.package == "vllm" else []
    return next((name for name in named if name in stack.BACKENDS), None)


def _passes_on(printed: Printed) -> bool:
    """Whether vLLM only reports what the backend said or did."""
    quotes = printed.text.endswith(f": {HOLE}") and re.search(r"raises|\berr|error", printed.condition)
    return bool(quotes or "xgr." in printed.condition)


def is_distinctive(words: str) -> bool:
    """Whether these words alone show that a message is this stack's."""
    count = len(_WORD.findall(words))
    if _OWN_WORDS.search(words):
        return count >= 3
    is_stock = _ANY_VALIDATORS.search(words) and not re.search("tool_c|response_format", words)
    return count >= (10 if is_stock else 6) and len(words) >= 32 and bool(_SUBJECT.search(words))


def _is_at(printed: Printed, text: str, clues: Clues) -> bool:
    """Whether the last frame, the logger or the message itself names its file, or quotes its check."""
    name = printed.file.rpartition("/")[2]
    if not name.endswith(".py"):
        check = plain(printed.condition).removeprefix("!(").removesuffix(")")
        is_quoted = len(check) >= _LEAST_LETTERS and re.search(rf"Check failed: \(?{re.escape(check)}", text)
        return bool(is_quoted) or (f"{name}:" in text and printed.package in clues.suspects)
    if clues.frames:
        path = clues.frames[-1].path
        return path.endswith(f"/{name}") and stack.owner(path) == printed.package
    return clues.origin.endswith(name) and name not in ("__init__.py", "utils.py")


def _is_anothers(printed: Printed, clues: Clues) -> bool:
    """Whether some other package raised these very words, as one that has copied vLLM's code does."""
    raiser = stack.owner(clues.frames[-1].path) if clues.frames else None
    raised_there = printed.file.endswith(".py") and bool(clues.kind)
    return raised_there and raiser is not None and raiser.partition("-")[0] != "vllm" and raiser not in stack.WATCHED


def _is_borne_out(seen: Sighting, text: str, clues: Clues, around: set[str | None]) -> bool:
    """Whether common words are a backend's all the same, since they start a message that came from it."""
    if len(seen.words) < _LEAST_LETTERS or not (
        seen.printed.text.startswith(HOLE) or _STARTS_A_MESSAGE.search(text[max(0, seen.start - 2) : seen.start])
    ):
        return False
    package = seen.printed.package
    has_no_frame = not clues.frames or not seen.printed.file.endswith(".py")
    return _is_at(seen.printed, text, clues) or (package != "vllm" and has_no_frame and package in around)


def _preferring(found: list[Sighting], *tests: Callable[[Printed], object]) -> list[Sighting]:
    for test in tests:
        found = [seen for seen in found if test(seen.printed)] or found
    return found


def place(error: str, clues: Clues) -> Placed | None:
    """The message that an error is. Of one that quotes another, the inner one."""
    text = plain(error[:MAX_TEXT])
    relayed = is_relayed(error)
    seen = [item for item in shipped().sightings(text) if relayed or not _is_anothers(item.printed, clues)]
    sure = [item for item in seen if is_distinctive(item.words)]
    around = {*clues.suspects[:1], *(_served_by(item.printed) for item in sure if _passes_on(item.printed))}
    found = [item for item in seen if item in sure or _is_borne_out(item, text, clues, around)]
    if not found:
        return None
    outer = max(found, key=lambda item: (-item.start, len(item.words)))
    if outer.printed.text.endswith(HOLE):
        found = [item for item in found if item.start >= outer.start + len(outer.words)] or found
    longest = max(len(item.words) for item in found)

    def fits_version(printed: Printed) -> bool:
        version = clues.facts.version(printed.package, Trust.PROSE)
        return version is not None and printed.is_in(Version(version.base_version))

    backend = stack.backend_package(clues.facts.get("backend") or "")
    found = _preferring(
        [item for item in found if len(item.words) == longest],
        lambda printed: _is_at(printed, text, clues),
        lambda printed: printed.package in clues.suspects[:1],
        fits_version,
        lambda printed: backend and backend in (printed.package, _served_by(printed)),
    )
    alike = sorted((item.printed for item in found), key=lambda item: Version(item.spans[-1][1]), reverse=True)
    alike.sort(key=lambda item: item.package != "vllm")
    # A file that was renamed is one place, so only those that a release has beside the newest are rivals.
    newest = Version(alike[0].spans[-1][1])
    return Placed(alike[0], tuple(item for item in alike if item.package != alike[0].package or item.is_in(newest)))


def resembling(kind: str, message: str) -> Placed | None:
    """The message that an error starts with, though its words are too common to blame anyone."""
    text = plain(message[:MAX_TEXT])
    found = [
        seen.printed
        for seen in shipped().sightings(text)
        if seen.start == 0
        and len(_WORD.findall(seen.printed.parts[0])) >= 3
        and (kind in ("", seen.printed.how) or (seen.printed.how == "error" and kind in ("RuntimeError", "ValueError")))
    ]
    return Placed(found[0], tuple(found)) if found else None
