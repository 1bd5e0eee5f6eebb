"""A release that the index has and ``axes.toml`` lacks."""

import pytest

from guidecheck import axes
from guidecheck.errors import UsageError, nearest
from guidecheck.install.opening import release_target

from ..survey.conftest import index  # noqa: F401

AXES = axes.load()


def test_try_takes_it_and_names_it_for_a_later_one(index):  # noqa: F811
    index.wheel("vllm", "0.90.0", [], "cp38-abi3-manylinux1_x86_64")
    assert release_target(AXES, "0.90.0").cell.vllm == "0.90.0"
    assert release_target(AXES).cell.vllm == list(AXES.releases)[-1]
    with pytest.raises(UsageError) as error:
        release_target(AXES, "0.91.0")
    assert "'0.90.0'" in error.value.hint


@pytest.mark.parametrize(
    ("given", "hint"),
    [("0.60.0", "0.36.0"), ("0.37", "0.36.0"), ("v0.35.1", "0.35.0"), ("0.6.6.post9", "0.6.6.post1"), ("atuo", "auto")],
)
def test_releases_are_near_by_their_numbers(given, hint):
    assert repr(hint) in nearest(given, ["auto", "0.3.3", "0.6.0", "0.6.6", "0.6.6.post1", "0.35.0", "0.36.0"])
