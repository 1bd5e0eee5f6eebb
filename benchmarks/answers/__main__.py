"""`python -m benchmarks.answers`: how many of a real model's answers are right under each mask, and with none."""

from __future__ import annotations

import argparse
import hashlib
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from .decoding import ARMS, UNMASKED, Decoder, Outputs
from .tasks import EASY, HARD, UNDECLARED, Task, score, tasks

_BATCH = 16


def table(chosen: Sequence[Task], outputs: dict[str, Outputs]) -> Iterator[str]:
    """Yield the lines of a Markdown table with a row for each arm. Broken and mended are against no mask."""
    yield "| arm | valid | right | broken | mended | invented |"
    yield "| --- " * 6 + "|"
    free = [score(task, outputs[task.id][UNMASKED]).right for task in chosen]
    for arm in (UNMASKED, *ARMS):
        valid, right, invented = zip(*(score(task, outputs[task.id][arm]) for task in chosen), strict=True)
        pairs = list(zip(free, right, strict=True))
        cells = (sum(valid), sum(right), pairs.count((True, False)), pairs.count((False, True)), sum(invented))
        yield f"| {arm} | {' | '.join(map(str, cells))} |"


def _key(model: str, task: Task) -> str:
    return hashlib.sha256(json.dumps([model, list(ARMS), task.prompt, task.schema]).encode()).hexdigest()[:16]


def _answer(model: str, every: list[Task], path: Path) -> dict[str, Outputs]:
    """Return the outputs of all tasks. Those that the file lacks are decoded, and added to it batch by batch."""
    with path.open("a+", encoding="utf-8") as file:
        file.seek(0)
        known = {row["key"]: row["outputs"] for row in map(json.loads, file)}
        todo = sorted((task for task in every if _key(model, task) not in known), key=lambda task: len(task.prompt))
        decoder = Decoder(model) if todo else None
        while decoder and todo:
            print(f"{len(todo)} tasks to go", file=sys.stderr, flush=True)
            batch, todo = todo[:_BATCH], todo[_BATCH:]
            for task, outputs in zip(batch, decoder.answer(batch), strict=True):
                known[key := _key(model, task)] = outputs
                print(json.dumps({"key": key, "id": task.id, "outputs": outputs}), file=file, flush=True)
    return {task.id: known[_key(model, task)] for task in every}


def main() -> None:
    """Decode what is missing, and print the tables."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.answers", description=__doc__)
    parser.add_argument("out", type=Path, help="a JSON-lines file for the outputs. A run goes on from what it holds")
    parser.add_argument("--model", default="ibm-granite/granite-4.0-350m")
    options, every = parser.parse_args(), list(tasks())
    try:
        outputs = _answer(options.model, every, options.out)
    except (OSError, ImportError, json.JSONDecodeError) as error:
        parser.error(str(error))
    for forms in (HARD, EASY, *((form,) for form in (*HARD, *EASY, UNDECLARED))):
        chosen = [task for task in every if task.form in forms]
        print(f"\n{len(chosen)} tasks, with the fields {', or '.join(forms)}\n", *table(chosen, outputs), sep="\n")


if __name__ == "__main__":
    main()
