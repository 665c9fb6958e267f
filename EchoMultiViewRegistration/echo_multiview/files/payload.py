"""Whether a file's voxels are all there and undamaged. ITK ignores checksums, and fills in what is missing."""

from __future__ import annotations

import gzip
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

_BEST_COMPRESSION = 1032  # the most that deflate can achieve
_BLOCK_BYTES = 2**16
_GZIP_TRAILER_BYTES = 8  # the CRC, then the length
_ZLIB_TRAILER_BYTES = 4


class Packing(Enum):
    RAW = auto()
    GZIP = auto()
    ZLIB = auto()


@dataclass(frozen=True)
class Payload:
    """Where the voxels are stored, and how."""

    path: Path
    packing: Packing
    start: int = 0
    stated_length: int | None = None  # as stored; otherwise they run to the end of the file
    preamble: bytes = b""  # what comes before the voxels, once unpacked

    def has_room_for(self, voxel_bytes: int) -> bool:
        """Known without reading, so that no memory is claimed for voxels that cannot be there."""
        if self._end > self.path.stat().st_size:
            return False
        expansion = 1 if self.packing is Packing.RAW else _BEST_COMPRESSION
        return (self._end - self.start) * expansion >= len(self.preamble) + voxel_bytes

    def is_intact(self, voxels: NDArray[Any], voxel_bytes: int) -> bool:
        """``voxels`` are as ITK read them, with their axes in the file's order.

        If they give the stored checksum, nothing is unpacked again. If not, ITK may only have rescaled them or
        swapped their bytes, and the stream itself decides.
        """
        if self.packing is Packing.RAW or self._matches_checksum(voxels):
            return True
        try:
            with self.path.open("rb") as file:
                file.seek(self.start)
                blocks = _gzip_blocks(file) if self.packing is Packing.GZIP else _zlib_blocks(file)
                return sum(len(block) for block in blocks) >= len(self.preamble) + voxel_bytes
        except (EOFError, OSError, zlib.error):
            return False

    @property
    def _end(self) -> int:
        return self.path.stat().st_size if self.stated_length is None else self.start + self.stated_length

    def _matches_checksum(self, voxels: NDArray[Any]) -> bool:
        is_gzip = self.packing is Packing.GZIP
        update = zlib.crc32 if is_gzip else zlib.adler32
        checksum = update(self.preamble)
        for part in voxels:
            checksum = update(np.ascontiguousarray(part).data, checksum)
        with self.path.open("rb") as file:
            file.seek(max(0, self._end - (_GZIP_TRAILER_BYTES if is_gzip else _ZLIB_TRAILER_BYTES)))
            return file.read(4) == checksum.to_bytes(4, "little" if is_gzip else "big")


def _gzip_blocks(file: BinaryIO) -> Iterator[bytes]:
    with gzip.open(file) as unpacked:
        while block := unpacked.read(_BLOCK_BYTES):
            yield block


def _zlib_blocks(file: BinaryIO) -> Iterator[bytes]:
    unpacker = zlib.decompressobj(wbits=32 + zlib.MAX_WBITS)  # like ITK, this takes gzip's wrapper too
    while not unpacker.eof:
        packed = file.read(_BLOCK_BYTES)
        if not packed:
            raise EOFError
        yield unpacker.decompress(packed)
