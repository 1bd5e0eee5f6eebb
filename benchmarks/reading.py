"""`python -m benchmarks.reading`: the CPU time to read a streamed call, for guiderail and for vLLM's own parsers."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable
from pathlib import Path

from .beside_vllm import measured

_CALLS: dict[str, Callable[[str], str]] = {
    "hermes": lambda text: f"<tool_call>\n{json.dumps({'name': 'write', 'arguments': {'text': text}})}\n</tool_call>",
    "qwen3_coder": "<tool_call><function=write><parameter=text>\n{}\n</parameter></function></tool_call>".format,
    "glm47": "<tool_call>write<arg_key>text</arg_key><arg_value>{}</arg_value></tool_call>".format,
    "llama3_json": lambda text: json.dumps({"name": "write", "parameters": {"text": text}}),
}


def main() -> None:
    """Print the milliseconds for each parser and size as JSON. vLLM's parsers skip the largest size."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reading", description=__doc__)
    parser.add_argument("--vllm", default="0.36.0")
    code = "".join(path.read_text(encoding="utf-8") for path in sorted(Path(json.__file__).parent.glob("*.py")))
    texts = {size: (code * (size // len(code) + 1))[: size - 1] + "." for size in (500, 5_000, 50_000, 500_000)}
    given = {name: [[text, write(text)] for text in texts.values()] for name, write in _CALLS.items()}
    for _, figures in measured(parser.parse_args().vllm, "reading_cell.py", given, ["both"]):
        for name, own in figures.items():
            print(json.dumps({"parser": name, **own}))


if __name__ == "__main__":
    main()
