"""What a run wrote: its first or its latest part is kept for later callers, and all goes to those who follow live."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sandlot_protocol.framing import CHUNK_BYTES, MAX_REPORT_BYTES, OFFSET, Channel, Frame


class Stream(NamedTuple):
    kind: Frame
    kept: bytearray
    first: int
    written: int


class Output:
    def __init__(self, limit: int, *, latest: bool = False) -> None:
        self._latest = latest
        self._limits = {Frame.STDOUT: limit, Frame.STDERR: limit, Frame.REPORT: MAX_REPORT_BYTES}
        self._kept = {kind: bytearray() for kind in self._limits}
        self._written = dict.fromkeys(self._limits, 0)
        self._first = dict.fromkeys(self._limits, 0)  # Where in its stream the kept part starts.
        self._grown = asyncio.Event()
        self._followers: set[Channel] = set()
        self.truncated = False

    @property
    def followed(self) -> bool:
        return bool(self._followers)

    @property
    def has_slow_follower(self) -> bool:
        return any(channel.streams[1].transport.get_write_buffer_size() > CHUNK_BYTES for channel in self._followers)

    def add(self, kind: Frame, data: bytes) -> None:
        room = self._limits[kind] - len(self._kept[kind])
        if self._latest and kind is not Frame.REPORT:
            self._kept[kind] += data
            self._drop(kind, max(0, len(data) - room))
        else:
            self._kept[kind] += data[:room]
        self.truncated |= len(data) > room
        if data and kind is not Frame.REPORT:
            for channel in self._followers:
                channel.put(kind, OFFSET.pack(self._written[kind]) + data)
        self._written[kind] += len(data)
        self._grown.set()

    def written(self, kind: Frame) -> int:
        return self._written[kind]

    def read(self, kind: Frame, offset: int, limit: int) -> tuple[bytes, int, bool]:
        """Give the data, the offset after it, and whether some was lost. A negative offset counts from the end."""
        first, kept, written = self._first[kind], self._kept[kind], self._written[kind]
        offset = max(0, written + offset) if offset < 0 else min(offset, written)
        start = max(offset, first)
        if start >= first + len(kept):
            return b"", written, offset < written
        data = bytes(kept[start - first : start - first + limit])
        return data, start + len(data), start > offset

    async def passes(self, offsets: Mapping[Frame, int]) -> None:
        while all(self._written[kind] <= max(offset, 0) for kind, offset in offsets.items()):
            self._grown.clear()
            await self._grown.wait()

    def take_report(self) -> bytes:
        report, self._kept[Frame.REPORT] = self._kept[Frame.REPORT], bytearray()
        return bytes(report)

    def streams(self) -> tuple[Stream, ...]:
        """Those that were written to."""
        used = [kind for kind, written in self._written.items() if written]
        return tuple(Stream(kind, self._kept[kind], self._first[kind], self._written[kind]) for kind in used)

    @classmethod
    def of(cls, streams: Sequence[Stream], truncated: bool) -> Output:
        output = cls(0)
        output.truncated = truncated
        for kind, kept, first, written in streams:
            output._kept[kind], output._first[kind], output._written[kind] = kept, first, written
        return output

    def _drop(self, kind: Frame, count: int) -> None:
        del self._kept[kind][:count]
        self._first[kind] += count

    async def followers_caught_up(self) -> None:
        """Waiting here before reading more makes a slow follower slow the writer, as a pipe would."""
        for channel in list(self._followers):
            try:
                await channel.drain()
            except OSError:
                self._followers.discard(channel)

    async def replay(self, channel: Channel, kinds: Sequence[Frame]) -> None:
        """Send what is kept. On return the channel has missed nothing."""
        sent = dict.fromkeys(kinds, 0)
        while behind := [kind for kind in kinds if self._kept[kind] and sent[kind] < self._end_of_kept(kind)]:
            for kind in behind:
                data, sent[kind], _ = self.read(kind, sent[kind], CHUNK_BYTES)
                offset = sent[kind] - len(data)
                await channel.send(kind, OFFSET.pack(offset) + data)

    def _end_of_kept(self, kind: Frame) -> int:
        return self._first[kind] + len(self._kept[kind])

    def follow(self, channel: Channel) -> None:
        self._followers.add(channel)

    def unfollow(self, channel: Channel) -> None:
        self._followers.discard(channel)
