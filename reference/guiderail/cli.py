"""The `guiderail` command."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from .constraint import Constraint
from .limits import ConstraintError
from .schema.style import EXTRA_KEYS, KEY_ORDERS
from .serving import guides, launch, release

USAGE = f"""\
usage: guiderail serve MODEL [OPTIONS] [vLLM server flags]
       guiderail warm
       guiderail show KIND FILE

serve   Run vLLM's OpenAI server with guiderail enforcing guided_*, structured_outputs, response_format and
        tool calls, and with POST /generate. It listens on 127.0.0.1 unless --host says otherwise.
        A request that guiderail cannot enforce gets HTTP 400.
          --no-enforce-all  Hand such a request to vLLM's own backend, with a warning.
          --enforce-all     Refuse even tool calls before vLLM 0.17, which otherwise stay with vLLM.
          --no-read-calls   Leave the reading of tool calls to vLLM's --tool-call-parser. From vLLM 0.36,
                            guiderail otherwise reads them itself, in the syntax of the chat template.
          --key-order {"|".join(KEY_ORDERS)}
                            Keep only the required keys in order (the default), all of them, or none.
          --extra-keys {"|".join(EXTRA_KEYS)}
                            Allow an undeclared key only where the schema invites one (the default), or
                            wherever it is valid.
warm    Compile the kernels into numba's cache now, so that later processes start quickly.
show    Print the program that a constraint compiles to. FILE may be - for standard input.
        KIND is one of: json, structural-tag, regex, lark, gbnf, choice. The first two take prefixes, in this
        order: compact-, schema-order- or any-order-, and open- for any extra keys."""


def _show(kind: str, name: str) -> int:
    try:
        source = sys.stdin.read() if name == "-" else Path(name).read_text(encoding="utf-8")
        source = source.removesuffix("\n") if kind == "regex" else source
        print(Constraint(kind, source).program(), flush=True)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough. Python flushes again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (OSError, UnicodeError, ConstraintError) as error:
        print(f"guiderail: {error}", file=sys.stderr)
        return 2
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return the exit status: 2 for bad usage, or where guiderail cannot run."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if "-h" in words or "--help" in words:
        print(USAGE)
    elif words == ["warm"]:
        guides.warm_up()
    elif len(words) == 3 and words[0] == "show":
        return _show(*words[1:])
    elif words[:1] == ["serve"]:
        try:
            launch.serve(words[1:])
        except release.Unsupported as error:
            print(error, file=sys.stderr)
            return 2
    else:
        print(USAGE, file=sys.stderr)
        return 2
    return 0
