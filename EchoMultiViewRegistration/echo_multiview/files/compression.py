"""Compressing on all cores, into one stream that any reader of gzip or zlib takes (RFC 1950 to 1952)."""

from __future__ import annotations

import itertools
import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

_GZIP_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"  # deflate, with no name, time or system
_ZLIB_HEADER = b"\x78\x01"
_LAST_BLOCK = b"\x03\x00"  # an empty one
_BLOCKS_AT_ONCE = 32


def as_gzip(blocks: Iterable[bytes]) -> Iterator[bytes]:
    yield _GZIP_HEADER
    checksum = length = 0
    for block, deflated in _side_by_side(blocks):
        checksum = zlib.crc32(block, checksum)
        length += len(block)
        yield deflated
    yield _LAST_BLOCK + struct.pack("<II", checksum, length % 2**32)


def as_zlib(blocks: Iterable[bytes]) -> Iterator[bytes]:
    yield _ZLIB_HEADER
    checksum = zlib.adler32(b"")
    for block, deflated in _side_by_side(blocks):
        checksum = zlib.adler32(block, checksum)
        yield deflated
    yield _LAST_BLOCK + struct.pack(">I", checksum)


def _side_by_side(blocks: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Each block, with its deflated form."""
    waiting = iter(blocks)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        while batch := list(itertools.islice(waiting, _BLOCKS_AT_ONCE)):
            yield from zip(batch, pool.map(_deflated, batch), strict=True)


def _deflated(block: bytes) -> bytes:
    """It ends on a whole byte and refers to nothing earlier, so such pieces can be joined."""
    # Speckle never repeats and padding always does, so looking only for runs packs as well in half the time.
    packer = zlib.compressobj(1, wbits=-zlib.MAX_WBITS, strategy=zlib.Z_RLE)
    return packer.compress(block) + packer.flush(zlib.Z_SYNC_FLUSH)
