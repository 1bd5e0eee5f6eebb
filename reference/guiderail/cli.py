"""The `guiderail` command."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from .serving import guides, launch, release

USAGE = """\
usage: guiderail serve MODEL [vLLM server flags]
       guiderail warm

serve   Run vLLM's OpenAI server with guiderail enforcing guided_*, structured_outputs and response_format,
        and with POST /generate. It listens on 127.0.0.1 unless --host says otherwise.
warm    Compile the kernels into numba's cache now, so that later processes start quickly."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return the exit status: 2 for bad usage, or where guiderail cannot run."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if "-h" in words or "--help" in words:
        print(USAGE)
    elif words == ["warm"]:
        guides.warm_up()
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
