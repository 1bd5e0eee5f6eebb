"""Invented records, for tests only."""

from guidecheck.records import Record

DATE = "2026-01-02T03:04:05Z"


def record(**fields):
    usual = {
        "vllm": "0.35.0", "vendor": "cuda", "cpu_arch": "x86_64", "python": "3.11", "install": "today",
        "runner": "venv", "engine": "V1", "backend": "auto", "probe": "regex", "variant": "completions",
        "outcome": "pass", "evidence": "served", "date": DATE,
    }  # fmt: skip
    return Record(**{**usual, **fields})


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
