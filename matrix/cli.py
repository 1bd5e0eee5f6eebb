"""The ``guidecheck`` command. Each module of ``commands/`` defines one ``command`` function."""

import importlib
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from . import __version__, commands
from .errors import EXIT_USAGE, GuidecheckError
from .util.terminal import inert, say, show


class _Commands(TyperGroup):
    """Typer's own complaints repeat the arguments, which may be anyone's file names."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _inert_complaints():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with _inert_complaints():
            return super().invoke(ctx)


@contextmanager
def _inert_complaints() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if hasattr(error, "format_message") and not type(error).__name__.endswith("HelpError"):
            vars(error)["format_message"] = partial(inert, error.format_message())
        raise


def _show_version(wanted: bool) -> None:
    if wanted:
        show(f"guidecheck {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """The compatibility and diagnostics matrix for vLLM guided decoding."""


def build_app(wanted: str | None = None) -> typer.Typer:
    """The application. When ``wanted`` names a command only that one is imported, which keeps start-up short."""
    app = typer.Typer(
        cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, callback=_root
    )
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
        say(f"error: {error.cause}")
        if error.hint:
            say(error.hint)
        sys.exit(EXIT_USAGE)
    except OSError as error:
        say(f"error: {error}")
        sys.exit(EXIT_USAGE)
