"""``guidecheck check``."""

import json
from typing import Annotated

import typer

from ..errors import EXIT_USAGE, HarnessError
from ..live import Connection, check, connect, render
from ..live import options as live
from ..live.checking import chosen_families
from ..live.fields import FAMILIES
from ..live.results import exit_code


def command(
    url: Annotated[str, typer.Option("--url", metavar="URL", help="The server, with or without /v1.")],
    model: Annotated[str | None, typer.Option(metavar="NAME", help="By default the first that it lists.")] = None,
    field: Annotated[
        list[str] | None, typer.Option(metavar="FAMILY", help=f"Test only these fields: {', '.join(FAMILIES)}.")
    ] = None,
    backend: Annotated[
        str | None, typer.Option(metavar="NAME", help="The backend that the server was started with, if you know it.")
    ] = None,
    assume_version: live.AssumeVersion = None,
    destructive: live.Destructive = False,
    header: live.Header = None,
    ca_bundle: live.CaBundle = None,
    api_key_env: live.ApiKeyEnv = None,
    timeout: live.Timeout = Connection.timeout,
    max_tokens: live.MaxTokens = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Test a running server: which request fields work, which are ignored, and which keywords are enforced."""
    families = chosen_families(field or ())
    connection = Connection(
        url,
        model=model,
        headers=tuple(header or ()),
        ca_bundle=ca_bundle,
        api_key_env=api_key_env,
        version=assume_version,
        backend=backend,
        timeout=timeout,
        max_tokens=max_tokens,
        destructive=destructive,
    )
    results = []
    try:
        with connect(connection) as session:
            if not as_json:
                print(render.heading(session), end="\n\n", flush=True)
            for result in check(session, families):
                results.append(result)
                for line in () if as_json else render.lines_for(result, session):
                    print(line, flush=True)
    except HarnessError as error:
        if as_json:
            print(json.dumps({"stopped": error.cause, "results": []}, indent=2))
        raise HarnessError(render.printable(error.cause), error.hint and render.printable(error.hint)) from None
    if as_json:
        print(json.dumps(render.as_json(results, session), indent=2))
    else:
        print("\n".join(render.summary(results, session)))
    code = exit_code(results, session.stopped)
    if code == EXIT_USAGE:
        raise HarnessError(render.printable(f"no verdict: {session.stopped or 'no answer proved anything'}"))
    raise typer.Exit(code)
