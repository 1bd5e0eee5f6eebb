"""Running a release's own worker on a real GPU. See docs/hardware.md."""

from .detect import detect
from .devices import Device
from .probes import mask_kernel, probe
from .selection import choose, matching

__all__ = ["Device", "choose", "detect", "mask_kernel", "matching", "probe"]
