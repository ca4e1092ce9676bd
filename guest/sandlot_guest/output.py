"""What a run wrote: the first part is kept for later callers, and all of it goes to those who follow live."""

from __future__ import annotations

from collections.abc import Sequence

from sandlot_guest.wire import CHUNK_BYTES, MAX_REPORT_BYTES, OFFSET, Channel, Frame


class Output:
    def __init__(self, limit: int) -> None:
        self._limits = {Frame.STDOUT: limit, Frame.STDERR: limit, Frame.REPORT: MAX_REPORT_BYTES}
        self._kept = {kind: bytearray() for kind in self._limits}
        self._written = dict.fromkeys(self._limits, 0)
        self._followers: set[Channel] = set()
        self.truncated = False

    @property
    def size(self) -> int:
        return sum(map(len, self._kept.values()))

    @property
    def followed(self) -> bool:
        return bool(self._followers)

    def add(self, kind: Frame, data: bytes) -> None:
        room = self._limits[kind] - len(self._kept[kind])
        self._kept[kind] += data[:room]
        self.truncated |= len(data) > room
        if data and kind is not Frame.REPORT:
            for channel in self._followers:
                channel.put(kind, OFFSET.pack(self._written[kind]) + data)
        self._written[kind] += len(data)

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
        while behind := [kind for kind in kinds if sent[kind] < len(self._kept[kind])]:
            for kind in behind:
                offset = sent[kind]
                data = self._kept[kind][offset : offset + CHUNK_BYTES]
                sent[kind] += len(data)
                await channel.send(kind, OFFSET.pack(offset) + data)

    def follow(self, channel: Channel) -> None:
        self._followers.add(channel)

    def unfollow(self, channel: Channel) -> None:
        self._followers.discard(channel)
