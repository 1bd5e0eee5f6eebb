"""Removing what guidecheck made, and nothing else. Results are never touched."""

import shutil
from collections.abc import Iterator

from docker.errors import DockerException

from ..agent.overlay import machine_id
from ..errors import HarnessError
from ..paths import cache_dir
from .runners import engine

_KEPT = ("machine-id", "server.lock")


def _docker(dry_run: bool) -> Iterator[str]:
    try:
        client = engine.connect()
    except HarnessError:
        return
    ours = {"label": f"{engine.LABEL}={machine_id()}"}
    with engine.engine_faults("be cleaned"):
        if not dry_run and (count := engine.remove_orphans(client)):
            yield f"{count} containers of runs that were killed"
        # Labels are inherited, so a user's image that was built on one of ours has ours too: the name must match.
        images = sorted(client.api.images(filters=ours), key=lambda image: -image["Created"])
        tags = [tag for image in images for tag in image["RepoTags"] or () if tag.startswith("guidecheck-")]
        volumes = [volume["Name"] for volume in client.api.volumes(ours)["Volumes"] or ()]
    for kind, names, remove in (
        ("image", tags, client.api.remove_image),
        ("volume", volumes, client.api.remove_volume),
    ):
        for name in names:
            try:
                if not dry_run:
                    remove(name)
                yield f"{kind} {name}"
            except DockerException:
                yield f"nothing of {kind} {name}, which is in use"


def clean(dry_run: bool = False) -> Iterator[str]:
    """Remove our images, volumes, leftover containers and cache, naming each as it goes."""
    yield from _docker(dry_run)
    for path in sorted(cache_dir().glob("*")):
        if path.name not in _KEPT:
            if not dry_run:
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
            yield str(path)
