"""The command that makes a record again."""

from ..records import Record

_SURVEYED = ("resolve", "kernels")
_BEFORE_SERVING = ("install", "import")


def command(record: Record) -> list[str]:
    """The command's words, unquoted."""
    parts = (record.vllm, record.vendor, record.gpu_arch or "*", record.cpu_arch or "*", f"py{record.python or '*'}")
    selection = ["--select", "-".join(parts)]
    if record.probe in _SURVEYED and record.runner is None and record.install != "mended":
        return ["guidecheck", "survey", *selection, "--again"]
    narrowing = {"--engine": record.engine, "--backend": record.backend, "--probe": record.probe}
    if record.probe in (*_SURVEYED, *_BEFORE_SERVING):
        narrowing = {"--probe": "import"}
    if record.evidence == "hardware":
        narrowing["--require"] = "hardware"
    options = [word for flag, value in narrowing.items() if value for word in (flag, value)]
    return ["guidecheck", "run", *selection, *options, "--again"]


def caveat(record: Record) -> str | None:
    """What the command alone does not bring back."""
    if record.build:
        return f"As it stands this tests the official release. Add the options that chose this build: {record.build}."
    return "Add --suite with a checkout of the JSON Schema Test Suite." if record.probe == "suite" else None
