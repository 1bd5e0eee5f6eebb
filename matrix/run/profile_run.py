"""The everyday cases of each chosen profile, on each front end: one record of many cases for each."""

import re
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any

from msgspec import to_builtins

from ..agent import Server, versions
from ..agent.client import one_server_at_a_time
from ..checks import features
from ..checks.features import Feature
from ..constraints import Verdict
from ..deployment import REFERENCE, Frontend, Profile, Setup
from ..errors import GuidecheckError
from ..install import folders
from ..install.folders import Folder
from ..outcomes import Outcome
from ..probe_table import PARSER_FIELD, Probe
from . import lanes
from .feature_run import is_current, judged
from .lanes import Lane
from .plan import Plan
from .recorder import Recorder

_NO_SUCH_MODE = re.compile(r"No (?:tokenizer|renderer) registered for|--tokenizer-mode: invalid choice")
_NO_SUCH_TOKEN = re.compile(r"tokenizer (?:lacks|is missing) .*")
_OF_A_BUSY_MACHINE = (Outcome.TIMEOUT, Outcome.HARNESS_ERROR, Outcome.CRASH)


@dataclass(frozen=True)
class _Job:
    recorder: Recorder
    feature: Feature
    folder: Folder


def described(profile: Profile) -> dict[str, Any]:
    """What a record says of its profile."""
    data = {
        "models": list(profile.models),
        "rust_models": [model for model in profile.models if profile.frontend_of(model) == Frontend.RUST],
        "serve_flags": list(profile.serve_flags),
        "kwargs": profile.kwargs,
        "popular": profile.popular,
    }
    return {name: value for name, value in data.items() if value}


def lacking(setup: Setup, offers: Mapping[str, Sequence[str]]) -> str | None:
    """The parser that a release does not have, if there is one. Rust has parsers of its own, and speaks for itself."""
    for probe, field in PARSER_FIELD.items():
        name, kind = getattr(setup, field), field.replace("_", "-")
        if plugin := setup.value_of(f"{kind}-plugin"):
            return f"its parser is in the model's own {plugin}, and we run no code from the hub"
        if name and setup.frontend == Frontend.PYTHON and name not in offers.get(probe, ()):
            return f"this release has no {field.replace('_', ' ')} {name}"
    return None


def _may_be_the_machine(verdict: Verdict) -> bool:
    """Whether another server's load, or the memory that it took, could be the cause."""
    outcomes = {verdict.outcome, *(case["outcome"] for case in verdict.data.get("others", {}).values())}
    never_started = verdict.outcome == Outcome.INCONCLUSIVE and "total" not in verdict.data
    return never_started or not outcomes.isdisjoint(_OF_A_BUSY_MACHINE)


def _excused(job: _Job, started: Verdict) -> Verdict | None:
    """The verdict on a server that did not start for a reason that says nothing of the model."""
    if not started.passed and _NO_SUCH_MODE.search(started.log or ""):
        mode = job.feature.setup.value_of("tokenizer-mode")
        return Verdict(Outcome.ABSENT, f"this release has no tokenizer mode {mode}")
    if job.folder.surrogate and (wanted := _NO_SUCH_TOKEN.search(started.detail)):
        return Verdict(Outcome.INCONCLUSIVE, f"the surrogate's {wanted[0]}", log=started.log)
    return None


def _measure(job: _Job, lane: Lane) -> Verdict:
    began, feature = time.monotonic(), job.feature
    try:
        server = Server(lane.agent(), feature.setup, folder=job.folder.path)
        with server.running():
            verdict = _excused(job, server.started) or judged(feature, server, job.recorder)
    except GuidecheckError as error:
        verdict = Verdict(Outcome.HARNESS_ERROR, error.cause)
    except Exception as error:  # a bug of ours that one template meets must not cost a sweep the others
        verdict = Verdict(Outcome.HARNESS_ERROR, repr(error), log=traceback.format_exc())
    return verdict.noting(seconds=round(time.monotonic() - began, 1))


@dataclass(frozen=True)
class ProfileRun:
    """Those of one install. ``model`` is the user's own choice of tokenizer and template, if they made one."""

    recorder: Recorder
    setups: Sequence[Setup]
    offers: Mapping[str, Sequence[str]]
    plan: Plan
    model: str | None = None

    def _recorder(self, profile: Profile, setup: Setup, folder: Folder | None) -> Recorder:
        data = described(profile)
        if folder:
            data |= {"template": folder.template} | ({"surrogate": folder.model} if folder.surrogate else {})
        stamp = (to_builtins(profile), folder and folder.identity)
        ours = versions.reference_version() if setup.backend == REFERENCE else None
        return self.recorder.within(stamp, ours, probe=Probe.EVERYDAY, data=data, **setup.record_fields())

    def _jobs(self, profile: Profile) -> Iterator[_Job]:
        """The servers to start. What needs none is recorded here."""
        folder, failure = None, ""
        try:
            with self.recorder.progress.step(f"{self.recorder.place} fetching {profile.name}"):
                folder = folders.profile_folder(profile, surrogates=self.plan.surrogates, model=self.model)
        except GuidecheckError as error:
            failure = error.cause
        model = folder.model if folder else profile.models[0]
        for frontend in self.plan.frontends:
            for base in (it for it in self.setups if it.backend != REFERENCE or frontend == Frontend.PYTHON):
                setup = profile.on(replace(base, model=model, frontend=frontend))
                recorder = self._recorder(profile, setup, folder)
                if is_current(recorder):
                    continue
                if why := lacking(setup, self.offers):
                    recorder.write(Verdict(Outcome.ABSENT, why))
                elif folder is None:
                    # The hub keeps some recipes' models to itself, which is no fault of ours or of the release.
                    recorder.write(Verdict(Outcome.HARNESS_ERROR if profile.listed else Outcome.NOT_RUN, failure))
                else:
                    yield _Job(recorder, features.of_profile(setup, profile), folder)

    def run(self, profiles: Sequence[Profile], first: Lane, another: Callable[[], Lane]) -> None:
        """Run what is not current. A failure that the servers could have caused each other is tried again alone."""
        progress = self.recorder.progress
        if folders.wants_surrogates(self.plan.surrogates) and not self.model:
            if left_out := [it.name for it in profiles if folders.needs_hub(it)]:
                progress.say(f"{self.recorder.place}: leaving out {len(left_out)} profiles that have no surrogate")
            profiles = [it for it in profiles if it.name not in left_out]
        jobs = [job for profile in profiles for job in self._jobs(profile)]
        if not jobs:
            return
        # Large vocabularies take several times as long, and one begun last would leave the other cores idle.
        jobs.sort(key=lambda job: -(sum(path.stat().st_size for path in job.folder.path.iterdir()) >> 20))
        count = min(self.plan.servers or lanes.how_many(len(jobs)), len(jobs))
        doubted = []
        first.agent()  # in this thread, which alone may show an install's progress
        with one_server_at_a_time():
            with ExitStack() as stack:
                more = [stack.enter_context(closing(another())) for _ in range(count - 1)]
                results = stack.enter_context(closing(lanes.spread(jobs, _measure, [first, *more])))
                for number in range(1, len(jobs) + 1):
                    with progress.step(f"{self.recorder.place} profiles {number}/{len(jobs)}", long=number == 1):
                        job, verdict = next(results)
                    if more and _may_be_the_machine(verdict):
                        doubted.append(job)
                    else:
                        job.recorder.write(verdict)
                    progress.end_server(number, len(jobs))
            for job in doubted:
                with progress.step(f"{job.recorder.place} again, alone", long=True):
                    job.recorder.write(_measure(job, first))
