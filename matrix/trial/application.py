"""An application's models and tool lists, imported by its own Python."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from ..constraints import Constraint, Kind
from ..errors import UsageError
from ..paths import bundled
from ..util.pythons import interpreter_of, named_interpreter
from .documents import Found, subjects_in
from .subject import Subject

SECONDS = 300
_HINT = "Name the Python that has your application's packages with --app-python."


def _pythons(chosen: str | None) -> list[str]:
    if chosen is None:
        usual = (os.environ.get("VIRTUAL_ENV"), ".venv", sys.executable, "python3")
        return list(dict.fromkeys(filter(None, map(interpreter_of, filter(None, usual)))))
    return [named_interpreter("--app-python", chosen)]


def _ask(python: str, target: str, script: str, arguments: list[str], given: Any = None) -> Any:
    """What a script prints. Its standard input stays open for as long as we wait, and so ends it if we are killed."""
    command = [python, "-B", str(bundled("probes") / script), *arguments]
    with TemporaryFile() as out, TemporaryFile() as err:
        with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=out, stderr=err, start_new_session=True) as run:
            assert run.stdin
            try:
                with suppress(BrokenPipeError):
                    run.stdin.write(f"{json.dumps(given)}\n".encode())
                run.wait(SECONDS)
            except subprocess.TimeoutExpired:
                raise UsageError(f"cannot load {target}: importing it took over the limit of {SECONDS} s") from None
            finally:
                run.kill()
        out.seek(0)
        err.seek(0)
        try:
            return json.loads(out.read().strip().rpartition(b"\n")[2])  # Python's start-up may have printed too
        except ValueError:
            said = err.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise UsageError(f"cannot load {target}: Python ended with status {run.returncode}. {said}") from None


def _items(target: str, name: str, python: str | None) -> list[dict[str, Any]]:
    """One interpreter imports the application, once: the first that lacks the fewest of the modules that it names."""
    surveys = {}
    for program in _pythons(python):
        surveys[program] = _ask(program, target, "app_sources.py", [target, name])
        if not surveys[program]["missing"]:
            break
    program, survey = min(surveys.items(), key=lambda pair: len(pair[1]["missing"]))
    imported = _ask(program, target, "app_models.py", [name], survey) if survey["modules"] else []
    return [*imported, *survey["items"]]


def _shown(path: str) -> str:
    return str(Path(path).relative_to(Path.cwd())) if Path(path).is_relative_to(Path.cwd()) else path


def subjects_of(target: str, name: str, python: str | None) -> Found:
    """What ``name`` is in a module or a file, or with no name each model and list of tools in those or in a folder."""
    for item in _items(target, name, python):
        path = _shown(item["path"])
        file, place = (f"{target}:{name}", "") if name else (path, f":{item['name']}" if item["name"] else "")
        if "error" in item:
            yield UsageError(f"cannot load {file}{place}: {item['error']}", _HINT if item["missing"] else None)
        elif item["is_model"]:
            where = f"{path}:{item['line']}" if item["line"] else path
            yield Subject(
                file, Constraint(Kind.JSON, item["value"]), place, source=f"the model {item['name']} at {where}"
            )
        else:
            yield from subjects_in(file, place, item["value"])
