"""The runner that needs only uv: one virtual environment for each cell, kept in the cache."""

import functools
import json
import os
import platform
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from ...agent import Agent, overlay
from ...agent.channel import Channel
from ...cells import Cell, native_arch
from ...errors import HarnessError
from ...paths import cache_dir
from ...util.digests import digest
from ...util.files import write_atomic
from ...util.locks import holding
from ...util.scrub import brief
from ...util.terminal import warn
from ..resolver import requirement_lines, uv, wheels_only
from . import sharing
from .base import CELL_GIB, Access, Built, Recipe, install_failure, require_space
from .vendors import VendorRecipe, build_failure

_PINS = "guidecheck-pins.json"
"""Written last, so that an install which was cut short is not taken for a whole one."""
# A cell gets none of the user's secrets, and no VLLM_* setting that would change a verdict.
_PASSED_ON = ("PATH", "HOME", "USER", "LANG", "LD_LIBRARY_PATH", "CC", "CUDA_", "ROCM_", "HSA_", "OPENBLAS_")


@functools.cache
def _isolation() -> list[str]:
    """The command prefix for a network namespace with only loopback, where this user may make one."""
    for prefix in (["unshare", "--net"], ["unshare", "--map-root-user", "--net"]):
        with suppress(OSError):
            if not subprocess.run([*prefix, "true"], capture_output=True).returncode:
                return prefix
    warn("cannot make a network namespace here; servers only bind to loopback")
    return []


def interpreter(version: str) -> str:
    """What to ask uv for. It does not look among pyenv's inactive versions by itself."""
    if version == ".".join(platform.python_version_tuple()[:2]):
        return sys.executable
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    return str(max(pyenv.glob(f"versions/{version}.*/bin/python"), default=version))


def _pump(stream: IO[bytes], take: Callable[[bytes], None]) -> threading.Thread:
    def copy() -> None:
        with stream:
            for line in stream:
                take(line)

    thread = threading.Thread(target=copy, daemon=True)
    thread.start()
    return thread


def _build_empty(recipe: VendorRecipe, install: list[str]) -> subprocess.CompletedProcess[str]:
    """Add vLLM with nothing compiled. Its setup.py imports the environment's torch, so the build is not isolated."""
    arguments = [*install, "--no-build-isolation", "--no-binary=vllm", recipe.variables["SOURCE"]]
    return uv(arguments, VLLM_TARGET_DEVICE="empty", SETUPTOOLS_SCM_PRETEND_VERSION=recipe.cell.vllm)


def _numba(built: Built) -> object:
    """What decides whether two environments can share compiled kernels."""
    return (
        sorted(path.name for path in Path(built.location).parents[1].glob("lib/*/site-packages/numba-*"))
        or built.location
    )


class VenvRunner:
    """See ``base.Runner``."""

    name = "venv"

    def cpu_arch(self) -> str:
        """This machine's."""
        return native_arch()

    def describe(self, cell: Cell) -> dict[str, Any]:
        """The C library, in place of a base image."""
        return {"base_image": None, "libc": " ".join(platform.libc_ver())}

    def _folder(self, recipe: Recipe) -> Path:
        vendor = "" if recipe.cell.vendor == "cuda" else f"{recipe.cell.vendor}-"
        return cache_dir() / "envs" / f"{vendor}{recipe.cell.vllm}-{recipe.id}"

    def has(self, recipe: Recipe) -> bool:
        """Whether the environment is whole, and its interpreter still there."""
        folder = self._folder(recipe)
        return (folder / _PINS).exists() and (folder / "bin/python").exists()

    def install(self, recipe: Recipe) -> Built:
        """Make the environment, unless it is there."""
        folder = self._folder(recipe)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with holding(Path(f"{folder}.lock"), f"the install of vLLM {recipe.cell.vllm}"):
            if not self.has(recipe):
                shutil.rmtree(folder, ignore_errors=True)
                try:
                    self._create(recipe, folder)
                except BaseException:
                    shutil.rmtree(folder, ignore_errors=True)
                    raise
        return Built(str(folder / "bin/python"), recipe.stubs, vendor=recipe.cell.vendor)

    def _donor(self, recipe: Recipe) -> tuple[Path, set[str]] | None:
        """The whole environment that shares the most with a recipe, torch above all, and the names that they share."""
        found = []
        for path in (cache_dir() / "envs").glob(f"*/{_PINS}"):
            with suppress(OSError):  # it may be pruned meanwhile
                kept = json.loads(path.read_text(encoding="utf-8"))
                if kept["python"] == recipe.cell.python:
                    same = recipe.pins.items() & kept["pins"].items()
                    found.append((path.parent, {name for name, pin in same if "://" not in pin}))
        return max(found, key=lambda item: ("torch" in item[1], len(item[1])), default=None)

    def _create(self, recipe: Recipe, folder: Path) -> None:
        donor = self._donor(recipe)
        small = "torch" not in recipe.pins or (donor is not None and "torch" in donor[1])
        require_space(folder, CELL_GIB // 4 if small else CELL_GIB)
        made = uv(["venv", "--python", interpreter(recipe.cell.python), str(folder)])
        if made.returncode:
            raise HarnessError(f"uv could not provide Python {recipe.cell.python}: {brief(made.stderr)}")
        if donor:
            try:
                with holding(Path(f"{donor[0]}.lock"), "an install that shares packages with this one"):
                    if (donor[0] / _PINS).exists():
                        sharing.link_packages(donor[0], folder, donor[1])
            except OSError:  # no hard links here: start again from nothing
                uv(["venv", "--clear", "--python", interpreter(recipe.cell.python), str(folder)])
        # A cache of its own, deleted at once: uv's usual one would keep every release's 9 GB for good.
        install = ["pip", "install", "--no-deps", f"--python={folder}", f"--cache-dir={folder / 'cache'}"]
        done = uv([*install, "-r", "-", *wheels_only(recipe.source_packages)], stdin=requirement_lines(recipe.pins))
        if isinstance(recipe, VendorRecipe):
            if done.returncode or (done := _build_empty(recipe, install)).returncode:
                raise build_failure(done.stderr)
        elif done.returncode:
            raise install_failure(done.stderr, done.returncode)
        shutil.rmtree(folder / "cache", ignore_errors=True)
        write_atomic(folder / _PINS, json.dumps({"python": recipe.cell.python, "pins": recipe.pins}))

    @contextmanager
    def open(self, built: Built, model: Path | None, access: Access | None = None) -> Iterator[Agent]:
        """Run the agent with the cell's interpreter."""
        files = overlay.folder()
        path = [files / "cell", *([built.added] if built.added else [])]
        path += [files / "cell/probes/stubs" / name for name in built.stubs]
        env = {name: value for name, value in os.environ.items() if name.startswith(_PASSED_ON)}
        env.update(PYTHONPATH=os.pathsep.join(map(str, path)), **built.environment, **(access or Access()).environment)
        env["GUIDECHECK_KERNELS"] = str(cache_dir() / "kernels" / digest(_numba(built)))
        env["PATH"] = os.pathsep.join([str(Path(built.location).parent), env.get("PATH", os.defpath)])
        if built.foreign:
            env["PYTHONDONTWRITEBYTECODE"] = "1"
        command = [*_isolation(), built.location, "-m", "probes.agent", str(model or ""), str(files / "reference")]
        pipe = subprocess.PIPE
        # In its own session, so that Ctrl-C reaches only us. It leaves when its standard input closes.
        process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, cwd=files, start_new_session=True
        )
        stdin, stdout, stderr = process.stdin, process.stdout, process.stderr
        assert stdin and stdout and stderr

        def send(data: bytes) -> None:
            stdin.write(data)
            stdin.flush()

        def end_after(readers: list[threading.Thread]) -> None:
            for reader in readers:
                reader.join()
            channel.end()

        channel = Channel(send)
        readers = [_pump(stdout, channel.receive), _pump(stderr, channel.receive_error)]
        threading.Thread(target=end_after, args=(readers,), daemon=True).start()
        try:
            yield Agent(channel)
        finally:
            with suppress(OSError):
                stdin.close()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()

    def remove(self, built: Built) -> None:
        """Delete the environment."""
        folder = Path(built.location).parent.parent
        if not built.foreign:
            with holding(Path(f"{folder}.lock"), "an install that is borrowing from this one"):
                (folder / _PINS).unlink(missing_ok=True)
                shutil.rmtree(folder, ignore_errors=True)
