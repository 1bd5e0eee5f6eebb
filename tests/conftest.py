"""What all the tests share: a pretend vLLM, mock servers, a cache of their own, and the option for outside data."""

import json
import site
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from guidecheck.cli import main

from .live.fakes import Server

FILES = {
    "vllm/__init__.py": "",
    "vllm/worker/worker.py": "",
    "vllm/config.py": "valid_guided_backends = ['outlines', 'lm-format-enforcer']",
    "vllm/engine/arg_utils.py": "# --guided-decoding-backend",
    "vllm/entrypoints/openai/api_server.py": (Path(__file__).parent / "harness/broken_server.py").read_text(),
    "vllm/model_executor/guided_decoding/__init__.py": "",
    "vllm/model_executor/guided_decoding/good_decoding.py": "",
    "vllm/model_executor/guided_decoding/segfault_decoding.py": "import os; os.kill(os.getpid(), 11)",
    "vllm-0.0.1.dist-info/METADATA": "Metadata-Version: 2.1\nName: vllm\nVersion: 0.0.1\nRequires-Dist: xgrammar\n",
}


def pytest_addoption(parser):
    parser.addoption("--outside-data", metavar="DIR", type=Path, help="Also run the tests on the data in this folder.")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--outside-data") is None:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("outside")])
        items[:] = [item for item in items if not item.get_closest_marker("outside")]


@pytest.fixture(scope="session")
def outside_data(request):
    return request.config.getoption("--outside-data")


@pytest.fixture(scope="session")
def pretend(tmp_path_factory):
    """An environment with a pretend vLLM, NumPy and packaging, and a model folder."""
    folder = tmp_path_factory.mktemp("pretend")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "env"], check=True)
    packages = next((folder / "env").glob("lib/python*/site-packages"))
    for name, text in FILES.items():
        (packages / name).parent.mkdir(parents=True, exist_ok=True)
        (packages / name).write_text(text)
    for place in site.getsitepackages():
        for pattern in ("numpy", "numpy.libs", "packaging"):
            for path in Path(place).glob(pattern):
                (packages / path.name).symlink_to(path)
    (folder / "model").mkdir()
    (folder / "model/config.json").write_text("{}")
    return folder


@pytest.fixture(autouse=True)
def own_surroundings(request, tmp_path_factory, monkeypatch):
    for name in ("GUIDECHECK_API_KEY", "VLLM_API_KEY", "OPENAI_API_KEY", "VLLM_USE_RUST_FRONTEND"):
        monkeypatch.delenv(name, raising=False)
    if not request.node.get_closest_marker("real"):
        monkeypatch.setenv("GUIDECHECK_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
        monkeypatch.setenv("GUIDECHECK_DEVICE", "none")


@pytest.fixture
def serve():
    servers = []

    def start(*arguments, **settings):
        servers.append(Server(*arguments, **settings))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def format1():
    """Records, logs and environments cut unchanged from the results that release 0.1.0 published."""
    return Path(__file__).parent / "promises/format1"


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
