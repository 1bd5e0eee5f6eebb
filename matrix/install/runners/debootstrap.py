"""Making a base image from Debian's packages, for sites that can reach no image registry."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from ...errors import HarnessError, UsageError
from ...paths import cache_dir
from ...util.scrub import brief
from . import engine
from .base import require_space

LOCAL_BASE = "guidecheck-base:bookworm"
# Triton builds its launcher with a C compiler the first time that a kernel runs.
_PACKAGES = "python3,python3-dev,ca-certificates,gcc,libc6-dev,libgomp1"


def make_base_image(mirror: str | None = None) -> str:
    """Build Debian 12 with its Python 3.11, load it into the engine and return its name."""
    if shutil.which("debootstrap") is None:
        raise UsageError("debootstrap is not installed", "On Debian or Ubuntu: apt-get install debootstrap.")
    if os.geteuid():
        raise UsageError("debootstrap must run as root")
    client = engine.connect()
    cache_dir().mkdir(parents=True, exist_ok=True)
    require_space(cache_dir(), 2)
    with tempfile.TemporaryDirectory(dir=cache_dir()) as folder:
        root, tar = Path(folder, "root"), Path(folder, "root.tar")
        command = ["debootstrap", "--variant=minbase", f"--include={_PACKAGES}", "bookworm", str(root)]
        done = subprocess.run([*command, *([mirror] if mirror else [])], capture_output=True, text=True)
        if done.returncode:
            raise HarnessError(f"debootstrap failed: {brief((done.stdout + done.stderr)[-400:])}")
        # These hold the mirror's address, which may carry a password, and this machine's name and resolver.
        private = ["var/lib/apt/lists/*_*", "var/log/bootstrap.log", "etc/hostname", "etc/resolv.conf"]
        for pattern in ["var/cache/apt/archives/*.deb", *private, *(["etc/apt/sources.list"] if mirror else [])]:
            for path in root.glob(pattern):
                path.unlink()
        subprocess.run(["tar", "-C", root, "-cf", tar, "."], check=True)
        with engine.engine_faults("import the base image"):
            client.api.import_image(str(tar), *LOCAL_BASE.split(":"), changes=['CMD ["/bin/sh"]'])
            client.images.get(LOCAL_BASE)
    return LOCAL_BASE
