import site
import subprocess
import sys
from pathlib import Path

import pytest

from guidecheck.runners.base import Built
from guidecheck.runners.venv import VenvRunner

FILES = {
    "vllm/__init__.py": "",
    "vllm/worker/worker.py": "",
    "vllm/config.py": "valid_guided_backends = ['outlines', 'lm-format-enforcer']",
    "vllm/engine/arg_utils.py": "# --guided-decoding-backend",
    "vllm/entrypoints/openai/api_server.py": Path(__file__).with_name("broken_server.py").read_text(),
    "vllm/model_executor/guided_decoding/__init__.py": "",
    "vllm/model_executor/guided_decoding/good_decoding.py": "",
    "vllm/model_executor/guided_decoding/segfault_decoding.py": "import os; os.kill(os.getpid(), 11)",
    "vllm-0.0.1.dist-info/METADATA": "Metadata-Version: 2.1\nName: vllm\nVersion: 0.0.1\nRequires-Dist: xgrammar\n",
}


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
def own_cache(request, tmp_path_factory, monkeypatch):
    if not request.node.get_closest_marker("real"):
        monkeypatch.setenv("GUIDECHECK_CACHE", str(tmp_path_factory.getbasetemp() / "harness-cache"))
        monkeypatch.setenv("GUIDECHECK_DEVICE", "none")


@pytest.fixture(scope="module")
def lab(pretend, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GUIDECHECK_CACHE", str(tmp_path_factory.getbasetemp() / "harness-cache"))
        with VenvRunner().open(Built(str(pretend / "env/bin/python"), foreign=True), pretend / "model") as opened:
            yield opened
