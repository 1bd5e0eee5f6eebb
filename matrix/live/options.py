"""Command-line options for reaching a live server, shared by ``check`` and ``try``."""

from pathlib import Path
from typing import Annotated

import typer

from .client import KEY_VARIABLES

Header = Annotated[
    list[str] | None, typer.Option("--header", "-H", metavar="'NAME: VALUE'", help="An extra header. Repeatable.")
]
CaBundle = Annotated[Path | None, typer.Option("--ca-bundle", metavar="FILE", help="PEM certificates to trust.")]
ApiKeyEnv = Annotated[
    str | None,
    typer.Option(
        "--api-key-env",
        metavar="NAME",
        help=f"The variable that holds the API key. By default the first set of {', '.join(KEY_VARIABLES)}.",
    ),
]
AssumeVersion = Annotated[
    str | None, typer.Option("--assume-version", metavar="VERSION", help="The server's vLLM release, if it hides it.")
]
Destructive = Annotated[
    bool, typer.Option("--destructive", help="Also send what could kill the server or fix its backend until restart.")
]
Timeout = Annotated[float, typer.Option("--timeout", metavar="SECONDS", help="How long to wait for each answer.")]
MaxTokens = Annotated[
    int | None, typer.Option("--max-tokens", min=1, metavar="N", help="Extra tokens for each answer, for reasoning.")
]
