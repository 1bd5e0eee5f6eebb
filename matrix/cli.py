"""The ``guidecheck`` command. Each module of ``commands/`` defines one ``command`` function."""

import importlib
import pkgutil
import sys
from typing import Annotated

import typer

from . import __version__, commands
from .errors import EXIT_USAGE, GuidecheckError


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"guidecheck {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """The compatibility and diagnostics matrix for vLLM guided decoding."""


def build_app(wanted: str | None = None) -> typer.Typer:
    """The application. When ``wanted`` names a command only that one is imported, which keeps start-up short."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, callback=_root)
    modules = {
        module.name.rstrip("_").replace("_", "-"): module.name for module in pkgutil.iter_modules(commands.__path__)
    }
    del modules["options"]
    for name in [wanted] if wanted is not None and wanted in modules else modules:
        module = importlib.import_module(f"{commands.__name__}.{modules[name]}")
        app.command(name, **getattr(module, "SETTINGS", {}))(module.command)
    return app


def main(argv: list[str] | None = None) -> None:
    """Run one command and exit with its status."""
    arguments = sys.argv[1:] if argv is None else argv
    try:
        build_app(arguments[0] if arguments else None)(arguments, prog_name="guidecheck")
    except GuidecheckError as error:
        print(f"error: {error.cause}", file=sys.stderr)
        if error.hint:
            print(error.hint, file=sys.stderr)
        sys.exit(EXIT_USAGE)
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(EXIT_USAGE)
