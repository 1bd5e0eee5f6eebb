"""Reading which GPUs a CUDA library has code for, from the headers of its fat binaries, in one forward pass.

cuobjdump would need the whole file and the toolkit, and version 13 aborts on libraries built with CUDA 12.1.
"""

import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

_MAGIC = struct.pack("<IHH", 0xBA55ED50, 1, 16)
_ENTRY = struct.Struct("<HHIQ12xI8xQ")  # kind, version, header size, payload size, architecture, flags
_KINDS = {1: "compute", 2: "sm"}
_ONE_ARCH, _ONE_FAMILY = 0x100000, 0x200000
_CHUNK = 1 << 20
_JETSON = (72, 87, 101, 110)


class Code(NamedTuple):
    """Machine code (``sm``) or PTX (``compute``). The suffix ``a`` binds it to one GPU, and ``f`` to one family."""

    kind: str
    arch: int
    suffix: str = ""

    def __str__(self) -> str:
        return f"{self.kind}_{self.arch}{self.suffix}"

    def runs_on(self, gpu: int, cuda: tuple[int, ...]) -> bool:
        """Whether a GPU can run it. Before CUDA 13.2 a Jetson takes no other GPU's machine code, and gives none."""
        if self.arch == gpu or (self.arch, gpu) == (101, 110):  # Thor was renumbered in CUDA 13
            return True
        if self.arch > gpu or self.suffix == "a":
            return False
        if self.kind == "compute" and not self.suffix:
            return True
        return self.arch // 10 == gpu // 10 and self.arch not in _JETSON and (gpu not in _JETSON or cuda >= (13, 2))


class _Reader:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._ahead = b""

    def find(self, mark: bytes) -> bool:
        """Move to just after the next ``mark``."""
        while (at := self._ahead.find(mark)) < 0:
            if not (more := self._stream.read(_CHUNK)):
                return False
            self._ahead = self._ahead[1 - len(mark) :] + more
        self._ahead = self._ahead[at + len(mark) :]
        return True

    def read(self, size: int) -> bytes:
        while len(self._ahead) < size and (more := self._stream.read(_CHUNK)):
            self._ahead += more
        data, self._ahead = self._ahead[:size], self._ahead[size:]
        return data

    def skip(self, size: int) -> bool:
        while size and (data := self.read(min(size, _CHUNK))):
            size -= len(data)
        return not size


def _entries(reader: _Reader, size: int) -> frozenset[Code] | None:
    codes = set()
    while size:
        header = reader.read(_ENTRY.size)
        if len(header) < _ENTRY.size:
            return None
        kind, _, header_size, payload, arch, flags = _ENTRY.unpack(header)
        length = header_size + payload
        if not _ENTRY.size <= header_size <= 1 << 16 or length > size or not reader.skip(length - _ENTRY.size):
            return None
        size -= length
        if kind in _KINDS:
            codes.add(Code(_KINDS[kind], arch, "a" if flags & _ONE_ARCH else "f" if flags & _ONE_FAMILY else ""))
    return frozenset(codes)


def fatbins(stream: IO[bytes]) -> Iterator[tuple[frozenset[Code], int]]:
    """The targets and the size of each fat binary. There is one for each compiled source file."""
    reader = _Reader(stream)
    while reader.find(_MAGIC):
        size = int.from_bytes(reader.read(8), "little")
        if codes := _entries(reader, size):  # otherwise the magic number was there by chance
            yield codes, size
