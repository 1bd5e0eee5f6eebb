"""``guidecheck check``."""

from typing import Annotated

import typer

from ..errors import EXIT_USAGE, HarnessError
from ..live import Connection, check, connect, render
from ..live.checking import FIELDS, chosen_families
from ..live.results import exit_code, why_unjudged
from ..util.gating import gated
from ..util.terminal import show, show_json
from . import options


def command(
    url: Annotated[str, typer.Option("--url", metavar="URL", help="The server, with or without /v1.")],
    model: Annotated[str | None, typer.Option(metavar="NAME", help="By default the first that it lists.")] = None,
    field: Annotated[
        list[str] | None, typer.Option(metavar="FAMILY", help=f"Test only these fields: {', '.join(FIELDS)}.")
    ] = None,
    backend: Annotated[
        str | None, typer.Option(metavar="NAME", help="The backend that the server was started with, if you know it.")
    ] = None,
    assume_version: options.AssumeVersion = None,
    destructive: options.Destructive = False,
    header: options.Header = None,
    ca_bundle: options.CaBundle = None,
    api_key_env: options.ApiKeyEnv = None,
    timeout: options.Timeout = Connection.timeout,
    max_tokens: options.MaxTokens = None,
    fail_on: options.FailOn = None,
    as_json: options.AsJson = False,
) -> None:
    """Test a running server: which request fields work, which are ignored, and which keywords are enforced."""
    families, gate = chosen_families(field or ()), gated(fail_on or ["failure"])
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
                show(render.heading(session), "")
            for result in check(session, families):
                results.append(result)
                if not as_json:
                    show(*render.lines_for(result, session))
    except HarnessError as error:
        if as_json:
            show_json({"stopped": error.cause, "results": []})
        raise
    if as_json:
        show_json(render.as_json(results, session))
    else:
        show(*render.summary(results, session))
    unjudged = f"no verdict: {session.stopped}" if session.stopped else why_unjudged(results, field or ())
    code = exit_code(results, unjudged, gate)
    if unjudged and code == EXIT_USAGE:
        raise HarnessError(unjudged)
    raise typer.Exit(code)
