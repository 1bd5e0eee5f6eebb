"""`python -m benchmarks.coverage`: on how many schemas of a corpus guiderail is exact. It needs no tokenizer."""

from __future__ import annotations

import argparse
import json
import sys
from collections import Counter
from pathlib import Path

import guiderail
from guiderail.schema.style import EXTRA_KEYS, KEY_ORDERS, ExtraKeys, KeyOrder

from . import corpus

BYTES = guiderail.Vocabulary([*(bytes([byte]) for byte in range(256)), None], [256])


def accepts(guide: guiderail.Guide, text: str) -> bool:
    """Tell whether a guide whose first tokens are the bytes takes a whole text."""
    matcher = guide.matcher()
    return all(map(matcher.advance, text.encode(errors="surrogatepass"))) and matcher.is_accepting


def outcome(case: corpus.Case, key_order: KeyOrder, extra_keys: ExtraKeys) -> str:
    """Return exact, leaks, too-strict or refused. Each instance is tried with spaces after `,` and `:`, and without."""
    wrong = set()
    try:
        guide = guiderail.json_schema(case.source, BYTES, key_order=key_order, extra_keys=extra_keys)
        for text, valid in case.texts:
            compact = json.dumps(json.loads(text), ensure_ascii=False, separators=(",", ":"))
            if any(accepts(guide, spelling) != valid for spelling in (text, compact)):
                wrong.add("too-strict" if valid else "leaks")
    except guiderail.ConstraintError:
        wrong.add("refused")
    return min(wrong, default="exact")


def main() -> int:
    """Name each schema that is not exact, print the totals, and return 1 if any leaks."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.coverage", description=__doc__)
    parser.add_argument("corpus", type=Path, help="a JSON-lines file or a MaskBench folder")
    parser.add_argument("--key-order", choices=KEY_ORDERS, default="auto")
    parser.add_argument("--extra-keys", choices=EXTRA_KEYS, default="invited")
    options = parser.parse_args()
    try:
        cases = [case for case in corpus.load(options.corpus) if case.kind == "schema"]
    except (OSError, ValueError) as error:
        parser.error(str(error))
    counts: Counter[str] = Counter()
    for case in cases:
        counts[found := outcome(case, options.key_order, options.extra_keys)] += 1
        if found != "exact":
            print(f"{found:10} {case.id}", flush=True)
    print(", ".join(f"{count} {name}" for name, count in counts.most_common()))
    return 1 if counts["leaks"] else 0


if __name__ == "__main__":
    sys.exit(main())
