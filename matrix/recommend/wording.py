"""One server as advice: the commands that bring it up, and notes on what was and was not shown."""

import shlex
from dataclasses import replace

from ..deployment import Setup
from ..outcomes import Evidence
from ..probe_table import Probe
from ..records import version_order
from ..results.ranking import Tally, cost_of
from ..results.release import Release
from ..results.server import ServerResults
from . import machine, models
from .installing import REFERENCE_INSTALL, install_command, rocm_install
from .need import Choice, Need

_PARSER_OPTIONS = {Probe.TOOLS: "--tool-parser", Probe.REASONING: "--reasoning-parser"}


def counts(tally: Tally) -> str:
    """Such as ``128 passed and 43 failed silently``."""
    crashed = f", {tally.crashed} killed the server" if tally.crashed else ""
    return f"{tally.passed} passed{crashed} and {tally.silent} failed silently"


def _server_notes(server: ServerResults, need: Need) -> list[str]:
    on_gpu = server.evidence == Evidence.HARDWARE
    how = f"on {server.platform.gpu_arch}" if on_gpu else "with a stand-in for the GPU (served)"
    notes = [f"Passed {machine.passed_words(server, need) or 'start-up'} {how}."]
    if (tally := Tally.of(need.cases(server).values())).judged:
        notes.append(f"Of {tally.judged} cases of these kinds, {counts(tally)}.")
    notes += [f"With {it}, these cases fail: {failed}." for it in need.passed(server) if (failed := server.lapses(it))]
    named = {Probe.TOOLS: need.tool_parser, Probe.REASONING: need.reasoning_parser}
    for probe, option in _PARSER_OPTIONS.items():
        if (parser := need.parser(probe)) and not named[probe]:
            notes.append(f"This is for the {parser} parser. Name your model's with {option}.")
    notes += [f"It failed: {server.risks}."] if server.risks else []
    return [*notes, *(f"It ignores {family} without an error." for family in server.ignored_fields)]


def _setup(release: Release, server: ServerResults, need: Need) -> Setup:
    setup = Setup(server.engine, "" if server.is_default else server.backend)
    if parser := need.parser(Probe.TOOLS):
        setup = setup.calling(parser)
    if parser := need.parser(Probe.REASONING):  # some releases need a switch beside it, which its record has
        setup = replace(setup, reasoning_parser=parser).adding(*server.checks[f"{Probe.REASONING}/{parser}"].flags)
    if need.model:
        setup = replace(setup.adding(*need.model.flags), frontend=need.model.frontend_on(release, server))
    if machine.is_old_gpu(need):
        setup = setup.adding("--dtype", "half")
    if machine.prefill_fails(release, need) and server.engine == "V0":
        setup = setup.adding("--enable-chunked-prefill=False")
    return setup


def choice_of(release: Release, server: ServerResults, need: Need) -> Choice:
    """Raises ``Unsuitable`` if the release cannot be had for the user's machine."""
    notes, evidence = _server_notes(server, need), server.evidence
    if need.gpu_arch and server.evidence != Evidence.HARDWARE:
        notes, evidence = notes + machine.check_gpu(release, need), Evidence.INSPECTED
    if platform := machine.check_platform(release, server, need):
        notes, evidence = notes + platform, Evidence.RESOLVED
    if caveat := cost_of(release, server):
        notes.append(f"{caveat} Add what you use to --need.")
    if machine.prefill_fails(release, need):
        notes.append(f"Its Triton prefill kernel does not compile for {need.gpu_arch}: leave prefix caching off.")
    environment = release.environment_of(server)
    if not machine.is_rocm(need):
        notes += [f"The install is mended: {mend['why']}" for mend in environment.get("mends", ())]
    elif server.platform.vendor != "rocm":
        notes += machine.check_rocm(release, server, need)
    install = rocm_install(release) if machine.is_rocm(need) else install_command(environment, need.python)
    setup, version = _setup(release, server, need), version_order(release.name)[0]
    engine = server.variables.get("VLLM_USE_V1") if len({it.engine for it in release.servers}) > 1 else None
    prefix = f"VLLM_USE_V1={shlex.quote(engine)} " if engine else ""
    results = need.model.results(release, server) if need.model else []
    found = next((it for it in results if it.frontend == setup.frontend), None)
    return Choice(
        vllm=release.name,
        engine=server.engine,
        backend=server.backend,
        evidence=evidence,
        python=need.python or server.platform.python,
        install=f"{install}\n{REFERENCE_INSTALL}" if server.is_reference else install,
        serve=prefix + setup.command(version, need.model.name if need.model else "MODEL"),
        flags=setup.shell_flags(version),
        request_field=server.fields,
        notes=[*(models.notes(need.model, results, setup.frontend) if need.model else ()), *notes],
        caveat=caveat,
        frontend=setup.frontend,
        profile=need.model.profile if need.model else None,
        grade=found.grade if found else None,
        causes=list(found.causes) if found else [],
    )
