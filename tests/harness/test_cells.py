"""The axes, and choosing cells."""

import json
import re

import pytest

from guidecheck import axes, cells
from guidecheck.cli import main
from guidecheck.errors import UsageError
from guidecheck.install import selection

AXES = axes.load()


def installs(*patterns, **options):
    return [(cell.vllm, cell.vendor, cell.python) for cell in selection.choose(patterns, **options).installs]


def test_the_default_set_is_three_eras():
    assert installs() == [(release, "cuda", "3.11") for release in ("0.36.0", "0.8.2", "0.6.0")]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("0.35.0", [("0.35.0", "cuda", "3.11")]),
        ("0.3[45].*-cuda-*", [("0.35.0", "cuda", "3.11"), ("0.34.0", "cuda", "3.11")]),
        ("0.35.0-cuda-sm90-x86_64-py3.12", [("0.35.0", "cuda", "3.12")]),
        ("0.35.0-rocm", [("0.35.0", "rocm", "3.11")]),
        ("0.35.0-*-py3.1[23]", [("0.35.0", "cuda", "3.12"), ("0.35.0", "cuda", "3.13")]),
    ],
)
def test_open_axes_take_their_defaults(pattern, expected):
    assert installs(pattern) == expected


def test_each_glob_takes_its_own_defaults():
    assert installs("0.35.0-cuda-*", "0.35.0-rocm-*") == [("0.35.0", "cuda", "3.11"), ("0.35.0", "rocm", "3.11")]
    chosen = selection.choose(["0.35.0", "0.35.0-rocm-gfx942"]).installs
    assert [archs for cell, archs in chosen.items() if cell.vendor == "rocm"] == [["gfx942"]]


def test_shards_divide_the_installs():
    shards = [installs("0.3[0-5].*", shard=f"{number}/4") for number in range(1, 5)]
    assert sorted(item for shard in shards for item in shard) == sorted(installs("0.3[0-5].*"))


def test_every_minor_is_served_at_its_last_patch():
    served = AXES.served_releases()
    assert {"0.3.3", "0.6.6.post1", "0.10.2", "0.35.0", "0.8.2"} <= set(served)
    assert "0.10.1" not in served


def test_an_unknown_release_names_the_nearest():
    with pytest.raises(UsageError) as error:
        cells.select(AXES, ["0.35.1"])
    assert "'0.35.0'" in error.value.hint


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("[install]", "[instal]", "axes.toml: .*unknown field `instal`.*'install'"),
        ('vendor = "cuda"', 'vendor = "cude"', "defaults.vendor: unknown value 'cude'.*'cuda'"),
        ('python = "3.11"', "python = 3.11", "`str`, got `float`.*defaults.python"),
        ('glibc = "2.36"', 'glibc = "2"', "matching.*defaults.glibc"),
        ('glibc = "2.36"', "", "missing.*`glibc`.*defaults"),
        ('["x86_64"]', '["x86"]', "'x86'.*vendors.*cpu_archs"),
        ('releases = "<0.8.0"', 'releases = "before 0.6.5"', r"releases: 'before 0.6.5'.*mends\[1\]"),
        ('["setuptools<80"]', '["setuptools 80"]', r"'setuptools 80'.*mends\[1\]"),
        ('stubs = ["pyairports"]', 'stubs = ["airports"]', r"stubs: unknown value 'airports'.*'pyairports'.*mends\[0"),
        ("[releases]", "[releases", "not valid TOML"),
    ],
)
def test_a_bad_axes_file_exits_2_with_the_cause(tmp_path, capsys, old, new, words):
    path = tmp_path / "axes.toml"
    path.write_text(axes.DEFAULT_PATH.read_text().replace(old, new))
    with pytest.raises(SystemExit) as stop:
        main(["list", "--axes", str(path)])
    assert stop.value.code == 2
    assert re.search(words, capsys.readouterr().err, re.DOTALL)


def test_axes_saved_on_windows(tmp_path):
    path = tmp_path / "axes.toml"
    path.write_bytes(axes.DEFAULT_PATH.read_text().replace("\n", "\r\n").encode("utf-16"))
    assert axes.load(path) == AXES


def test_each_job_selects_its_own_install(capsys):
    with pytest.raises(SystemExit):
        main(["list", "--json", "--jobs"])
    jobs = json.loads(capsys.readouterr().out)["cells"]
    assert [installs(job["select"]) for job in jobs] == [[item] for item in installs()]
