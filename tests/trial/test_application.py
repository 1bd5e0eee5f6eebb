"""Reading an application as it is."""

import subprocess
import sys
from pathlib import Path

import pytest

from guidecheck.trial import inputs

EXAMPLE = Path(__file__).parents[2] / "examples/shop"
FILES = {
    "app/base.py": "import pydantic\nclass Base(pydantic.BaseModel): pass",
    "app/deep/models.py": "from ..base import Base\nprint('hi')\nclass Item(Base):\n  n: int\nclass _Own(Item): pass",
    "app/tools.py": "TOOLS = [{'type': 'function', 'function': {'name': 'f', 'parameters': {'type': 'object'}}}]",
    "app/script.py": "open('ran', 'w')",
    "app/package.json": '{"name": "app"}',
    "app/env/pyvenv.cfg": "",
    "app/env/other.json": '{"type": "null"}',
    "app/mcp.json": '{"result": {"tools": [{"name": "g", "inputSchema": {"type": "object"}}]}}',
}


@pytest.fixture(autouse=True)
def app(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def origins(*names, **options):
    given = inputs.read(names, **options)
    subjects, unread = given.subjects, given.unread
    return [subject.origin for subject in subjects], [error.cause for error in unread]


ITEM = "the model Item at app/deep/models.py:3"


@pytest.mark.parametrize("name", ["app.deep.models:Item", "app/deep/models.py:Item", "app.deep.models", "app.deep"])
def test_relative_imports_work_however_a_model_is_named(name):
    assert origins(name) == ([ITEM], [])


def test_a_folder_mixes_models_and_documents_and_runs_no_script():
    assert origins("app") == ([ITEM, "the tool g in app/mcp.json"], [])
    assert not Path("ran").exists() and not list(Path().rglob("__pycache__"))


def test_a_modules_list_of_tools():
    assert origins("app/tools.py") == (["the tool f in app/tools.py"], [])


def test_the_applications_own_python_imports_it():
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "own"], check=True)
    model = "class Only:\n  model_json_schema = staticmethod(lambda: {'type': 'null'})"
    (next(Path("own").glob("lib/*/site-packages")) / "elsewhere.py").write_text(model)
    assert "No module named 'elsewhere'" in origins("elsewhere:Only")[1][0]
    assert origins("elsewhere:Only", python="own")[1] == []
    Path("own").rename(".venv")
    assert [origins(name)[1] for name in ("elsewhere:Only", "app.deep.models:Item")] == [[], []]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("import os\nos._exit(3)", "status 3"),
        ("raise SystemExit('no key')", "no key"),
        ("(", "SyntaxError"),
        ("", "no model"),
    ],
)
def test_a_module_that_gives_nothing_says_why(text, cause):
    Path("bad.py").write_text(text)
    found, (error,) = origins("bad.py", "app.deep")
    assert (found, cause in error, "bad.py" in error) == ([ITEM], True, True)


def test_the_example_application(monkeypatch):
    monkeypatch.chdir(EXAMPLE)
    found, unread = origins("shop")
    assert ([text.split()[1] for text in found], unread) == (
        ["model", "model", "OpenAPI", "request", "request", "tool"],
        [],
    )
