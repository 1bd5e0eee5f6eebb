"""`python -m benchmarks`: measure the engines side by side and write the figures."""

from __future__ import annotations

import argparse
import datetime
import json
import platform
import re
from contextlib import ExitStack, closing
from importlib.metadata import version
from pathlib import Path
from typing import Any

from . import corpus, scaling, summary
from .engines import ENGINES
from .worker import TOKENIZERS, Worker, load_tokenizer


def _engine(text: str) -> tuple[str, int]:
    name, _, stride = text.partition("/")
    if name not in ENGINES or not re.fullmatch("([1-9][0-9]*)?", stride):
        raise argparse.ArgumentTypeError(f"expected NAME or NAME/N, with one of: {', '.join(ENGINES)}")
    return name, int(stride or 1)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--corpus", type=Path, action="append", help="JSON lines, a MaskBench folder or `grammars`; may be repeated")
    add("--tokenizer", action="append", help="a Hugging Face name or a folder; may be repeated")
    add("--engine", type=_engine, action="append", help="NAME, or NAME/N for every Nth case; may be repeated")
    add("--seconds", type=float, default=30, help="time that an engine may take for one case (default: 30)")
    add("--megabytes", type=int, default=2000, help="memory that an engine may add (default: 2000)")
    add("--no-scaling", action="store_true", help="skip the measurements of guiderail alone")
    add("--add", action="store_true", help="keep those figures of --out that this run does not measure again")
    add("--out", type=Path, default=Path("reports/bench.json"))
    return parser


def _caps(options: argparse.Namespace) -> dict[str, float]:
    return {"seconds": options.seconds, "megabytes": options.megabytes}


def _runs(options: argparse.Namespace, corpora: dict[str, list[corpus.Case]], name: str) -> list[dict[str, Any]]:
    tokenizer = load_tokenizer(name)
    runs = []
    with ExitStack() as stack:
        workers = {
            engine: stack.enter_context(closing(Worker(engine, name, options.seconds, options.megabytes)))
            for engine in options.engine
        }
        for label, cases in corpora.items():
            results: dict[str, summary.Results] = {engine: {} for engine in workers}
            for index, case in enumerate(cases):
                replays = [(tokenizer.encode(text, add_special_tokens=False), valid) for text, valid in case.texts]
                # Taking turns on each case spreads the machine's changing load evenly.
                for engine, worker in workers.items():
                    if index % options.engine[engine] == 0 or len(cases) < 100:
                        results[engine][index] = worker.run(case, replays)
            setting = {"corpus": label, "tokenizer": name, "vocabulary": len(tokenizer), "caps": _caps(options)}
            runs.append({**setting, **summary.summarise(results)})
            if grammars := {index: case.id for index, case in enumerate(cases) if case.kind == "grammar"}:
                runs[-1]["by_case"] = summary.by_case(grammars, results)
            print(summary.table(runs[-1]), flush=True)
    return runs


def _processor() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else platform.machine()


def main() -> None:
    """Run the benchmark."""
    parser = _parser()
    options = parser.parse_args()
    options.engine = dict(options.engine or [(name, 1) for name in ENGINES])
    tokenizers = options.tokenizer or TOKENIZERS
    report: dict[str, Any] = {
        "format": 1,
        "date": datetime.date.today().isoformat(),
        "machine": _processor(),
        "python": platform.python_version(),
        "versions": {name: version(name) for name in ("numba", *options.engine) if name != summary.REFERENCE},
        "caps": _caps(options),
        "runs": [],
        "scaling": {},
    }
    try:
        corpora = corpus.labelled(options.corpus or [corpus.DEFAULT, corpus.GRAMMARS])
        if options.add:
            report = summary.continued(json.loads(options.out.read_text()), report)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    runs = [*report["runs"], *(run for name in tokenizers for run in _runs(options, corpora, name))]
    report["runs"] = list({(run["corpus"], run["tokenizer"]): run for run in runs}.values())
    if not options.no_scaling:
        report["scaling"] |= {name: scaling.measure(load_tokenizer(name)) for name in tokenizers}
    print(json.dumps(report["scaling"], indent=2))
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    main()
