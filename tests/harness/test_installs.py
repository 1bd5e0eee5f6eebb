"""Plain and mended installs, from a local index of tiny wheels."""

import json
import socket
import subprocess
import sys
import threading
import zipfile
from dataclasses import replace
from types import SimpleNamespace

import pytest

from guidecheck import axes, records
from guidecheck.axes import Mend
from guidecheck.cells import Cell, native_arch
from guidecheck.errors import HarnessError
from guidecheck.install import cleaning
from guidecheck.install.opening import Options
from guidecheck.install.runners import base, settings
from guidecheck.install.runners.venv import VenvRunner
from guidecheck.install.target import Target
from guidecheck.paths import cache_dir
from guidecheck.run import Plan, loop, run
from guidecheck.store import Store
from tests.made_records import built

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
SERVER = {"vllm/__init__.py": "", "vllm/entrypoints/openai/api_server.py": "from helper import needed"}


def wheel(folder, name, version, files, requires=()):
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files = {
        **files,
        f"{info}/METADATA": metadata + "".join(f"Requires-Dist: {item}\n" for item in requires),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
    path = folder / name / f"{name}-{version}-py3-none-any.whl"
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in files.items():
            archive.writestr(member, text)
    links = "".join(f'<a href="{item.name}">{item.name}</a>' for item in path.parent.glob("*.whl"))
    (path.parent / "index.html").write_text(links)
    return path


@pytest.fixture
def matrix(tmp_path, monkeypatch, pretend):
    index = tmp_path / "index"
    wheel(index, "helper", "1", {"helper.py": "needed = 1"})
    wheel(index, "helper", "2", {"helper.py": ""})
    own = wheel(index, "vllm", "0.6.0", SERVER, ["helper"])
    wheel(index, "vllm", "0.8.2", SERVER, ["helper==1", "gone==1"])
    wheel(index, "vllm", "0.35.0", SERVER, ["helper==1"])
    monkeypatch.setenv("GUIDECHECK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.as_uri())
    mends = (Mend("old-helper", "==0.6.0", "why", add=("helper<2",)), Mend("no-gone", "==0.8.2", "why", drop=("gone",)))
    options = Options(replace(axes.load(), mends=mends, default_python=PYTHON), model=str(pretend / "model"))

    def go(*targets, out="out", show=lambda found: None, **plan):
        targets = [
            Target(Cell(item, "cuda", "", native_arch(), PYTHON)) if isinstance(item, str) else item for item in targets
        ]
        run(
            dict.fromkeys(targets, ("sm90",)),
            VenvRunner(),
            options,
            Plan(probes=["import"], **plan),
            Store(tmp_path / out),
            show=show,
        )
        found = records.read(tmp_path / out)
        return {(item.vllm, item.install, item.probe): item for item in found if item.variant in (None, "vllm")}

    return SimpleNamespace(go=go, wheel=own, folder=tmp_path)


def outcomes(found):
    return {key: item.outcome for key, item in found.items()}


def test_a_broken_plain_install_is_recorded_and_then_mended(matrix):
    found = matrix.go("0.6.0", "0.8.2", "0.35.0")
    assert found["0.6.0", "today", "import"].outcome == "broken"
    assert "cannot import name 'needed'" in found["0.6.0", "today", "import"].detail
    log = (matrix.folder / "out" / found["0.6.0", "today", "import"].log).read_text()
    assert 'File "site-packages/vllm/' in log
    assert str(matrix.folder) not in log
    assert found["0.8.2", "today", "resolve"].outcome == "inconclusive"
    assert found["0.8.2", "today", "resolve"].data["blocker"] == "gone"
    for release, install in (("0.6.0", "mended"), ("0.8.2", "mended"), ("0.35.0", "today")):
        assert found[release, install, "import"].outcome == "pass"
        assert (found[release, install, "serve"].outcome, found[release, install, "serve"].gpu_arch) == (
            "not-run",
            "sm90",
        )
    assert ("0.35.0", "mended", "resolve") not in found
    name = found["0.6.0", "mended", "import"].environment
    environment = json.loads((matrix.folder / f"out/environments/{name}.json").read_text())
    assert environment["packages"]["helper"] == "1"
    assert [mend["id"] for mend in environment["mends"]] == ["old-helper"]


def test_when_only_imports_are_wanted_a_mend_for_a_failed_start_is_started_too(matrix):
    server = "if __name__ == '__main__':\n    from helper import needed\n    raise KeyError('further')"
    files = {**SERVER, "vllm/worker/worker.py": "", "vllm/entrypoints/openai/api_server.py": server}
    wheel(matrix.folder / "index", "vllm", "0.6.0", files, ["helper"])
    matrix.go("0.6.0")
    starts = {item.install: item.detail for item in records.read(matrix.folder / "out") if item.evidence == "served"}
    assert "cannot import name 'needed'" in starts["today"]
    assert "further" in starts["mended"]


def test_a_damaged_package_is_not_lent_to_the_next_install(matrix):
    matrix.go("0.35.0")
    next((cache_dir() / "envs").glob("0.35.0-*/lib/*/site-packages/helper.py")).unlink()
    assert matrix.go("0.8.2")["0.8.2", "mended", "import"].outcome == "pass"


def test_a_pruned_cell_is_not_installed_again_while_its_records_are_current(matrix, monkeypatch):
    first = matrix.go("0.35.0", prune=True)
    assert not list((cache_dir() / "envs").glob("*/bin"))
    monkeypatch.setattr(VenvRunner, "install", lambda *_: pytest.fail("installed again"))
    assert matrix.go("0.35.0") == first


def test_own_wheel_and_bump_stand_beside_the_official_release(matrix):
    cell = Cell("0.35.0", "cuda", "", native_arch(), PYTHON)
    matrix.go("0.35.0", Target(cell, extra=("helper==2",)), Target(None, wheel=matrix.wheel, extra=("helper==1",)))
    found = {item.build: item.outcome for item in records.read(matrix.folder / "out") if item.variant == "vllm"}
    assert found == {None: "pass", "with helper==2": "broken", f"wheel {matrix.wheel.name}, with helper==1": "pass"}


def test_a_bump_is_laid_over_the_users_interpreter_without_changing_it(matrix):
    matrix.go("0.35.0")
    python = next((cache_dir() / "envs").glob("*/bin/python"))
    assert (
        matrix.go(Target(None, python=python, extra=("helper==2",)), out="b")["0.35.0", None, "import"].outcome
        == "broken"
    )
    assert matrix.go(Target(None, python=python), out="c")["0.35.0", None, "import"].outcome == "pass"


def test_two_shards_merge_to_the_same_table_as_one_run(matrix):
    whole = matrix.go("0.8.2", "0.35.0")
    matrix.go("0.8.2", out="one")
    matrix.go("0.35.0", out="two")
    for name, order in (("ab", ("one", "two")), ("ba", ("two", "one"))):
        Store(matrix.folder / name).absorb([matrix.folder / part for part in order])
    assert (matrix.folder / "ab/results.jsonl").read_bytes() == (matrix.folder / "ba/results.jsonl").read_bytes()
    merged = records.read(matrix.folder / "ab")
    assert [(item.key, item.outcome) for item in merged] == [
        (item.key, item.outcome) for item in records.read(matrix.folder / "out")
    ]
    assert (matrix.folder / "ab" / whole["0.8.2", "today", "resolve"].log).is_file()


def test_an_index_that_is_down_is_never_blamed_on_vllm(matrix, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://user:hunter22@127.0.0.1:{closed.getsockname()[1]}/")
        monkeypatch.setenv("UV_HTTP_RETRIES", "0")
        assert outcomes(matrix.go("0.6.0")) == {("0.6.0", "today", "resolve"): "harness-error"}
    assert not any("hunter22" in path.read_text() for path in (matrix.folder / "out").rglob("*.*"))


def test_a_full_disk_is_found_first_and_the_next_run_retries(matrix, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(base.shutil, "disk_usage", lambda _: SimpleNamespace(free=1 << 20))
        record = matrix.go("0.35.0")["0.35.0", "today", "install"]
    assert record.outcome == "harness-error"
    assert "GiB free" in record.detail
    assert matrix.go("0.35.0")["0.35.0", "today", "install"].outcome == "pass"


@pytest.mark.parametrize(
    ("log", "status", "kind"),
    [
        ("error: Failed to install: No space left on device (os error 28)", 2, HarnessError),
        ("error sending request for url", 2, HarnessError),
        ("", 137, HarnessError),
        ("", -9, HarnessError),
        ("The wheel is invalid: Missing .dist-info directory", 2, base.InstallError),
    ],
)
def test_whose_fault_a_failed_install_is(log, status, kind):
    assert type(base.install_failure(log, status)) is kind


def test_clean_removes_only_what_we_made(matrix, monkeypatch):
    matrix.go("0.35.0")
    theirs = matrix.folder / "cache/notes.txt"
    theirs.write_text("mine")
    monkeypatch.setattr(cleaning, "_docker", lambda dry_run: iter(()))
    assert list(cleaning.clean(dry_run=True))
    assert (cache_dir() / "envs").exists()
    list(cleaning.clean())
    assert not (cache_dir() / "envs").exists()
    assert theirs.exists()
    assert records.read(matrix.folder / "out")


def test_settings_for_an_image_carry_the_index_and_nothing_else(tmp_path):
    (tmp_path / "ca.pem").write_text("certificate")
    environ = {
        "HOME": str(tmp_path),
        "PIP_INDEX_URL": "https://me:pa$(ss)'word@index.example.com/",
        "https_proxy": "http://proxy.example.com:3128",
        "SSL_CERT_FILE": str(tmp_path / "ca.pem"),
        "HF_TOKEN": "secret",
    }
    files = settings.files({"PYTHON_VERSION": "3.11"}, environ)

    script = files["settings"] + b'printf "%s\\n" "$UV_DEFAULT_INDEX" "$https_proxy" "$SSL_CERT_FILE" "$HF_TOKEN"'
    seen = subprocess.run(["/bin/sh"], input=script, capture_output=True, env={}).stdout.decode().split("\n")
    assert seen[:4] == [environ["PIP_INDEX_URL"], environ["https_proxy"], "/run/guidecheck/ssl_cert_file", ""]
    assert files["ssl_cert_file"] == tmp_path / "ca.pem"


def test_the_next_cell_is_installed_in_the_background_once_the_first_rows_are_out(matrix, monkeypatch):
    installed, install, candidates, at_each_show = threading.Event(), VenvRunner.install, loop.candidates, []

    def noted(runner, recipe):
        built = install(runner, recipe)
        if recipe.cell.vllm == "0.8.2":
            installed.set()
        return built

    def once_installed(target, *rest):
        assert target.cell.vllm == "0.35.0" or installed.wait(30)
        return candidates(target, *rest)

    monkeypatch.setattr(VenvRunner, "install", noted)
    monkeypatch.setattr(loop, "candidates", once_installed)
    found = matrix.go("0.35.0", "0.8.2", show=lambda found: at_each_show.append(installed.is_set()))
    assert at_each_show == [False, True]
    assert found["0.35.0", "today", "import"].outcome == found["0.8.2", "mended", "import"].outcome == "pass"


def test_each_cells_rows_are_handed_over_before_the_next_is_begun(matrix):
    seen = []

    def note(found):
        seen.append(({item.vllm for item in found}, {item.vllm for item in records.read(matrix.folder / "out")}))

    matrix.go("0.35.0", "0.8.2", show=note)
    assert seen == [({"0.35.0"}, {"0.35.0"}), ({"0.8.2"}, {"0.35.0", "0.8.2"})]


def test_a_plain_install_that_works_again_removes_nothing_that_the_mended_one_showed(matrix):
    place = {"vllm": "0.35.0", "vendor": "cuda", "cpu_arch": native_arch(), "python": PYTHON, "install": "mended"}
    earlier = built(**place, backend="auto", probe="conformance", outcome="pass", evidence="served")
    Store(matrix.folder / "out").add(earlier)
    assert matrix.go("0.35.0")["0.35.0", "mended", "conformance"] == earlier
