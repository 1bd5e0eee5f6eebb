import pytest

from guidecheck.install.runners.base import Built
from guidecheck.install.runners.venv import VenvRunner


@pytest.fixture(scope="module")
def agent(pretend, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GUIDECHECK_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
        with VenvRunner().open(Built(str(pretend / "env/bin/python"), foreign=True), pretend / "model") as opened:
            yield opened
