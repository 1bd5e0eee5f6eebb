"""Telling a set-up that the Rust front end does not support from one that it fails."""

import re

from ..constraints import Verdict
from ..deployment import REFERENCE, Frontend, Setup
from ..outcomes import Outcome
from .client import Agent

_DECLINES = re.compile(r"cannot serve this configuration: [^.]*")


def lacking(setup: Setup, agent: Agent) -> Verdict | None:
    """Why there is no such server to start, if there is none."""
    if setup.frontend == Frontend.PYTHON:
        return None
    if setup.frontend not in agent.facts.frontends:
        return Verdict(Outcome.ABSENT, "this release has no Rust front end")
    if setup.backend == REFERENCE:
        return Verdict(Outcome.ABSENT, f"{REFERENCE} runs only under the Python front end")
    return None


def declined(setup: Setup, log: str) -> Verdict | None:
    """What the log of a server that did not start says that Rust does not support."""
    if setup.frontend == Frontend.RUST and (match := _DECLINES.search(log)):
        return Verdict(Outcome.ABSENT, f"the Rust front end does not support this: {match[0]}", log=log[-2000:])
    return None
