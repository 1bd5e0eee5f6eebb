"""The checks that share one server, started with a backend and no other flag."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from ..agent import Server
from ..constraints import Kind, Route, Verdict
from ..constraints.fields import Family
from ..deployment import Setup
from ..probe_table import Probe
from . import basic, serving


@dataclass(frozen=True)
class Check:
    """What one record says."""

    probe: str
    variant: str
    run: Callable[[Server], Verdict]
    kind: Kind | None = None
    plain: bool = False
    """Whether the release's row in the support table rests on it."""


def of_kinds(family: Family) -> Iterator[Check]:
    """Each kind of constraint in the release's own fields, and then in the other era's."""
    for case in basic.PLAIN:
        kind = case.constraint.kind
        for route in (Route.COMPLETIONS, Route.CHAT):
            variant = f"{kind}/{route}" if kind.is_grammar else route.value
            yield Check(kind.probe, variant, partial(basic.steered, case, route, family), kind, plain=True)
    imports = partial(basic.steered, basic.LARK_IMPORTS, Route.COMPLETIONS, family)
    yield Check(Probe.CFG, "lark-imports/completions", imports, Kind.LARK)
    other = Family.GUIDED if family == Family.STRUCTURED_OUTPUTS else Family.STRUCTURED_OUTPUTS
    for case in basic.OTHER_ERA:
        field = other.usual_field(case.constraint.kind)
        yield Check(Probe.OTHER_FIELDS, field, partial(basic.steered, case, Route.COMPLETIONS, other))


def on(setup: Setup, family: Family, *, samples: bool, full: bool) -> Iterator[Check]:
    """A server's checks, those that may kill it last. With ``samples`` the real model writes too."""
    yield from of_kinds(family)
    for prompt, cases in basic.SAMPLES.items() if samples else ():
        yield Check(Probe.SAMPLE, cases[0].constraint.kind.probe, partial(basic.sample, prompt))
    on_auto = serving.ON_AUTO if (setup.engine, setup.backend) == ("V1", "auto") else {}
    for name, run in (serving.CORE | on_auto | (serving.FULL if full else {})).items():
        yield Check(Probe.SERVING, name, run)
    for constraint in basic.MALFORMED:
        yield Check(Probe.MALFORMED, constraint.kind.probe, partial(basic.malformed, constraint))
