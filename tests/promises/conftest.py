import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from guidecheck.cli import main

from ..live.conftest import serve  # noqa: F401


@pytest.fixture
def format1():
    """Records, logs and environments cut unchanged from the results that release 0.1.0 published."""
    return Path(__file__).with_name("format1")


@pytest.fixture
def guidecheck(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder. ``files`` are written there first, as JSON unless they are text."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, files=None):
        for name, content in (files or {}).items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        code = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code or 0
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err, json=json.loads(out) if out.startswith("{") else None)

    return run
