"""The list of commands."""

import pkgutil
import subprocess
import sys

import typer

from guidecheck import commands
from guidecheck.cli import build_app


def summaries(app):
    return {name: command.help for name, command in typer.main.get_command(app).commands.items()}


def test_every_module_is_a_listed_command():
    modules = {module.name for module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}.")}
    listed = [commands.module_of(name) for names in commands.BY_TASK.values() for name in names]
    assert sorted(listed) == sorted(modules - {f"{commands.__name__}.options"})


def test_the_list_gives_each_command_its_own_summary():
    assert summaries(build_app(["--help"])) == summaries(build_app())


def test_listing_the_commands_imports_none():
    code = "import sys, guidecheck.cli as cli; cli.build_app(['--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert [name for name in loaded if name.startswith("guidecheck.commands")] == ["guidecheck.commands"]


def test_a_command_runs_wherever_it_stands(guidecheck):
    done = guidecheck("--", "diagnose", "missing.log")
    assert (done.code, "cannot read missing.log" in done.err) == (2, True)
