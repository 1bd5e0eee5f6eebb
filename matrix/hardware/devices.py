"""A GPU, and how a cell is given it."""

from dataclasses import dataclass
from typing import Any

# Tensor-parallel workers talk through shared memory, of which Docker gives 64 MB. This avoids sharing the host's.
_SHARED_MEMORY = "8g"


@dataclass(frozen=True)
class Device:
    """One GPU. ``index`` counts as ``nvidia-smi`` does, or in the order of ROCm's topology."""

    vendor: str
    arch: str
    """As cell ids spell it: ``sm90`` or ``gfx942``."""
    index: int
    name: str = ""
    uuid: str | None = None
    driver: str | None = None
    render_node: str | None = None
    groups: tuple[str, ...] = ()
    """The numeric groups that own an AMD device's nodes. An image's ``render`` group rarely has the same number."""

    def __str__(self) -> str:
        return f"{self.vendor}:{self.index} ({', '.join(filter(None, (self.name, self.arch)))})"

    def environment(self, *peers: "Device") -> dict[str, str]:
        """The variables that show a process on the host only this device and its peers. Not for a container."""
        indices = [device.index for device in (self, *peers)]
        # Numbers, since older releases cannot read a UUID here.
        visible = ",".join(map(str, indices))
        if self.vendor == "cuda":
            return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": visible}
        # HIP counts within what ROCr shows, so ROCr must hide none below ours. vLLM wants the other two equal.
        below = ",".join(map(str, range(max(indices) + 1)))
        return {"ROCR_VISIBLE_DEVICES": below, "HIP_VISIBLE_DEVICES": visible, "CUDA_VISIBLE_DEVICES": visible}

    def docker_arguments(self, *peers: "Device") -> dict[str, Any]:
        """Keyword arguments for ``containers.create`` that pass in this device and its peers."""
        devices = (self, *peers)
        if self.vendor == "cuda":
            ids = [device.uuid or str(device.index) for device in devices]
            request = {"Driver": "nvidia", "DeviceIDs": ids, "Capabilities": [["gpu", "compute", "utility"]]}
            return {"device_requests": [request], "shm_size": _SHARED_MEMORY}
        nodes = [device.render_node for device in devices if device.render_node]
        known = len(nodes) == len(devices)
        return {
            "devices": [f"{node}:{node}:rw" for node in ("/dev/kfd", *(nodes if known else ["/dev/dri"]))],
            "group_add": sorted({group for device in devices for group in device.groups}) or ["video"],
            "security_opt": ["seccomp=unconfined"],
            "shm_size": _SHARED_MEMORY,
            **({} if known else {"environment": self.environment(*peers)}),
        }
