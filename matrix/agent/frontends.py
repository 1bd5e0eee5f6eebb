"""Telling a set-up that the Rust front end does not support from one that it fails."""

import re

from ..constraints import Verdict
from ..deployment import REFERENCE, Frontend, Setup
from ..outcomes import Outcome
from .client import Agent

_BY_THE_LAUNCHER = re.compile(r"The Rust frontend .* cannot serve this configuration: (.*?)\. Set ")
_LAST_WORDS = re.compile(r"process failed with error: (.*)(?:\n\nCaused by:((?:\n +.*)+))?")
_DECLINES = re.compile(r"invalid OpenAI frontend configuration|failed to create chat/text backends|not implemented")
"""It refuses a flag, a parser, a tokenizer or a template, before it has met the engine."""
_CHOICES = re.compile(r" \((?:choose from|expected one of):.*")


def lacking(setup: Setup, agent: Agent) -> Verdict | None:
    """Why there is no such server to start, if there is none."""
    if setup.frontend == Frontend.PYTHON:
        return None
    if setup.frontend not in agent.facts.frontends:
        return Verdict(Outcome.ABSENT, "this release has no Rust front end")
    if setup.backend == REFERENCE:
        return Verdict(Outcome.ABSENT, f"{REFERENCE} runs only under the Python front end")
    return None


def not_up(setup: Setup, log: str) -> Verdict | None:
    """The verdict on a Rust front end that did not start, if it said why."""
    if setup.frontend != Frontend.RUST:
        return None
    if match := _BY_THE_LAUNCHER.search(log):
        return Verdict(Outcome.ABSENT, f"the Rust front end does not support this: {match[1]}", log=log)
    if not (match := _LAST_WORDS.search(log)):
        return None
    reason = _CHOICES.sub("", match[2].splitlines()[-1].strip() if match[2] else match[1])
    if _DECLINES.search(match[1]):
        return Verdict(Outcome.ABSENT, f"the Rust front end does not support this: {reason}", log=log)
    # Its other steps are sockets and the engine's handshake, in which the stand-in has a part.
    return Verdict(Outcome.HARNESS_ERROR, f"the Rust front end ended while starting: {reason}", log=log)
