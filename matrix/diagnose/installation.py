"""The user's installation beside what its vLLM release asks for."""

import shlex
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from packaging.requirements import InvalidRequirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from ..deployment import BackendOption, Setup
from ..results.digest import Digest
from ..results.release import Release
from ..results.server import ServerResults
from .logs.facts import Facts, Trust, parse_requirement, parse_version
from .stack import PLATFORM_PLUGINS, backend_package

_DEVICE_PACKAGES = ("torch", "triton", "xformers", "flashinfer", "nvidia")


@lru_cache(maxsize=256)
def _applicable(requires: tuple[str, ...], python: str | None, cpu_arch: str) -> dict[str, SpecifierSet]:
    machine = {"platform_machine": cpu_arch, "sys_platform": "linux", "platform_system": "Linux", "extra": ""}
    machine |= {"python_version": python, "python_full_version": f"{python}.0"} if python else {}
    found: dict[str, SpecifierSet] = {}
    for line in requires:
        try:
            item = parse_requirement(line)
        except InvalidRequirement:
            continue
        if item.marker is None or ((python or "python" not in str(item.marker)) and item.marker.evaluate(machine)):
            name = canonicalize_name(item.name)
            found[name] = found.get(name, SpecifierSet()) & item.specifier
    return found


@dataclass
class Installation:
    """What the facts and the digest say together. ``failing`` are backends that the input shows to fail."""

    facts: Facts
    digest: Digest
    failing: set[str] = field(default_factory=set)

    @cached_property
    def vllm(self) -> Version | None:
        """vLLM's version from any source. A build from a clone without tags calls itself 0.1.dev, and has none."""
        version = self.facts.version("vllm", Trust.PROSE)
        return None if version is None or (version.is_devrelease and version.release[:2] <= (0, 1)) else version

    @cached_property
    def neighbours(self) -> list[Release]:
        """The release itself, or the two between which a development build lies."""
        if self.vllm is None:
            return []
        known = {version: item for name, item in self.digest.releases.items() if (version := parse_version(name))}
        public = Version(self.vllm.public)
        if public in known:
            return [known[public]]
        before, after = [v for v in known if v < public], [v for v in known if v > public]
        return [known[max(before)], known[min(after)]] if public.is_prerelease and before and after else []

    @property
    def release(self) -> Release | None:
        """The release, when it is exactly one that the matrix knows."""
        return self.neighbours[0] if len(self.neighbours) == 1 else None

    @property
    def server(self) -> ServerResults | None:
        """The matrix's server with the engine and backend in use, or else the release's default."""
        return self.release.server(self.facts.get("backend"), self.facts.get("engine")) if self.release else None

    @property
    def cpu_arch(self) -> str:
        """The CPU architecture, x86_64 unless another is stated."""
        return self.facts.get("cpu_arch") or "x86_64"

    @property
    def is_official_build(self) -> bool:
        """Whether this looks like the CUDA wheel from the index, whose torch and kernels are known."""
        torch = self.facts.version("torch")
        foreign = torch is not None and torch.local is not None and not torch.local.startswith("cu")
        other_vendor = foreign or self.facts.get("rocm") or (self.facts.gpu(Trust.LIST) or "").startswith("gfx")
        return self.release is not None and self.vllm is not None and not self.vllm.local and not other_vendor

    def _applicable(self, requires: list[str]) -> dict[str, SpecifierSet]:
        return _applicable(tuple(requires), self.facts.get("python"), self.cpu_arch)

    @cached_property
    def _requirements(self) -> list[dict[str, SpecifierSet]]:
        if self.facts.requires is not None:
            return [self._applicable(self.facts.requires)]
        return [self._applicable(release.requires) for release in self.neighbours if release.requires]

    @cached_property
    def requirements(self) -> dict[str, SpecifierSet]:
        """What vLLM requires. For a development build, what the next release requires of the packages both need."""
        if not self._requirements:
            return {}
        return {name: wanted for name, wanted in self._requirements[-1].items() if name in self._requirements[0]}

    def violation(self, name: str) -> str | None:
        """How a package's version breaks vLLM's requirement, if it does."""
        version = self.facts.version(name)
        if version is None or self.facts.version("vllm") is None or name not in self.requirements:
            return None
        if self.facts.requires is None and not self.is_official_build and name.startswith(_DEVICE_PACKAGES):
            return None  # builds for other devices bring their own
        if any(wanted[name].contains(version, prereleases=True) for wanted in self._requirements):
            return None
        return (
            f"vLLM {self.facts.version('vllm')} requires {name}{self.requirements[name]}, but {version} is installed."
        )

    def on_release_day(self, name: str) -> Version | None:
        """The version of a package that came with vLLM when it was released."""
        return parse_version(self.neighbours[-1].pins.get(name, "")) if self.neighbours else None

    def drift(self, name: str) -> str | None:
        """How a package is newer than any that vLLM can have been tested with, if it is."""
        version, then = self.facts.version(name), self.on_release_day(name)
        if version is None or then is None or Version(version.base_version) <= then:
            return None
        return f"{name} {version} is newer than the {then} that came with vLLM {self.vllm} on its release day."

    def restore(self, name: str) -> str | None:
        """The requirement that puts a package back to what this vLLM was made with."""
        wanted, then = self.requirements.get(name), self.on_release_day(name)
        if name == "pyairports":
            return None  # the name now belongs to an unrelated package
        if then is not None and (wanted is None or wanted.contains(then, prereleases=True)):
            return f"{name}=={then}"
        return None if wanted is None else f"{name}{wanted}"

    def has_already(self, requirement: str) -> bool:
        """Whether the input shows that installing this would change nothing."""
        wanted = parse_requirement(requirement)
        return bool(wanted.specifier and self.facts.is_within(canonicalize_name(wanted.name), str(wanted.specifier)))

    @property
    def platform_plugin(self) -> str | None:
        """The installed package that ports vLLM to another kind of device, if there is one."""
        return next((name for name in PLATFORM_PLUGINS if name in self.facts.packages), None)

    def placeholders(self) -> dict[str, str]:
        """Values for the ``{names}`` in a rule. Under ``auto`` the backend is xgrammar for most requests."""
        chosen = Setup(backend=self.facts.get("backend") or "xgrammar")
        untested = self.vllm.public if self.vllm and not self.vllm.is_prerelease else "VERSION"
        return {
            "vllm": self.neighbours[-1].name if self.neighbours else untested,
            "new_backend_flag": shlex.join(chosen.words(BackendOption.STRUCTURED)),
            "old_backend_flag": shlex.join(chosen.words(BackendOption.GUIDED)),
            "tool_flags": shlex.join(Setup().calling("PARSER").words()),
            "platform": self.platform_plugin or "vllm",
            "gpu": self.facts.gpu() or "GPU_NAME",
            "backend": backend_package(self.facts.get("backend") or "") or "xgrammar",
        }
