"""The user's package index: which files a release has, and reading inside them without downloading them whole."""

import hashlib
import os
import tarfile
import tempfile
import tomllib
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from email.parser import HeaderParser
from functools import cache
from pathlib import Path
from typing import IO

import requests
import urllib3
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag, compatible_tags, cpython_tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version
from pypi_simple import PYPI_SIMPLE_ENDPOINT, NoSuchProjectError, PyPISimple, UnsupportedContentTypeError
from remotezip import RemoteZip, RemoteZipError
from requests.adapters import HTTPAdapter, Retry

from ..errors import HarnessError
from ..util.memo import remember
from ..util.scrub import brief
from .network import installer_environment

TIMEOUT = 180
MAX_TEXT_BYTES = 4 << 20
_FAULTS = (
    OSError, EOFError, urllib3.exceptions.HTTPError, RemoteZipError, UnsupportedContentTypeError, zipfile.BadZipFile,
    tarfile.TarError, zlib.error,
)  # fmt: skip
_OLD_MANYLINUX = ("manylinux2014", "manylinux2010", "manylinux1", "linux")


@dataclass(frozen=True)
class File:
    """One wheel or source package. ``id`` changes with its content, and holds no address."""

    name: str
    url: str
    version: Version
    sha256: str = ""
    requires_python: str | None = None
    uploaded: datetime | None = None
    yanked: bool = False

    @property
    def id(self) -> str:
        return f"{self.name}#{self.sha256}"

    @property
    def is_wheel(self) -> bool:
        return self.name.endswith(".whl")

    def allows(self, python: str) -> bool:
        """Whether its Requires-Python admits an up-to-date patch of that Python."""
        try:
            return SpecifierSet(self.requires_python or "").contains(f"{python}.99")
        except InvalidSpecifier:
            return True  # installers ignore what they cannot read


@cache
def _tag_ranks(python: str, cpu_arch: str, glibc: str) -> dict[Tag, int]:
    version = tuple(map(int, python.split(".")))
    name = "cp" + python.replace(".", "")
    families = [*(f"manylinux_2_{minor}" for minor in range(int(glibc.split(".")[1]), 4, -1)), *_OLD_MANYLINUX]
    platforms = [f"{family}_{cpu_arch}" for family in families]
    tags = [*cpython_tags(version, [name], platforms), *compatible_tags(version, name, platforms)]
    return {tag: -rank for rank, tag in enumerate(tags)}


def best_wheel(files: list[File], python: str, cpu_arch: str, glibc: str) -> File | None:
    """The wheel whose tags an installer on that platform would prefer."""
    ranks = _tag_ranks(python, cpu_arch, glibc)
    fitting = []
    for file in files:
        try:
            _, _, build, tags = parse_wheel_filename(file.name)
        except InvalidWheelFilename:
            continue
        fitting += [((ranks[tag], build), file) for tag in tags if tag in ranks]
    return max(fitting, key=lambda pair: pair[0])[1] if fitting else None


def index_urls(environ: Mapping[str, str]) -> list[str]:
    """The indexes that uv would ask, in its order: from the environment, then from the user's or system's uv.toml."""
    extra = [*environ.get("UV_INDEX", "").split(), *environ.get("UV_EXTRA_INDEX_URL", "").split()]
    default = [environ.get("UV_DEFAULT_INDEX"), environ.get("UV_INDEX_URL")]
    home = Path(environ.get("XDG_CONFIG_HOME") or Path(environ.get("HOME", "~")).expanduser() / ".config")
    chosen = environ.get("UV_CONFIG_FILE")
    for path in [Path(chosen)] if chosen else [home / "uv/uv.toml", Path("/etc/uv/uv.toml")]:
        try:
            settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError):
            continue  # uv itself says what is wrong with it
        for entry in settings.get("index", []):
            if not entry.get("explicit"):
                (default if entry.get("default") else extra).append(entry["url"])
        for table in (settings.get("pip", {}), settings):
            extra += table.get("extra-index-url", [])
            default.append(table.get("index-url"))
    urls = [*extra, next(filter(None, default), PYPI_SIMPLE_ENDPOINT)]
    return [url.partition("=")[2] if "=" in url.partition("://")[0] else url for url in urls]  # name=url


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        raise HarnessError(brief(f"could not read {what}: {type(error).__name__}: {error}")) from None


def _members(package: IO[bytes] | urllib3.BaseHTTPResponse, wanted: Callable[[str], object]) -> dict[str, bytes]:
    """The small files of a source package whose path, less its top folder, is wanted."""
    found = {}
    with tarfile.open(fileobj=package, mode="r|gz", bufsize=1 << 16) as stream:
        for member in stream:
            path = member.name.partition("/")[2]
            if member.isfile() and member.size <= MAX_TEXT_BYTES and wanted(path):
                found[path] = content.read() if (content := stream.extractfile(member)) else b""
    return found


class Index:
    """Every fault of the network or of a damaged download is a ``HarnessError``."""

    def __init__(self, environ: Mapping[str, str] = os.environ) -> None:
        env = installer_environment(environ)
        self._urls = index_urls(env)
        self._pages: dict[str, list[File] | HarnessError] = {}
        self._session = requests.Session()
        self._session.verify = env.get("SSL_CERT_FILE") or True
        proxies = {scheme: env.get(f"{scheme.upper()}_PROXY") for scheme in ("http", "https")}
        self._session.proxies.update({scheme: proxy for scheme, proxy in proxies.items() if proxy})
        retry = Retry(int(env.get("UV_HTTP_RETRIES", 3)), backoff_factor=0.5, status_forcelist=(429, 502, 503, 504))
        for scheme in proxies:
            self._session.mount(f"{scheme}://", HTTPAdapter(max_retries=retry))

    def _fetch(self, project: str) -> list[File]:
        for url in self._urls:
            try:
                with _reading(f"the index's page for {project}"):
                    page = PyPISimple(url, session=self._session).get_project_page(project, timeout=TIMEOUT)
            except NoSuchProjectError:
                continue
            except ValueError as error:
                raise HarnessError(brief(f"the index's page for {project} is malformed: {error}")) from None
            found = []
            for item in page.packages:
                try:
                    version = Version(item.version or "")
                except InvalidVersion:
                    continue
                facts = (item.digests.get("sha256", ""), item.requires_python, item.upload_time, item.is_yanked)
                found.append(File(item.filename, item.url, version, *facts))
            if found:
                return found
        # A wrong address, a login page and a mirror that hides the project all look like this.
        raise HarnessError(f"the index lists no files at all for {project}", "Check your index settings.")

    def files(self, project: str, version: str | None = None) -> list[File]:
        """A project's files, or those that ``==version`` matches."""
        if project not in self._pages:
            try:
                self._pages[project] = self._fetch(project)
            except HarnessError as error:
                self._pages[project] = error  # so that an outage costs one time-out, not one for each cell
        page = self._pages[project]
        if isinstance(page, HarnessError):
            raise page.with_traceback(None)
        if version is None:
            return page
        wanted = Version(version)
        return [file for file in page if wanted in (file.version, Version(file.version.public))]

    def source_package(self, project: str, version: str) -> File | None:
        """A release's source package, if it has one."""
        return next((file for file in self.files(project, version) if file.name.endswith(".tar.gz")), None)

    @contextmanager
    def open_wheel(self, wheel: File) -> Iterator[zipfile.ZipFile]:
        """A wheel, of which only the parts that are read get downloaded."""
        with (
            _reading(wheel.name),
            RemoteZip(wheel.url, session=self._session, support_suffix_range=False, timeout=TIMEOUT) as archive,
        ):
            yield archive

    def texts(self, file: File, wanted: Callable[[str], object]) -> dict[str, str]:
        """The text files whose path is wanted, from a wheel or a source package (less its top folder)."""
        if file.is_wheel:
            with self.open_wheel(file) as archive:
                small = [item for item in archive.infolist() if item.file_size <= MAX_TEXT_BYTES]
                found = {item.filename: archive.read(item) for item in small if wanted(item.filename)}
        else:
            with _reading(file.name), self._session.get(file.url, stream=True, timeout=TIMEOUT) as response:
                response.raise_for_status()
                found = _members(response.raw, wanted)
        return {path: data.decode("utf-8-sig", "replace").replace("\r\n", "\n") for path, data in found.items()}

    def checked(self, file: File, sha256: str, wanted: Callable[[str], object]) -> dict[str, bytes]:
        """The wanted files of a package, which is downloaded whole and must have that hash, if one is given."""
        with _reading(file.name), tempfile.TemporaryFile() as copy:
            with self._session.get(file.url, stream=True, timeout=TIMEOUT) as response:
                response.raise_for_status()
                copy.writelines(response.raw.stream(1 << 20, decode_content=False))
            copy.seek(0)
            if sha256 and hashlib.file_digest(copy, "sha256").hexdigest() != sha256:
                raise HarnessError(f"{file.name} from the index does not have the pinned hash")
            copy.seek(0)
            if not file.is_wheel:
                return _members(copy, wanted)
            with zipfile.ZipFile(copy) as archive:
                files = [item.filename for item in archive.infolist() if not item.is_dir()]
                return {name: archive.read(name) for name in files if wanted(name)}

    def requirements(self, wheel: File) -> list[str]:
        """A wheel's own requirement strings, less those of its extras."""

        def read() -> list[str]:
            texts = self.texts(wheel, lambda path: path.endswith(".dist-info/METADATA") and path.count("/") == 1)
            lines = HeaderParser().parsestr("".join(texts.values())).get_all("Requires-Dist", [])
            return [line for line in lines if "extra ==" not in line]

        return remember(("requirements", wheel.id), read)
