"""Finding this machine's GPUs, without loading a GPU library."""

import csv
import re
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from .devices import Device

Run = Callable[[Sequence[str]], str]

_NVIDIA_SMI = ("nvidia-smi", "--query-gpu=index,uuid,compute_cap,driver_version,name", "--format=csv,noheader")
_TOPOLOGY = "sys/class/kfd/kfd/topology/nodes"


def output_of(command: Sequence[str]) -> str:
    """What a tool prints, even if it fails: ``nvidia-smi`` lists the good devices of a host that has lost one."""
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def _nvidia(run: Run) -> list[Device]:
    found = []
    for row in csv.reader(run(_NVIDIA_SMI).splitlines(), skipinitialspace=True):
        if len(row) >= 5 and row[0].isdecimal() and re.fullmatch(r"\d+\.\d", row[2]):
            index, uuid, capability, driver, *name = row
            found.append(Device("cuda", f"sm{capability.replace('.', '')}", int(index), ", ".join(name), uuid, driver))
    return found


def _properties(node: Path) -> dict[str, int]:
    try:
        text = (node / "properties").read_text(encoding="ascii", errors="replace")
    except OSError:  # the kernel refuses the nodes of devices that this cgroup may not use, and ROCm skips them too
        return {}
    return {name: int(value) for name, value in re.findall(r"^(\w+) (\d+)$", text, re.MULTILINE)}


def _amd_from_topology(root: Path) -> list[Device]:
    found: list[Device] = []
    nodes = [node for node in (root / _TOPOLOGY).glob("*") if node.name.isdecimal()]
    for node in sorted(nodes, key=lambda path: int(path.name)):
        properties = _properties(node)
        target = properties.get("gfx_target_version")
        render = f"/dev/dri/renderD{properties.get('drm_render_minor')}"
        files = [root / "dev/kfd", root / render[1:]]
        if target and all(file.exists() for file in files):
            arch = f"gfx{target // 10_000}{target // 100 % 100:x}{target % 100:x}"
            uuid = f"GPU-{properties['unique_id']:016x}" if properties.get("unique_id") else None
            groups = tuple(sorted({str(file.stat().st_gid) for file in files}))
            found.append(Device("rocm", arch, len(found), uuid=uuid, render_node=render, groups=groups))
    return found


def _amd_from_rocminfo(run: Run) -> list[Device]:
    found: list[Device] = []
    for agent in re.split(r"^Agent \d+\s*$", run(["rocminfo"]), flags=re.MULTILINE)[1:]:
        # Reversed, so that the agent's own name wins over those of its instruction sets.
        facts = dict(reversed(re.findall(r"^ +([\w ]+): *(.*?) *$", agent, re.MULTILINE)))
        if facts.get("Device Type") == "GPU" and facts.get("Name", "").startswith("gfx"):
            uuid = facts.get("Uuid") if facts.get("Uuid") != "GPU-XX" else None
            found.append(Device("rocm", facts["Name"], len(found), facts.get("Marketing Name", ""), uuid))
    return found


def detect(run: Run = output_of, root: Path = Path("/")) -> list[Device]:
    """Every GPU here. Older kernels do not publish an AMD target, which ``rocminfo`` then gives."""
    return _nvidia(run) + (_amd_from_topology(root) or _amd_from_rocminfo(run))
