"""Invented records, for tests only."""

import json

from guidecheck.cli import main
from guidecheck.constraints import Cause
from guidecheck.outcomes import worst
from guidecheck.results.platform import SUBSTITUTE
from guidecheck.util.digests import digest
from tests.made_records import built

DATE = "2026-01-02T03:04:05Z"


def record(**fields):
    usual = {
        "vllm": "0.35.0", "vendor": "cuda", "cpu_arch": "x86_64", "python": "3.11", "install": "today",
        "runner": "venv", "engine": "V1", "backend": "auto", "probe": "regex", "variant": "completions",
        "outcome": "pass", "evidence": "served", "date": DATE,
    }  # fmt: skip
    return built(**{**usual, **fields})


def step(probe, outcome="pass", **fields):
    """A record from before any server starts."""
    evidence = {"resolve": "resolved", "kernels": "inspected"}.get(probe, "imported")
    usual = {"engine": None, "backend": None, "variant": None, "evidence": evidence}
    return record(probe=probe, outcome=outcome, **{**usual, **fields})


def server(vllm, backend="auto", *, default=False, field="structured_outputs.", outcomes=None, **fields):
    """A server's records. ``outcomes`` maps ``probe`` or ``probe variant`` to what did not pass."""
    outcomes = outcomes or {}
    common = {"vllm": vllm, "backend": backend, **fields}
    flags = [] if default else ["--backend", backend]
    found = [record(probe="serve", variant=None, data={"default": default, "flags": flags}, **common)]
    forms = {"regex": ["completions", "chat"], "json": ["completions"], "cfg": ["lark/chat", "gbnf/chat"]}
    for probe, variants in forms.items():
        for variant in variants:
            outcome = outcomes.get(f"{probe} {variant}", outcomes.get(probe, "pass"))
            data = {"field": field + probe, "request": {field + probe: "a+"}}
            found.append(record(probe=probe, variant=variant, outcome=outcome, data=data, **common))
    return found


def write(folder, records):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.jsonl").write_text("".join(item.to_line() for item in records))
    return folder


HOSTILE = (
    '</script></pre><img src=x onerror="document.title=1"><script>document.title=2</script>{{7*7}} [a](b) | [bold]'
)
CRASH = "AttributeError: 'int' object has no attribute 'parser_state'"
ENVIRONMENT = {
    "packages": {"vllm": "0.35.0", "xgrammar": "0.2.9"}, "requirements": ["vllm==0.35.0"], "overrides": [],
    "exclude_newer": None, "stubs": [], "mends": [], "base_image": None, "python": "3.11",
}  # fmt: skip


def conformance(passed, others=None, **fields):
    """``others`` maps a case to its outcome."""
    cases = {case: {"outcome": outcome, "counterexample": "{}"} for case, outcome in (others or {}).items()}
    outcome = worst([*(others or {}).values(), "pass"])
    return record(
        probe="conformance", variant=None, outcome=outcome, data={"passed": passed, "others": cases}, **fields
    )


def calls(parser, others=None, **fields):
    """A parser's record, in which `required` and `named` pass unless ``others`` has them."""
    others = others or {}
    data = {"passed": [case for case in ("required", "named") if case not in others], "others": others}
    outcome = worst([*(case["outcome"] for case in others.values()), "pass"])
    return record(probe="tools", variant=None, tool_parser=parser, outcome=outcome, data=data, **fields)


def fault(outcome, cause, **more):
    """A failed case, graded as its cause is."""
    return {"outcome": outcome, "grade": Cause(cause).grade, "cause_id": cause, **more}


def everyday(profile, others=None, data=None, **fields):
    """A profile's record, in which the case `plain` passes."""
    others = others or {}
    data = {"passed": ["plain"], "others": others, **(data or {})}
    outcome = worst([*(case["outcome"] for case in others.values()), "pass"])
    usual = {"probe": "everyday", "variant": None, "tool_parser": "hermes", "model": "some/vocabulary"}
    return record(**{**usual, **fields}, profile=profile, outcome=outcome, data=data)


def kernels(vllm, gpu_arch, outcome="pass", variant="binaries", vendor="cuda"):
    place = {"cpu_arch": "x86_64" if variant == "binaries" else None, "python": None, "install": None, "runner": None}
    return step("kernels", outcome, vllm=vllm, vendor=vendor, gpu_arch=gpu_arch, variant=variant, **place)


def field(folder):
    """A small results folder with something for every view."""
    old = {"vllm": "0.6.0", "engine": "V0", "backend": "outlines", "install": "mended", "environment": "e2"}
    log = f"Traceback (most recent call last):\n{HOSTILE}\n{CRASH}\n"
    log_name = f"logs/{digest(log)}.log"
    found = [
        *server("0.35.0", default=True, environment="e1"),
        *server("0.35.0", "outlines", outcomes={"cfg": "refused"}, environment="e1"),
        *server("0.35.0", "guidance", outcomes={"json": "not-run"}, environment="e1"),
        *server("0.35.0", gpu_arch="sm90", evidence="hardware", default=True),
        *server("0.35.0", vendor="rocm", build=f"{SUBSTITUTE} base", default=True),
        record(probe="other-fields", variant="guided_regex", outcome="ignored"),
        conformance(["json-type-null"], {"json-type-boolean": "leaks"}),
        *(item for name in ("0.34.0", "0.33.0") for item in server(name, default=True)),
        *(conformance(["json-type-null", "json-type-boolean"], vllm=name) for name in ("0.34.0", "0.33.0")),
        step("import", "broken", vllm="0.6.0", variant="outlines", detail=f"OddError: {HOSTILE}"),
        *server(default=True, field="guided_", **old),
        record(probe="cfg", variant="lark-imports/chat", outcome="crash", detail=CRASH, log=log_name, **old),
        calls("hermes", {"value-markers": {"outcome": "garbled", "written": HOSTILE, "received": "no call"}}),
        everyday("qwen3.5", {"ref": fault("garbled", "type-behind-ref", written=HOSTILE)}, {"surrogate": "x"}),
        everyday("qwen3.5", frontend="rust"),
        everyday("qwen3.5", {"required": fault("ignored", "forced-call-not-constrained")}, vllm="0.34.0"),
        kernels("0.35.0", "sm70", "absent"),
        kernels("0.35.0", "sm70", variant="mask"),
        kernels("0.35.0", "sm80"),
        kernels("0.35.0", "gfx942", vendor="rocm"),
        kernels("0.6.0", "sm70"),
        kernels("0.6.0", "sm70", "broken", variant="prefill"),
        step("resolve", vllm="0.34.1", runner=None),
        step("resolve", "broken", vllm="0.6.0", python="3.12", runner=None, data={"blocker": "pyairports"}),
    ]
    write(folder, found)
    older = {**ENVIRONMENT, "packages": {"vllm": "0.6.0", "outlines": "0.1.1"}, "requirements": ["vllm==0.6.0"]}
    files = {
        log_name: log,
        "environments/e1.json": json.dumps(ENVIRONMENT, indent=1) + "\n",
        "environments/e2.json": json.dumps(older, indent=1) + "\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder


def run(*arguments):
    """Run guidecheck in this process, and return its exit status."""
    try:
        main([str(argument) for argument in arguments])
    except SystemExit as stop:
        return stop.code or 0
    return 0
