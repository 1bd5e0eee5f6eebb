"""Talking to a Docker engine, local or remote: labels, archives, and clearing up after a run that was killed."""

import io
import os
import tarfile
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import docker
from docker.errors import DockerException

from ...agent.overlay import machine_id
from ...errors import HarnessError
from ...util.scrub import brief

LABEL = "guidecheck"
_OWNER = "guidecheck.owner"


@contextmanager
def engine_faults(doing: str) -> Iterator[None]:
    """Turn the engine's errors into ours. Those of its HTTP client are ``OSError``."""
    try:
        yield
    except (DockerException, OSError) as error:
        raise HarnessError(f"Docker could not {doing}: {brief(str(error))}") from error


def connect() -> Any:
    """The engine that DOCKER_HOST names, or the local one."""
    with engine_faults("be reached"):
        client = docker.from_env(timeout=10)
        client.ping()
    client.api.timeout = 3600  # committing 9 GB takes minutes
    return client


def labels() -> dict[str, str]:
    """Marks a thing as made by guidecheck, and by which process."""
    return {LABEL: machine_id(), _OWNER: f"{machine_id()}:{os.getpid()}"}


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


def remove_orphans(client: Any) -> int:
    """Remove the containers of guidecheck processes on this machine that have died, with their unnamed volumes."""
    removed = 0
    for container in client.api.containers(all=True, filters={"label": _OWNER}):
        machine, _, pid = container["Labels"][_OWNER].partition(":")
        if machine == machine_id() and pid.isdigit() and not _is_running(int(pid)):
            with suppress(DockerException):
                client.api.remove_container(container["Id"], force=True, v=True)
                removed += 1
    return removed


@contextmanager
def container(client: Any, image: str, **arguments: Any) -> Iterator[Any]:
    """A container, created but not started, and removed at the end of the block."""
    with engine_faults(f"create a container from {image}"):
        made = client.containers.create(image, labels=labels(), **arguments)
    try:
        yield made
    finally:
        with suppress(DockerException, OSError):
            made.remove(force=True, v=True)


def committed_labels() -> dict[str, str]:
    """Labels for an image. It has no owner, so that a container a user starts from it is never taken for an orphan."""
    return {**labels(), _OWNER: ""}


@contextmanager
def archive(files: Mapping[str, Path | bytes]) -> Iterator[IO[bytes]]:
    """A tar file of the given files, folders and contents, by their names in it, readable by any user."""

    def neutral(info: tarfile.TarInfo) -> tarfile.TarInfo | None:
        info.uid = info.gid = 0
        info.uname = info.gname = ""
        info.mode |= 0o555 if info.isdir() else 0o444
        return None if "__pycache__" in info.name.split("/") else info

    with tempfile.TemporaryFile() as file:
        with tarfile.open(fileobj=file, mode="w", dereference=True) as tar:
            for name, content in files.items():
                if isinstance(content, Path):
                    tar.add(content, name, filter=neutral)
                else:
                    info = tarfile.TarInfo(name)
                    info.size = len(content)
                    tar.addfile(info, io.BytesIO(content))
        file.seek(0)
        yield file


def put(made: Any, folder: str, files: Mapping[str, Path | bytes]) -> None:
    """Copy files into a container. Unlike a bind mount, this works on a remote engine."""
    with archive(files) as tar:
        made.put_archive(folder, tar)
