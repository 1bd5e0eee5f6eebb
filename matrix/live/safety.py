"""Which requests a production server can be sent: those that a rule allows, less any like a published crash."""

from collections.abc import Iterable
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from . import crashes
from .features import CHOICE, ONE_WORD_GRAMMAR, REGEX, SCHEMA, TOOLS

# Through this release the API server compiles constraints, so a failure costs one request and not the engine.
_COMPILED_UP_FRONT = "<=0.6.4.post1"
# From this release the scheduler fails a request whose grammar does not compile. Before it, the engine dies.
_ERRORS_CONTAINED = ">=0.26.0"
# From this release `auto` picks a backend for each request. Before it, the first request picks for all.
_BACKEND_PER_REQUEST = ">=0.35.0"
_ONE_BACKEND = SpecifierSet(">=0.8.2,<0.35.0", prereleases=True)
_CHECK_UP_FRONT = ("xgrammar", "guidance")


@dataclass(frozen=True)
class Rule:
    """The releases on which some features are safe: on any backend, and on one of ``_CHECK_UP_FRONT`` when named."""

    features: tuple[str, ...]
    anywhere: tuple[str, ...]
    when_named: tuple[str, ...] = (_ERRORS_CONTAINED,)
    if_unknown: bool = False


# A lower bound is the first release whose source was seen to leave the keyword with xgrammar under `auto`.
RULES = (
    # Only a published crash stands against these.
    Rule((REGEX, "an anchored regex", "a long repeat"), (">=0",), if_unknown=True),
    Rule((SCHEMA, TOOLS, "an escape in a property name", "an enum of several types"), (">=0",), if_unknown=True),
    # In between, `auto` may have settled on outlines, which dies on the grammar that a choice is rewritten as.
    Rule((CHOICE,), ("<0.12.0", _ERRORS_CONTAINED), when_named=(">=0",), if_unknown=True),
    Rule(("const", "anyOf", "$ref"), (">=0",)),
    Rule(
        ("enum", "pattern", "minLength", "maxLength", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
        (_COMPILED_UP_FRONT, ">=0.8.5.post1"),
    ),
    Rule(("minItems", "maxItems"), (_COMPILED_UP_FRONT, ">=0.9.2")),
    Rule(("format date", "format time", "format date-time", "format uuid"), (_COMPILED_UP_FRONT, ">=0.11.2")),
    Rule((ONE_WORD_GRAMMAR, "json_object"), (_ERRORS_CONTAINED,), when_named=(">=0.10.1",)),
    Rule(("a huge constraint",), (), when_named=()),
)
_EVERYTHING_ELSE = Rule((), (_BACKEND_PER_REQUEST,))
_RULE_FOR = {feature: rule for rule in RULES for feature in rule.features}


def _allows(rule: Rule, version: Version | None, backend: str | None) -> bool:
    if version is None:
        return rule.if_unknown
    ranges = rule.anywhere + (rule.when_named if backend in _CHECK_UP_FRONT else ())
    return any(SpecifierSet(releases).contains(version, prereleases=True) for releases in ranges)


@dataclass(frozen=True)
class Objection:
    """Why a request is not safe to send, and the features to blame."""

    harm: str
    features: tuple[str, ...]

    def __str__(self) -> str:
        return f"it uses {', '.join(self.features[:5])}{' and more' if self.features[5:] else ''}: {self.harm}"


def _like_a_crash(used: set[str], version: Version | None, backend: str | None) -> Objection | None:
    crash = next((it for it in crashes.possible(version, backend) if it.features <= used), None)
    if crash is None:
        return None
    harm = f"such a request killed vLLM {crash.vllm} under {crash.backend}"
    if unknown := (["--backend"] if backend is None else []) + (["--assume-version"] if version is None else []):
        harm += f" ({' or '.join(unknown)} may rule that server out)"
    return Objection(harm, tuple(sorted(crash.features or used)))


def objection(used: Iterable[str], version: Version | None, backend: str | None = None) -> Objection | None:
    """What stands against a request with these features, if anything does."""
    used = set(used)
    if version is None and backend is None:
        harm = "any constraint kills some vLLM servers, and this one's release is unknown"
        return Objection(f"{harm} (--backend or --assume-version may rule them out)", tuple(sorted(used)))
    unsafe = sorted(name for name in used if not _allows(_RULE_FOR.get(name, _EVERYTHING_ELSE), version, backend))
    if not unsafe:
        return _like_a_crash(used, version, backend)
    if "a huge constraint" in unsafe:
        return Objection("compiling it could stall any release or use up its memory", ("a huge constraint",))
    if version is None:
        return Objection("this is not safe on every release, and the server's is unknown", tuple(unsafe))
    fixes = " or fix its backend until restart" if may_fix_backend(version, backend) else ""
    contained = SpecifierSet(_ERRORS_CONTAINED).contains(version, prereleases=True)
    return Objection(f"this could {'stall' if contained else 'kill'} vLLM {version}{fixes}", tuple(unsafe))


def may_fix_backend(version: Version | None, backend: str | None) -> bool:
    """Whether the first guided request that this server gets may choose its backend until it restarts."""
    return backend in (None, "auto") and (version is None or version in _ONE_BACKEND)
