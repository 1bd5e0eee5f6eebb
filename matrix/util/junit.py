"""JUnit XML, as CI systems read it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal
from xml.etree import ElementTree

from ..outcomes import Outcome

Status = Literal["passed", "failure", "error", "skipped"]
_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Case:
    """One test. ``kind``, ``message`` and ``body`` describe one that did not pass."""

    suite: str
    name: str
    status: Status
    kind: str = ""
    message: str = ""
    body: str = ""


def status_of(outcome: Outcome) -> Status:
    """Only vLLM's faults are failures. The harness's are errors, and whatever was not judged is skipped."""
    if outcome.is_fault:
        return "failure"
    if outcome == Outcome.HARNESS_ERROR:
        return "error"
    return "passed" if outcome == Outcome.PASS else "skipped"


def _legal(text: str) -> str:
    """``text`` with the characters that XML cannot hold spelt out."""
    return _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], text)


def _totals(name: str, cases: list[Case]) -> dict[str, str]:
    counts = {label: str(sum(case.status == status for case in cases)) for label, status in _COUNTS.items()}
    return {"name": _legal(name), "tests": str(len(cases)), **counts}


def render(cases: Iterable[Case], name: str = "guidecheck") -> str:
    """A whole document, with the suites in the order first seen. The same cases give the same text."""
    every = list(cases)
    suites: dict[str, list[Case]] = {}
    for case in every:
        suites.setdefault(case.suite, []).append(case)
    root = ElementTree.Element("testsuites", _totals(name, every))
    for title, members in suites.items():
        suite = ElementTree.SubElement(root, "testsuite", _totals(title, members))
        for case in members:
            test = ElementTree.SubElement(suite, "testcase", classname=suite.attrib["name"], name=_legal(case.name))
            if case.status != "passed":
                fault = ElementTree.SubElement(test, case.status, message=_legal(case.message or case.kind))
                if case.kind and case.status != "skipped":
                    fault.set("type", _legal(case.kind))
                fault.text = _legal(case.body)
    ElementTree.indent(root, "")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'
