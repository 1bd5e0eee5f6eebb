"""The probes of one engine and backend, on the stand-in worker."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from .. import judges
from ..agent import overlay
from ..agent.client import Lab, Setup, Verdict, with_strays_judged
from ..constraints import corpus
from ..records import Record
from . import basics
from .batches import Batch
from .plan import REFERENCE, Plan
from .recorder import Recorder

STEER_SECONDS = 60
CORE_SERVING = ("concurrent", "streaming", "n", "request-order", "request-order-cfg")
FULL_SERVING = ("responses", "tool-named", "tool-required", "slow-compile", "reasoning-on", "reasoning-off")

Probe = Callable[[Lab], Verdict]


def _steered(case: dict[str, Any], endpoint: str, lab: Lab) -> Verdict:
    verdict = lab.judge(case, endpoint=endpoint, timeout=STEER_SECONDS)
    request = lab.call("fields", 60, case=case)
    return replace(verdict, data={**verdict.data, "endpoint": endpoint, "request": request})


def _malformed(case: dict[str, Any], lab: Lab) -> Verdict:
    verdict = lab.verdict("malformed", 1800, case=case, seconds=STEER_SECONDS)
    return replace(verdict, data={"request": lab.call("fields", 60, case=case)})


def _serving(name: str, lab: Lab) -> Verdict:
    verdict = lab.verdict("serving", 3600, name=name)
    return with_strays_judged(verdict.data.pop("case", {}), verdict)


def _sample(prompt: str, cases: list[dict[str, Any]], lab: Lab) -> Verdict:
    for case in cases:
        reply = lab.sample(case, prompt, max_tokens=48)
        if reply.failure is None or reply.failure.outcome not in ("refused", "error"):
            break
    data = {"endpoint": "chat", "prompt": prompt, "request": lab.call("fields", 60, case=case)}
    if reply.failure:
        return replace(reply.failure, data=data)
    data["output"] = reply.texts[0]
    judgement = judges.verdict(case["kind"], case["constraint"], reply.texts[0])
    if not reply.finished or judgement.valid is None:
        return Verdict("inconclusive", judgement.reason if reply.finished else "the model ran out of tokens", data)
    return Verdict("pass", "", data) if judgement.valid else Verdict("leaks", judgement.reason, data)


class Served:
    """One setup's probes. A server starts only if some record is not current."""

    def __init__(self, recorder: Recorder, setup: Setup, offered: list[Setup], structured: bool, plan: Plan) -> None:
        stamp = overlay.code_digest("reference") if setup.backend == REFERENCE else None
        self.recorder = recorder.within(stamp, engine=setup.engine, backend=setup.backend, evidence="served")
        self.setup, self.plan, self._structured = setup, plan, structured
        self._default = setup == offered[0]
        self._engine_default = setup == next(item for item in offered if item.engine == setup.engine)

    def _probes(self) -> Iterator[tuple[str, str, object, Probe]]:
        """Each one's probe and variant, what it depends on, and how to run it."""
        for probe, variant, case, endpoint in basics.STEERED:
            yield probe, variant, case, partial(_steered, case, endpoint)
        for key, case in basics.OTHER_ERA.items():
            field = f"guided_{key}" if self._structured else f"structured_outputs.{key}"
            yield "other-fields", field, case, partial(_steered, {**case, "other_era": True}, "completions")
        for variant, (prompt, cases) in basics.SAMPLES.items():
            if self._engine_default or self.setup.backend == REFERENCE:
                yield "sample", variant, (prompt, cases), partial(_sample, prompt, cases)
        for name in (*CORE_SERVING, *(FULL_SERVING if self.plan.full else ())):
            if not name.startswith("request-order") or (self.setup.engine, self.setup.backend) == ("V1", "auto"):
                yield "serving", name, None, partial(_serving, name)
        for variant, case in basics.MALFORMED.items():
            yield "malformed", variant, case, partial(_malformed, case)

    def _grammar_paces(self) -> dict[str, float]:
        """The seconds that a grammar took among the basic probes. The core has none, and one can take a minute."""
        paces: dict[str, float] = {}
        for probe, variant, case, _ in basics.STEERED:
            if probe != "cfg":
                continue
            record = self.recorder.store.get(self.recorder.within(probe=probe, variant=variant).template.key)
            if record and "seconds" in record.data:
                paces[case["kind"]] = min(record.data["seconds"], paces.get(case["kind"], math.inf))
        return paces

    def _required(self, batch: Batch) -> list[dict[str, Any]]:
        """The cases that are run however long they take."""
        if self.plan.cases:
            return [case for case in batch.cases if case["id"] in self.plan.cases]
        whole = self.plan.full or batch.recorder.template.probe == "suite"
        return batch.missing([case for case in batch.cases if whole or case.get("core")])

    def _affordable(self, batch: Batch, done: Sequence[dict[str, Any]] = ()) -> list[dict[str, Any]]:
        """The other cases, if all of them should fit in the plan's minutes."""
        if self.plan.cases or batch.projected_minutes(self._grammar_paces()) >= self.plan.corpus_minutes:
            return []
        return batch.missing([case for case in batch.cases if case not in done])

    def _batches(self) -> list[Batch]:
        sources: dict[str, Callable[[], Any]] = {"conformance": corpus.load, "suite": lambda: self.plan.suite}
        wanted = filter(self.plan.wants, sources)
        return [Batch(self.recorder.within(probe=probe), sources[probe]()) for probe in wanted]

    def run(self, lab: Callable[[], Lab], *, only_start: bool = False) -> Record:
        """Run what is not current, and return the ``serve`` record."""
        start = self.recorder.within(probe="serve", data={"default": True} if self._default else None)
        probes = [
            (self.recorder.within(stamp, probe=probe, variant=variant), function)
            for probe, variant, stamp, function in self._probes()
            if self.plan.wants(probe) and not only_start
        ]
        probes = [(recorder, function) for recorder, function in probes if not recorder.current()]
        batches = [] if only_start else self._batches()
        record = start.current()
        waiting = probes or any(self._required(batch) or self._affordable(batch) for batch in batches)
        if record is not None and not (record.outcome == "pass" and waiting):
            return record
        with ExitStack() as stack:
            with start.progress.step(start.place, long=True):
                verdict = stack.enter_context(lab().serve(self.setup))
            record = start.write(verdict)
            if record.outcome == "pass":
                for recorder, function in probes:
                    recorder.measure(partial(function, lab()))
                for batch in batches:
                    first = self._required(batch)
                    batch.run(lab(), first)
                    batch.run(lab(), self._affordable(batch, first), self.plan.corpus_minutes)
        return record

    def run_offline(self, lab: Callable[[], Lab]) -> None:
        """The probes that use no server. They depend on the engine, so only its default backend runs them."""
        for probe, name in (("offline", "guided_generate"), ("logits-processor", "own_processor")):
            if self._engine_default and self.plan.wants(probe):
                self.recorder.within(probe=probe).measure(partial(self._offline, lab, name))

    def _offline(self, lab: Callable[[], Lab], name: str) -> Verdict:
        return lab().verdict("offline_probe", 1800, setup=asdict(self.setup), name=name)
