"""Files with holes. gVisor reports none, neither in `st_blocks` nor to `SEEK_HOLE`, so only zeros can show them."""

from __future__ import annotations

import os
import random
from typing import IO

from sandlot_protocol.framing import CHUNK_BYTES
from sandlot_protocol.time_slices import Steps

_PAGE_BYTES = 4096
_EMPTY_PAGE, _EMPTY_CHUNK = bytes(_PAGE_BYTES), bytes(CHUNK_BYTES)
_FEWEST_SAMPLES, _MOST_SAMPLES = 16, 4096


def copy(content: IO[bytes], file: IO[bytes]) -> Steps[None]:
    """Pages of zeros become holes, or a sparse file would no longer fit on the disk."""
    has_holes = False
    while chunk := content.read(CHUNK_BYTES):
        if _EMPTY_PAGE in chunk:
            has_holes = True
            _write_around_holes(chunk, file)
        else:
            file.write(chunk)
        yield
    if has_holes:
        file.truncate()


def _write_around_holes(chunk: bytes, file: IO[bytes]) -> None:
    skipped = len(chunk) if chunk == _EMPTY_CHUNK else 0
    for start in range(skipped, len(chunk), _PAGE_BYTES):
        if (page := chunk[start : start + _PAGE_BYTES]) == _EMPTY_PAGE:
            skipped += _PAGE_BYTES
            continue
        if skipped:
            file.seek(skipped, os.SEEK_CUR)
            skipped = 0
        file.write(page)
    file.seek(skipped, os.SEEK_CUR)


def estimate_zeros(path: str, length: int, bytes_per_sample: int) -> Steps[int]:
    """How much of the file is pages of zeros, by one page from each of its equal parts."""
    parts = min(max(length // bytes_per_sample, _FEWEST_SAMPLES), _MOST_SAMPLES)
    pages, empty = length // _PAGE_BYTES, 0
    handle = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    try:
        for part in range(parts):
            page = int((part + random.random()) * pages / parts)
            empty += os.pread(handle, _PAGE_BYTES, page * _PAGE_BYTES) == _EMPTY_PAGE
            yield
    finally:
        os.close(handle)
    return length * empty // parts
