"""The second process changes no byte, and hides no fault."""

import os
import signal
import subprocess
import sys
import threading

import pytest

from guidecheck import store
from guidecheck.errors import UsageError
from guidecheck.report import site
from guidecheck.report.second_process import in_second_process

from .samples import field

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture(autouse=True)
def no_other_threads(monkeypatch):
    monkeypatch.setattr(threading, "active_count", lambda: 1)


@pytest.mark.parametrize("worthwhile", [False, True])
def test_only_large_work_gets_a_process(worthwhile):
    with in_second_process(lambda: {"pid": str(os.getpid())}, worthwhile=worthwhile) as result:
        assert (result()["pid"] != str(os.getpid())) == worthwhile


def test_a_refusal_in_the_child_reaches_the_user():
    def refuse():
        raise UsageError("the cause", "the hint")

    with in_second_process(refuse, worthwhile=True) as result, pytest.raises(UsageError) as error:
        result()
    assert (error.value.cause, error.value.hint) == ("the cause", "the hint")


def test_two_processes_write_what_one_does(tmp_path, monkeypatch):
    field(tmp_path)
    results = store.load([tmp_path])
    alone = site.build(results)
    monkeypatch.setattr(site, "TWO_CORES_FROM", 0)
    assert site.build(results) == alone


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_the_child_ends_with_its_parent(stop):
    script = (
        "import time; from guidecheck.report.second_process import in_second_process\n"
        "with in_second_process(lambda: (print('up', flush=True), time.sleep(600)), worthwhile=True) as end: end()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"up\n"
        parent.send_signal(stop)
        assert parent.communicate(timeout=120)[0] == b""  # the pipe closes only once the child has gone too
