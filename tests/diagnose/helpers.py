"""Made-up results and logs, so that no test depends on which releases the shipped digest holds."""

import json

from guidecheck.diagnose import diagnosis_of
from guidecheck.results.digest import Digest
from guidecheck.results.release import by_release
from tests.made_records import built

SITE = "/opt/env/lib/python3.11/site-packages"
BASIC = ("regex/chat", "json/chat", "choice/chat", "cfg/gbnf/chat", "cfg/gbnf/completions", "cfg/lark/chat")


def record(vllm, probe, outcome="pass", evidence="served", **fields):
    probe, _, variant = probe.partition("/")
    fields = {"vendor": "cuda", "cpu_arch": "x86_64", "date": "2026-01-02T00:00:00Z", **fields}
    return built(vllm=vllm, probe=probe, variant=variant or None, outcome=outcome, evidence=evidence, **fields)


def server(vllm, backend, engine="V1", *, default=False, changed=None, cases=None, install="today", **fields):
    common = {"engine": engine, "backend": backend, "python": "3.11", "install": install, "environment": vllm, **fields}
    serve = {"default": default, "env": {"VLLM_USE_V1": str(int(engine == "V1"))}}
    outcomes = {"serve": "pass", **dict.fromkeys(BASIC, "pass"), **(changed or {})}
    found = [
        record(vllm, name, outcome, data=serve if name == "serve" else {"field": "guided_regex"}, **common)
        for name, outcome in outcomes.items()
    ]
    if cases:
        others = {case: {"outcome": outcome} for case, outcome in cases.items() if outcome != "pass"}
        data = {"scope": "full", "passed": [case for case in cases if case not in others], "others": others}
        found.append(record(vllm, "conformance", "leaks" if others else "pass", data=data, **common))
    return found


def kernel(vllm, gpu, variant="binaries", outcome="pass", **fields):
    cpu_arch = "x86_64" if variant == "binaries" else None
    return record(vllm, f"kernels/{variant}", outcome, "inspected", gpu_arch=gpu, cpu_arch=cpu_arch, **fields)


def resolved(vllm, python="3.11", install="today", outcome="pass", **data):
    return record(vllm, "resolve", outcome, "resolved", python=python, install=install, data=data)


OLD_REQUIRES = ["torch==2.6.0", "transformers>=4.48", "outlines==0.1.11", "xgrammar>=0.1.6", "lark==1.2.2", "numpy<2"]
OLD_REQUIRES += ["numba==0.60.0; python_version == '3.9'", "numba==0.61.2; python_version > '3.9'"]
RECORDS = [
    resolved("0.8.2", install="release-day", requires=OLD_REQUIRES, pins={"xgrammar": "0.1.16", "outlines": "0.1.11"}),
    resolved("0.8.3", install="release-day", requires=["outlines==0.1.12", "lark==1.2.2"]),
    resolved("0.20.0", install="release-day", requires=["xgrammar==0.2.0"], pins={"xgrammar": "0.2.0"}),
    resolved("0.8.2", "3.9"),
    resolved("0.20.0", "3.9", outcome="broken", blocker="vllm"),
    kernel("0.8.2", "sm70", data={"driver": "525"}),
    kernel("0.8.2", "sm70", "prefill", "broken"),
    kernel("0.8.2", "sm90", data={"driver": "525"}),
    kernel("0.20.0", "sm70", outcome="absent", detail="the wheel has no code for it, only sm_90"),
    kernel("0.20.0", "sm90", data={"driver": "580"}),
    kernel("0.20.0", "gfx942", vendor="rocm"),
    *server("0.8.2", "xgrammar", default=True, install="mended"),
    *server("0.8.2", "outlines", "V0", install="mended", changed={"cfg/gbnf/chat": "error"}),
    *server("0.20.0", "auto", default=True, changed={"other-fields/guided_regex": "ignored"}),
]
ENVIRONMENTS = {
    "0.8.2": {
        "python": "3.11.7",
        "requirements": ["vllm==0.8.2", "transformers<5"],
        "overrides": ["xgrammar==0.1.17"],
        "packages": {"transformers": "4.57.6", "xgrammar": "0.1.17", "outlines": "0.1.11", "six": "1.0"},
    },
    "0.20.0": {"python": "3.11", "requirements": ["vllm==0.20.0"], "packages": {"xgrammar": "0.2.0"}},
}


def digest_of(records):
    return Digest("2026-01-02", by_release(records, ENVIRONMENTS))


DIGEST = digest_of(RECORDS)


def diagnose(text, digest=DIGEST):
    return diagnosis_of(text, digest)


def ids(text, digest=DIGEST):
    return [finding.id for finding in diagnose(text, digest).findings]


def first(text, digest=DIGEST):
    return diagnose(text, digest).findings[0]


def traceback(error, *places):
    """A traceback through these files of site-packages, each given as ``path`` or ``path:function``."""
    lines = ["Traceback (most recent call last):"]
    for place in places:
        path, _, function = place.partition(":")
        lines += [f'  File "{SITE}/{path}", line 12, in {function or "call"}', "    return work()"]
    return "\n".join([*lines, error]) + "\n"


def exchange(constraint, content, *, finish="stop", before="", **choice):
    request = {"messages": [{"role": "user", "content": "Hi"}], **constraint}
    reply = {"choices": [{"message": {"content": content}, "finish_reason": finish, **choice}]}
    return f"{before}\ncurl URL -d '{json.dumps(request)}'\n{json.dumps(reply, indent=1)}\n"
