"""Making the catalogue of messages from the source of every release. Nothing that is read is installed or run."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

from msgspec.structs import replace

from ...install.index import Index
from ...util.digests import digest
from ..catalogue.messages import HOLE, Catalogue, Option, Printed, Spans, plain
from . import native, python
from .options import options_in
from .sources import PROJECTS, Project

DOWNLOADS = 4
MIN_WORDS = 2
MAX_MESSAGE = 220
MAX_CONDITION = 130
_OUR_FILES = re.compile(r"guided_|structured_output|tool_pars|reasoning[/_]|^parser/")
_OUR_SUBJECTS = re.compile(
    r"(?i)guided|structured.?output|structural.tag|grammar|json.?schema|response.format|text\.format|outlines|guidance"
    r"|tool.?(?:choice|call|pars)|\btools\b|reasoning.?(?:pars|backend|config)|enable.reasoning|logits.processors?\b"
)


_NOT_OURS = re.compile(r"debug_print$|OpenAI (?:model|API)|[Ll]lama\.?cpp|response_format:? ?text")
"""Traces, other engines, and the transcription route's own ``response_format``."""


def _is_ours(printed: Printed) -> bool:
    """Most of vLLM's files hold other subjects too. A backend's hold no other."""
    if _NOT_OURS.search(f"{printed.text} {printed.condition}"):
        return False
    if printed.package != "vllm" or _OUR_FILES.search(printed.file):
        return True
    return _OUR_SUBJECTS.search(f"{printed.text} {printed.function}") is not None


def _tidied(printed: Printed) -> Printed:
    text = re.sub(r"(?:\{\} ?){2,}", HOLE, plain(re.sub(r"https?://\S+", HOLE, printed.text)))
    condition = " ".join(printed.condition.replace("self.", "").split())
    if len(condition) > MAX_CONDITION:
        condition = condition[:MAX_CONDITION].rpartition(" ")[0] + " ..."
    if len(text) > MAX_MESSAGE:
        text = text[:MAX_MESSAGE].rpartition(" ")[0]
    return replace(printed, text=text, condition=condition)


def messages_in(package: str, path: str, source: str) -> list[Printed]:
    """The messages of one file that are about this stack's work, and have words enough to be recognised."""
    file = re.sub(r"^(?:python/|src/)?(?:vllm|xgrammar|llguidance|outlines(?:_core)?|lmformatenforcer)/", "", path)
    found = map(_tidied, (python if path.endswith(".py") else native).messages(package, file, source))
    return [item for item in found if len(re.findall(r"[A-Za-z]\w+", item.text)) >= MIN_WORDS and _is_ours(item)]


def _spans(releases: Sequence[str], having: set[str]) -> Spans:
    runs = [list(run) for has, run in groupby(releases, having.__contains__) if has]
    return tuple((run[0], run[-1]) for run in runs)


def merged(package: str, sources: Iterable[tuple[str, Mapping[str, str]]]) -> Iterator[Printed]:
    """One entry for each text and file name, from the files of each release, oldest first.

    Its place and condition are those of the last release that has it. A release with no file in its language, as when
    only a wheel is left, is taken to be like its neighbours.
    """
    parsed: dict[str, list[Printed]] = {}
    latest: dict[tuple[str, str], Printed] = {}
    having: dict[tuple[str, str], set[str]] = {}
    read: dict[bool, list[str]] = {True: [], False: []}
    for release, files in sources:
        for is_python in {path.endswith(".py") for path in files}:
            read[is_python].append(release)
        for path, source in sorted(files.items()):
            if (content := digest(path, source)) not in parsed:
                parsed[content] = messages_in(package, path, source)
            for printed in reversed(parsed[content]):
                key = (printed.text, printed.file.rpartition("/")[2])
                latest[key] = printed
                having.setdefault(key, set()).add(release)
    for key, printed in sorted(latest.items()):
        yield replace(printed, spans=_spans(read[printed.file.endswith(".py")], having[key]))


def _noting_options(
    sources: Iterable[tuple[str, Mapping[str, str]]], having: dict[tuple[Option, str], set[str]]
) -> Iterator[tuple[str, Mapping[str, str]]]:
    for release, files in sources:
        for option in options_in(files):
            having.setdefault(option, set()).add(release)
        yield release, files


def build(index: Index, projects: Sequence[Project] = PROJECTS, on_project: Callable[[str], object] = str) -> Catalogue:
    """The catalogue of every release that an index has. ``on_project`` hears of each project as it is begun."""
    catalogue = Catalogue({project.name: project.credit for project in projects}, {}, [])
    with ThreadPoolExecutor(DOWNLOADS) as pool:
        for project in projects:
            on_project(project.name)
            files = project.releases(index)
            texts = pool.map(index.texts, files.values(), [project.wants] * len(files))
            catalogue.releases[project.name] = list(files)
            having: dict[tuple[Option, str], set[str]] = {}
            catalogue.messages.extend(merged(project.name, _noting_options(zip(files, texts, strict=True), having)))
            for (kind, name), releases in sorted(having.items()):
                catalogue.options.setdefault(kind, {})[name] = _spans(list(files), releases)
    return catalogue
