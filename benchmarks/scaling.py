"""How guiderail alone behaves at scale. Each measurement runs in a new process: `python -m benchmarks.scaling`."""

from __future__ import annotations

import importlib
import json
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

_LONG_OUTPUTS: dict[str, tuple[str, Any, Callable[[int], str]]] = {
    "array of objects": (
        "json_schema",
        {"items": {"properties": {"id": {"type": "integer"}, "name": {"type": "string", "maxLength": 40}}}},
        lambda n: json.dumps([{"id": i, "name": f"item number {i}"} for i in range(n)]),
    ),
    "bounded string": ("json_schema", {"maxLength": 100_000}, lambda n: json.dumps("one more word, " * n)),
    "object with free keys": ("json_schema", {}, lambda n: json.dumps({f"key {i}": "value" for i in range(n)})),
    "right-recursive grammar": ("grammar", 'start: /[a-z]+/ | /[a-z]+/ ", " start', lambda n: "word, " * n + "end"),
}


def _output_length(guiderail: Any, vocabulary: Any, outputs: dict[str, list[int]]) -> dict[str, Any]:
    """Microseconds per mask over the first 1,000 and the first 10,000 tokens, each from a new guide."""
    found: dict[str, Any] = {}
    mask = vocabulary.new_mask()
    for name, (kind, constraint, _) in _LONG_OUTPUTS.items():
        for length in (1_000, 10_000):
            matcher = getattr(guiderail, kind)(constraint, vocabulary).matcher()
            began = time.thread_time()
            for token in outputs[name][:length]:
                matcher.fill_mask(mask)
                if not matcher.advance(token):
                    raise RuntimeError(f"{name}: a valid token was refused")
            found.setdefault(name, {})[str(length)] = round((time.thread_time() - began) / length * 1e6, 2)
    return found


def _large_bounds(guiderail: Any, vocabulary: Any, outputs: object) -> float:
    """Milliseconds to the first mask of maxLength 10,000 inside maxItems 1,000."""
    schema = {"type": "array", "maxItems": 1_000, "items": {"type": "string", "maxLength": 10_000}}
    began = time.thread_time()
    guiderail.json_schema(schema, vocabulary).matcher().fill_mask(vocabulary.new_mask())
    return round((time.thread_time() - began) * 1e3, 2)


def _many_schemas(guiderail: Any, vocabulary: Any, outputs: dict[str, list[int]]) -> int:
    """Peak megabytes of a whole process that serves 10,000 different schemas with 1,000 different patterns."""
    guides = importlib.import_module("guiderail.serving.guides")
    mask = vocabulary.new_mask()
    for number in range(10_000):
        name = {"type": "string", "maxLength": 40 + number, "pattern": f"^[ -z{chr(0x4E00 + number // 10)}]*$"}
        properties = {"id": {"type": "integer", "maximum": 100 + number}, "name": name, f"field {number}": {}}
        constraint = guiderail.Constraint.json_schema({"type": "array", "items": {"properties": properties}})
        matcher = guides.guide_for(constraint, vocabulary).matcher()
        for token in outputs["array of objects"][:40]:
            matcher.fill_mask(mask)
            if not matcher.advance(token):
                raise RuntimeError("a valid token was refused")
    return round(int(importlib.import_module("benchmarks.worker").memory_status("VmHWM")) / 10**6)


_MEASUREMENTS: dict[str, Callable[[Any, Any, Any], Any]] = {
    "mask_us_by_output_length": _output_length,
    "large_bounds_first_mask_ms": _large_bounds,
    "peak_mb_after_10000_schemas": _many_schemas,
}
_START_UP = "import_to_first_mask_s"


def measure(tokenizer: Any) -> dict[str, Any]:
    """Take every measurement."""
    outputs = {
        name: tokenizer.encode(text(5_000), add_special_tokens=False) for name, (*_, text) in _LONG_OUTPUTS.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        inputs = Path(folder, "inputs.pickle")
        inputs.write_bytes(pickle.dumps((tokenizer.backend_tokenizer.to_str(), tokenizer.eos_token_id, outputs)))
        return {
            name: json.loads(subprocess.check_output([sys.executable, "-m", "benchmarks.scaling", name, inputs]))
            for name in (*_MEASUREMENTS, _START_UP)
        }


def _main(name: str, inputs: str) -> Any:
    description, stop, outputs = pickle.loads(Path(inputs).read_bytes())
    tokenizer = importlib.import_module("tokenizers").Tokenizer.from_str(description)
    began = time.process_time()
    guiderail = importlib.import_module("guiderail")
    vocabulary = guiderail.Vocabulary.from_tokenizer(tokenizer, [stop])
    guiderail.json_schema({"type": "object"}, vocabulary).matcher().fill_mask(vocabulary.new_mask())
    if name == _START_UP:
        return round(time.process_time() - began, 2)
    return _MEASUREMENTS[name](guiderail, vocabulary, outputs)


if __name__ == "__main__":
    print(json.dumps(_main(*sys.argv[1:])))
