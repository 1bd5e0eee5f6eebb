"""`python -m benchmarks.cost`: the whole cost of one new request, beside llguidance's."""

from __future__ import annotations

import argparse
from contextlib import ExitStack, closing
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean, median

from . import corpus, requests
from .corpus import Case
from .worker import TOKENIZERS, Worker, load_tokenizer

ENGINES = ("guiderail", "llguidance")
MOST_TOKENS = 200


def _milliseconds(worker: Worker, case: Case, tokens: list[int]) -> float:
    result = worker.run(case, [(tokens, True)])
    if result.outcome != "exact":
        raise RuntimeError(f"{worker.name} on {case.id}: {result.outcome}")
    return result.whole / 10**6


def compare(tokenizer_name: str, rows: list[list[Case]]) -> list[tuple[str, str]]:
    """Return one vocabulary's two columns of the table: each engine's median over a row's cases, and their ratio."""
    tokenizer, medians = load_tokenizer(tokenizer_name), []
    with ExitStack() as stack:
        workers = [
            stack.enter_context(closing(Worker(name, tokenizer_name, 30, 2000, new_request=True))) for name in ENGINES
        ]
        for cases in rows:
            figures = []
            for case in cases:
                text = next(text for text, valid in case.texts if valid)
                tokens = tokenizer.encode(text, add_special_tokens=False)[:MOST_TOKENS]
                figures.append([_milliseconds(worker, case, tokens) for worker in workers])
            medians.append([median(times) for times in zip(*figures, strict=True)])
    ratios = [ours / theirs for ours, theirs in medians]
    return [
        (f"{len(tokenizer):,} tokens, ms", "ratio"),
        ("---", "---"),
        *((f"{ours:.2f} / {theirs:.2f}", f"{ours / theirs:.2f}") for ours, theirs in medians),
        ("", f"{geometric_mean(ratios):.2f}"),
        ("", f"{max(ratios):.2f}"),
        (" / ".join(f"{worker.loading_seconds * 1000:,.0f}" for worker in workers), ""),
    ]


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cost", description=__doc__)
    add = parser.add_argument
    add("--tokenizer", action="append", help="a Hugging Face name or a folder; may be repeated")
    add("--kind", action="append", choices=requests.KINDS, help="only this kind of request; may be repeated")
    add("--corpus", type=Path, action="append", help="measure its cases, not the seeded ones; may be repeated")
    add("--seed", type=int, default=0, help="the first seed (default: 0)")
    add("--requests", type=int, default=9, help="requests in each row (default: 9)")
    options = parser.parse_args()
    if options.requests < 1:
        parser.error("--requests must be 1 or more")
    seeds, kinds = range(options.seed, options.seed + options.requests), options.kind or requests.KINDS
    rows = [[requests.request(kind, scale, seed) for seed in seeds] for kind in kinds for scale in requests.SCALES]
    try:
        if options.corpus:
            cases = [case for path in options.corpus for case in corpus.load(path)]
            rows = [[case] * options.requests for case in cases if any(valid for _, valid in case.texts)]
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if not rows:
        parser.error("no case has a valid text")
    labels = ["request", "---", *(cases[0].id for cases in rows), "geometric mean", "worst", "start-up, once"]
    columns = [compare(name, rows) for name in options.tokenizer or TOKENIZERS]
    print(f"guiderail / llguidance {version('llguidance')}\n")
    for label, *pairs in zip(labels, *columns, strict=True):
        print("|", " | ".join([label, *(cell for pair in pairs for cell in pair)]), "|")


if __name__ == "__main__":
    main()
