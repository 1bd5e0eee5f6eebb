"""The whole report as files, made in memory so that a fault leaves the old one as it was."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import jinja2
from markupsafe import Markup

from .. import axes
from ..constraints import corpus
from ..diagnose import KnownFailure, known_failures
from ..probe_table import Probe
from ..records import SCHEMA_PATH
from ..results.platform import NEEDS
from ..results.server import backend_order
from ..results.subjects import Subject, main_line, subjects, without_calibration
from ..store import Results
from ..util.grouping import grouped
from . import failures, findings
from .output import browser_data, details, overview, programs, shards
from .output.publish import NOTICE
from .search import gpus, keywords, picker
from .search import parsers as parser_answers
from .second_process import in_second_process
from .tables import chart, features, headline, marks, models, own_worker, parsers, platforms, speed, support
from .tables.grid import Cell, by_aside, encoded

HERE = Path(__file__).parent
TWO_CORES_FROM = 2000
"""The number of records from which a second process saves time."""


@dataclass(frozen=True)
class View:
    """A page that the navigation bar lists."""

    title: str
    path: str


VIEWS = {
    "support": View("Support", "index.html"),
    "models": View("Models", "site/models.html"),
    "conformance": View("Features", "site/features.html"),
    "tools": View("Tools", "site/tools.html"),
    "platforms": View("Platforms", "site/platforms.html"),
    "failures": View("Failures", "site/failures.html"),
    "changes": View("Changes", "site/changes.html"),
    "speed": View("Speed", "site/speed.html"),
}


@dataclass(frozen=True)
class Report:
    """``files`` gives each text by its path in the report's folder. ``headline`` is the table for a README."""

    files: dict[str, str]
    headline: str


@cache
def _cell_markup(mark: marks.Mark, query: str, edge: bool) -> Markup:
    attribute = Markup(' data-q="{}"').format(query) if query else ""
    button = Markup('<button class="mark {}"{}><b>{}</b> {}</button>').format(
        mark.state, attribute, mark.sign, mark.label
    )
    return Markup('<td class="edge">{}</td>' if edge else "<td>{}</td>").format(button)


def _table_cell(cell: Cell | str | None, edge: bool) -> Markup:
    """Not a macro: a report has tens of thousands of cells but few distinct ones."""
    if isinstance(cell, Cell):
        return _cell_markup(cell.mark, encoded(cell.query) if cell.query else "", edge)
    return Markup('<td class="text edge">{}</td>' if edge else '<td class="text">{}</td>').format(cell or "")


def _backends(found: Iterable[Subject]) -> list[str]:
    return sorted({server.backend for subject in found for server in subject.servers} - {""}, key=backend_order)


class _Pages:
    """The HTML pages."""

    def __init__(self, results: Results, found: Sequence[Subject], date: str) -> None:
        self.results = results
        self.subjects = found
        self.line = main_line(found)
        self.served = [subject.vllm for subject in self.line if subject.servers] or results.releases
        installed = {subject.vllm for subject in found}
        self.pages = {name: shards.page_of(name) for name in results.releases if name in installed}
        self.models = models.gather(results.records)
        empty = {"speed": results.bench is None, "models": not self.models}
        views = {name: view for name, view in VIEWS.items() if not empty.get(name)}
        self.templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(HERE / "templates"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            keep_trailing_newline=True,
        )
        self.templates.globals.update(
            notice=NOTICE, views=views, states=marks.STATES, evidence=marks.EVIDENCE_MEANS, frame=chart,
            count=len(results.records), date=date, releases=results.releases, pages=self.pages,
            encoded=encoded, by_aside=by_aside, table_cell=_table_cell,
        )  # fmt: skip

    def _page(self, name: str, path: str | None = None, **values: object) -> tuple[str, str]:
        path = path or VIEWS[name].path
        return path, self.templates.get_template(f"{name}.html").render(
            current=name, root="../" * path.count("/"), **values
        )

    def support(self, found: Sequence[findings.Finding]) -> tuple[str, str]:
        return self._page(
            "support",
            findings=found,
            newest=self.served[0],
            gpus=picker.gpus(self.results.records),
            needs={name: need.title for name, need in picker.NEEDS.items()},
            installed=list(self.pages),
            backends=_backends(self.subjects),
            probes={need: NEEDS[need] for need in support.MAIN_NEEDS},
            by_backend=support.by_backend(self.subjects),
            headline=headline.table(self.subjects),
            with_no_flags=support.with_no_flags(self.subjects),
        )

    def conformance(self, feature_of: Mapping[str, str]) -> tuple[str, str]:
        tables = ((subject, features.by_feature(subject, feature_of)) for subject in self.line)
        latest, by_feature = next(((subject, grid) for subject, grid in tables if grid), (None, None))
        return self._page(
            "conformance",
            charts=chart.over_releases(self.line),
            common=len(chart.common_cases(self.line)),
            by_release=features.by_release(self.line),
            by_tokenizer=features.by_tokenizer(self.subjects),
            latest=latest and latest.vllm,
            by_feature=by_feature,
            backends=_backends([latest] if latest else []),
        )

    def releases(self, feature_of: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        for release, own in grouped(self.subjects, lambda subject: subject.vllm).items():
            sections = {
                "Requests": [grid for subject in own if (grid := features.by_probe(subject))],
                "Features": [grid for subject in own if (grid := features.by_feature(subject, feature_of))],
                "Tool parsers": [grid for subject in own for grid in parsers.by_case(subject, Probe.TOOLS)],
                "Reasoning parsers": [grid for subject in own for grid in parsers.by_case(subject, Probe.REASONING)],
                "Install and import": [grid for subject in own if (grid := features.by_install(subject))],
            }
            yield self._page(
                "release", self.pages[release], release=release, sections=sections, backends=_backends(own)
            )

    def profiles(self) -> tuple[str, str]:
        return self._page("models", found=self.models, key=models.KEY)

    def tools(self) -> tuple[str, str]:
        grids = parsers.over_releases(self.line) | parsers.compared(self.line)
        tested = {column.title for grid in grids.values() for column in grid.columns}
        return self._page(
            "tools", grids=grids, sections=parsers.SECTIONS, tested=[name for name in self.pages if name in tested]
        )

    def platforms(self) -> tuple[str, str]:
        records = self.results.records
        tables = {"architectures": platforms.architectures, "devices": platforms.devices, "pythons": platforms.pythons}
        keys = {"architectures_key": platforms.ARCHITECTURES_KEY, "pythons_key": platforms.PYTHONS_KEY}
        own = {"emulated": own_worker.tables(self.subjects, records), "emulated_key": own_worker.KEY}
        return self._page("platforms", None, **keys, **own, **{name: make(records) for name, make in tables.items()})

    def speed(self, bench: Mapping[str, object]) -> tuple[str, str]:
        return self._page("speed", speed=speed.read(bench), axis=speed)

    def failures(self, known: Sequence[KnownFailure], seen: failures.Sightings) -> tuple[str, str]:
        return self._page("failures", None, known=known, seen=seen, fix_parts=failures.fix_parts)

    def changes(self) -> tuple[str, str]:
        return self._page("changes", old=self.served[:2][-1], new=self.served[0])


def _scripts(data: Iterable[tuple[str, object]]) -> dict[str, str]:
    return {f"site/data/{name}.js": browser_data.script(name, value) for name, value in data}


def _searchable(results: Results, line: Sequence[Subject], feature_of: Mapping[str, str]) -> list[dict[str, object]]:
    found = (*keywords.answers(line, feature_of), *parser_answers.answers(line), *gpus.answers(results.records))
    return [answer.to_dict() for answer in found]


def _diagnosed(results: Results, found: Sequence[Subject], pages: _Pages) -> dict[str, str]:
    """The files that need the doctor, which are about half of the work."""
    diagnoses = failures.Diagnoses(results)
    known = known_failures()
    seen = failures.sightings(results.records, diagnoses, {failure.id for failure in known})
    known.sort(key=lambda failure: failure.id not in seen.known)
    errors = _scripts([("errors", failures.for_search(known, seen))])
    return _scripts(shards.by_release(results, found, diagnoses)) | errors | dict([pages.failures(known, seen)])


def build(results: Results) -> Report:
    """Everything that ``guidecheck report`` writes. The same results give the same text."""
    records = results.records
    found = without_calibration(subjects(records))
    date = max(records, key=lambda record: record.instant).date
    feature_of = corpus.features()
    pages = _Pages(results, found, date)
    with in_second_process(
        partial(_diagnosed, results, found, pages), worthwhile=len(records) >= TWO_CORES_FROM
    ) as diagnosed:
        main_findings = findings.find(found, records)
        files = _scripts({"about": shards.about(results.releases), "answers": picker.build(results, found)}.items())
        files |= _scripts([("search", _searchable(results, pages.line, feature_of))])
        for path in sorted(HERE.glob("static/*.*s")):
            files[f"site/{path.name}"] = path.read_text(encoding="utf-8")
        for path in (HERE / "support.schema.json", SCHEMA_PATH):
            files[path.name] = path.read_text(encoding="utf-8")
        files |= {"support.json": programs.summary(found, date, feature_of), "junit.xml": programs.junit_xml(records)}
        files |= pages.releases(feature_of)
        files |= [pages.conformance(feature_of), pages.tools(), pages.platforms(), pages.changes()]
        if pages.models:
            files |= [pages.profiles()]
        if results.bench is not None:
            files |= [pages.speed(results.bench)]
        files |= [pages.support(main_findings), (".nojekyll", "")]
        further = details.pages(records, found, main_findings, axes.load().default_releases, feature_of)
        files |= further | {"README.md": overview.page(len(records), found, main_findings, date, further)}
        return Report(files | diagnosed(), overview.first_table(found, date))
