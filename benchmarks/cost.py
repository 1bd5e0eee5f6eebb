"""`python -m benchmarks.cost`: the whole cost of one new request, beside llguidance's."""

from __future__ import annotations

import argparse
from contextlib import ExitStack, closing
from importlib.metadata import version
from statistics import geometric_mean, median

from . import requests
from .corpus import Case
from .worker import TOKENIZERS, Worker, load_tokenizer

ENGINES = ("guiderail", "llguidance")
MOST_TOKENS = 200


def _milliseconds(worker: Worker, case: Case, tokens: list[int]) -> float:
    result = worker.run(case, [(tokens, True)])
    if result.outcome != "exact":
        raise RuntimeError(f"{worker.name} on {case.id}: {result.outcome}")
    return result.whole / 10**6


def compare(tokenizer_name: str, kinds: list[str], seeds: range) -> None:
    """Print a table: for each kind and scale, each engine's median over the seeds."""
    tokenizer, ratios = load_tokenizer(tokenizer_name), []
    with ExitStack() as stack:
        workers = [
            stack.enter_context(closing(Worker(name, tokenizer_name, 30, 2000, new_request=True))) for name in ENGINES
        ]
        loading = ", ".join(f"{worker.name} {worker.loading_seconds:.2f} s" for worker in workers)
        print(f"\n{len(tokenizer):,} tokens, llguidance {version('llguidance')}. Loading the vocabulary: {loading}\n")
        print("| request | tokens | guiderail, ms | llguidance, ms | ratio |\n| --- | --- | --- | --- | --- |")
        for kind in kinds:
            for scale in requests.SCALES:
                rows = []
                for case in (requests.request(kind, scale, seed) for seed in seeds):
                    tokens = tokenizer.encode(case.texts[0][0], add_special_tokens=False)[:MOST_TOKENS]
                    rows.append([len(tokens), *(_milliseconds(worker, case, tokens) for worker in workers)])
                length, ours, theirs = map(median, zip(*rows, strict=True))
                ratios.append(ours / theirs)
                print(f"| {case.id} | {length:.0f} | {ours:.2f} | {theirs:.2f} | {ratios[-1]:.2f} |", flush=True)
    print(f"\nThe worst ratio is {max(ratios):.2f}, and their geometric mean {geometric_mean(ratios):.2f}.")


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cost", description=__doc__)
    add = parser.add_argument
    add("--tokenizer", action="append", help="a Hugging Face name or a folder; may be repeated")
    add("--kind", action="append", choices=requests.KINDS, help="only this kind of request; may be repeated")
    add("--seed", type=int, default=0, help="the first seed (default: 0)")
    add("--requests", type=int, default=9, help="requests of each kind and scale (default: 9)")
    options = parser.parse_args()
    for name in options.tokenizer or TOKENIZERS:
        compare(name, options.kind or list(requests.KINDS), range(options.seed, options.seed + options.requests))


if __name__ == "__main__":
    main()
