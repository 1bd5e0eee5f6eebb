"""What a release's source package says about building it: gfx targets, each vendor's requirements, ROCm's Python."""

import posixpath
import re
import tomllib
from dataclasses import dataclass

from ..util.memo import remember
from .index import File, Index

METHOD = 1
FROM_BASE = ("torch", "torchvision", "torchaudio", "triton")
"""What a ROCm base image supplies. The index has only their CUDA builds."""
_WANTED = re.compile(
    r"(?:docker/)?Dockerfile\.rocm\w*|CMakeLists\.txt|setup\.py|pyproject\.toml|requirements[-/][\w./-]*\.txt"
)
_SUPPORTED = re.compile(r'set\(HIP_SUPPORTED_ARCHS\s+"([^"]*)"|^ROCM_SUPPORTED_ARCHS = \{([^}]*)\}', re.MULTILINE)


def _gfx(text: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"gfx[0-9a-f]+", text)))


@dataclass(frozen=True)
class Source:
    """The build files of a source package, by path."""

    files: dict[str, str]

    def _dockerfiles(self) -> list[str]:
        """The main ROCm Dockerfile and its base, then those for other targets."""
        names = [name for name in self.files if "Dockerfile.rocm" in name]
        return [self.files[name] for name in sorted(names, key=lambda n: (not n.endswith(("rocm", "rocm_base")), n))]

    def targets(self) -> list[str]:
        """The gfx targets that the build accepts."""
        found = _SUPPORTED.search(self.files.get("CMakeLists.txt", "") + "\n" + self.files.get("setup.py", ""))
        return _gfx(found[0]) if found else []

    def image_targets(self) -> list[str]:
        """The gfx targets that the release's own Dockerfiles build for. Early source packages have none."""
        return _gfx(" ".join(re.findall(r"^ARG PYTORCH_ROCM_ARCH=.*", "\n".join(self._dockerfiles()), re.MULTILINE)))

    def image_python(self) -> str | None:
        """The Python of the release's own ROCm image."""
        pattern = r"^ARG (?:PYTHON_VERSION=\"?|BASE_IMAGE=\S*_py)(3\.\d+)"
        found = re.search(pattern, "\n".join(self._dockerfiles()), re.MULTILINE)
        return found[1] if found else None

    def build_requirements(self) -> list[str]:
        """What setup.py needs."""
        return list(tomllib.loads(self.files.get("pyproject.toml", "")).get("build-system", {}).get("requires", ()))

    def requirements_file(self, vendor: str) -> str:
        """Where this era keeps a vendor's requirements."""
        nested = any(name.startswith("requirements/") for name in self.files)
        return f"requirements{'/' if nested else '-'}{vendor}.txt"

    def requirements(self, vendor: str = "rocm") -> list[str]:
        """A vendor's requirements with their ``-r`` files read in. ``KeyError`` names a file that is left out."""
        queue = [self.requirements_file(vendor)]
        found = []
        for path in queue:
            for raw in self.files[path].replace("\\\n", "").splitlines():
                line = re.sub(r"(?:^|\s)#.*", "", raw).strip()
                if included := re.fullmatch(r"(?:-r|--requirement)[ =]*(\S+)", line):
                    name = posixpath.normpath(posixpath.join(posixpath.dirname(path), included[1]))
                    queue += [name] if name not in queue else []
                elif line and not line.startswith("-"):
                    found.append(line)
        return found


def read(index: Index, package: File) -> Source:
    """A source package's build files. The package is streamed, and only these are kept."""
    key = ("source", _WANTED.pattern, package.id)
    return Source(remember(key, lambda: index.texts(package, _WANTED.fullmatch)))
