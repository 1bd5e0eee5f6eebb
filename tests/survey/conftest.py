import os
import sys
from dataclasses import replace
from datetime import date

import pytest

from guidecheck import axes as axes_file
from guidecheck import cells
from guidecheck.axes import Vendor
from guidecheck.store import Store
from guidecheck.survey import survey

from .mock_index import MockIndex

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


@pytest.fixture
def index(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("UV_", "PIP_", "SSL_CERT_", "REQUESTS_CA_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    server = MockIndex()
    settings = {"UV_DEFAULT_INDEX": f"{server.url}/simple", "UV_HTTP_RETRIES": "0", "UV_SYSTEM_CERTS": "0"}
    folders = {name: str(tmp_path / name) for name in ("GUIDECHECK_CACHE", "UV_CACHE_DIR", "HOME", "XDG_CONFIG_HOME")}
    for name, value in (settings | folders).items():
        monkeypatch.setenv(name, value)
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def axes():
    return replace(
        axes_file.load(),
        releases={"1.0.0": date(2024, 1, 1)},
        vendors={
            "cuda": Vendor(("x86_64", "aarch64"), ("sm70", "sm75", "sm90")),
            "rocm": Vendor(("x86_64",), ("gfx908", "gfx942", "gfx950")),
        },
        pythons=("3.9", PYTHON),
        default_python=PYTHON,
        mends=(),
        also_serve=(),
    )


@pytest.fixture
def run(index, axes, tmp_path):
    def run(part, select="*", axes=axes, out="out", **options):
        return survey(axes, cells.select(axes, [select]), Store(tmp_path / out), only=[part], **options)

    return run


def one(records, **fields):
    (found,) = [record for record in records if all(getattr(record, name) == fields[name] for name in fields)]
    return found
