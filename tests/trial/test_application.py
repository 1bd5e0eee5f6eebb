"""Reading an application as it is."""

import os
import signal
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
    assert origins("app") == ([ITEM, "the tool f in app/tools.py", "the tool g in app/mcp.json"], [])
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


def write(**files):
    for name, text in files.items():
        path = Path(*name.split("__")).with_suffix(".py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def models(*names, **options):
    found, unread = origins(*names, **options)
    return [text.split()[2] for text in found], unread


@pytest.mark.parametrize(
    "head",
    [
        "from pydantic import BaseModel as B",
        "import pydantic as p\nB = p.BaseModel",
        "from lib.inner.bases import Base as B",
        "from lib.inner import bases\nB = bases.Base",
        "import lib.inner.bases\nB = lib.inner.bases.Base",
        "from lib.everything import *\nB = Base",
        "try:\n  from absent import B\nexcept ImportError:\n  from lib.everything import Base as B",
    ],
)
def test_a_model_is_found_however_its_base_got_there(head):
    write(lib__inner__bases="from pydantic import BaseModel as M\nclass Base(M): pass")
    write(lib__everything="from .inner.bases import *", own__order=f"{head}\nif True:\n  class Order(B):\n    n: int")
    assert models("own") == (["Order"], [])


def test_a_class_that_only_shares_a_name_with_a_model_does_not_make_its_file_run():
    write(own__a="import pydantic\nclass Base(pydantic.BaseModel):\n  n: int")
    write(own__b="import enum\nclass Base: pass\nclass C(Base): pass\nclass D(enum.Enum): pass\nopen('ran', 'w')")
    assert (models("own"), Path("ran").exists()) == ((["Base"], []), False)


@pytest.mark.parametrize(
    "text",
    ["from absent import Base\nclass Order(Base):\n  n: int", "Order = [{'name': 'f', 'parameters': dict()}]"],
)
def test_what_only_running_a_file_could_show_is_named(text):
    write(own__a=f"open('ran', 'w')\n{text}")
    found, (error,) = models("own", python=sys.executable)
    assert (found, "own/a.py:Order" in error, Path("ran").exists()) == ([], True, False)


MODEL = "import pydantic\nclass {}(pydantic.BaseModel):\n  n: int\n"
COUNTED = "with open('ran', 'a') as file: file.write('x')\n"


def test_files_of_one_name_in_two_folders():
    write(own__a__models=MODEL.format("A"), own__b__models=MODEL.format("B"))
    assert models("own") == (["A", "B"], [])


@pytest.mark.parametrize(("ending", "found"), [("", ["A", "M", "Z"]), ("import absent", [])])
def test_no_file_runs_twice_whichever_python_and_file_import_it(ending, found):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    write(own__middle=COUNTED + MODEL.format("M") + ending)
    write(**{f"own__{name.lower()}": "import own.middle\n" + MODEL.format(name) for name in "AZ"})
    assert (models("own")[0], Path("ran").read_text()) == (found, "x")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_application_ends_with_the_process_that_imports_it(number):
    os.mkfifo("alive")
    write(
        slow="import os, time\nfile = open('alive', 'w')\nos.fork()\nprint(1, file=file, flush=True)\ntime.sleep(20)\n"
    )
    Path("slow.py").write_text(Path("slow.py").read_text() + "print('outlived', file=file, flush=True)")
    code = "from guidecheck.trial import inputs; inputs.read(['slow.py'])"
    with subprocess.Popen([sys.executable, "-c", code]) as reader, open("alive") as alive:
        alive.readline()
        reader.send_signal(number)
        assert "outlived" not in alive.read()
