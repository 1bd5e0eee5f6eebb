"""The command that makes a record again."""

from ...outcomes import Evidence
from ...probe_table import PARSER_FIELD, Probe
from ...records import Record
from ...results.platform import Platform
from ...results.profiles import is_of_profile


def command(record: Record) -> list[str]:
    """The command's words, unquoted."""
    parts = (record.vllm, record.vendor, record.gpu_arch or "*", record.cpu_arch or "*", f"py{record.python or '*'}")
    selection = ["--select", "-".join(parts)]
    if record.evidence in (Evidence.RESOLVED, Evidence.INSPECTED) and record.install != "mended" and not record.build:
        part = Probe.RESOLVE if (record.probe, record.vendor) == (Probe.RESOLVE, "cuda") else record.vendor
        return ["guidecheck", "survey", *selection, "--only", part, "--again"]
    # Resolving and installing come before any probe, and importing is the cheapest.
    probe = Probe.IMPORT if record.probe in (Probe.RESOLVE, Probe.INSTALL) else record.probe
    narrowing = {"--engine": record.engine, "--backend": record.backend, "--probe": probe}
    if probe in PARSER_FIELD:
        narrowing["--parser"] = record.reasoning_parser or record.tool_parser
    platform = Platform.of(record)
    narrowing["--frontend"] = platform.frontend
    if is_of_profile(record):
        narrowing |= {"--probe": None, "--profile": record.profile}
    elif not platform.model.startswith("folder "):
        narrowing["--model"] = platform.model
    options = [word for flag, value in narrowing.items() if value for word in (flag, value)]
    if record.data.get("surrogate") and is_of_profile(record):
        options.append("--surrogates")
    if record.evidence == Evidence.EMULATED:
        options += ["--worker", "own", "--device", "none"]
    if record.evidence == Evidence.HARDWARE:
        options += ["--require", "hardware"]
    elif probe == Probe.SERVING or (probe == Probe.CONFORMANCE and record.data.get("scope") in ("full", "partial")):
        options.append("--full")
    return ["guidecheck", "run", *selection, *options, "--again"]


def caveat(record: Record) -> str | None:
    """What the command alone does not bring back."""
    if record.build:
        return f"As it stands this tests the official release. Add the options that chose this build: {record.build}."
    return "Add --suite with a checkout of the JSON Schema Test Suite." if record.probe == Probe.SUITE else None
