"""Every profile of a release: the listed ones, and those that the recipes in its source package add."""

from collections.abc import Sequence
from os.path import splitext

from ..deployment import recipes
from ..deployment.profiles import Profile, check_profiles, known, select_profiles
from ..errors import HarnessError
from ..util.memo import remember
from ..util.terminal import warn
from .index import Index


def from_index(release: str, index: Index | None = None) -> dict[str, Profile]:
    """A release's profiles. Its source package is read once, and ``HarnessError`` says if it cannot be."""

    def read() -> tuple[str, dict[str, str]]:
        source = index or Index()
        package = source.source_package("vllm", release)
        if package is None:
            raise HarnessError("the index has no source package of it")
        return f"vllm@{release}@{package.sha256}", source.texts(package, recipes.PATH.fullmatch)

    package, texts = remember(("recipes", recipes.PATH.pattern, release), read)
    return recipes.profiles_with(
        filter(None, (recipes.read(texts[path]) for path in sorted(texts, key=splitext))), package
    )


def profiles_of(release: str) -> dict[str, Profile]:
    """A release's profiles, or only the listed ones if its recipes cannot be had."""
    try:
        return from_index(release)
    except HarnessError as error:
        warn(f"leaving out the recipes of vLLM {release}: {error.cause}")
        return known().profiles


def check(patterns: Sequence[str], release: str) -> None:
    """Refuse a glob that names none of a release's profiles."""
    if not all(select_profiles([pattern], known().profiles) for pattern in patterns):
        check_profiles(patterns, profiles_of(release))
