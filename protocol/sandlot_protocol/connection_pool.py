"""Connections to guests that are between two requests. A new one costs three round trips into gVisor."""

from __future__ import annotations

import asyncio
from collections.abc import Hashable

from sandlot_protocol.framing import Channel

_PER_GUEST = 8


class ConnectionPool:
    def __init__(self) -> None:
        self._kept: dict[Hashable, dict[Channel, asyncio.TimerHandle]] = {}

    def keep(self, guest: Hashable, channel: Channel, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        kept = self._kept.setdefault(place := (loop, guest), {})
        if len(kept) < _PER_GUEST:
            kept[channel] = loop.call_later(seconds, self._expire, place, channel)
        else:
            channel.abort()

    def take(self, guest: Hashable) -> Channel | None:
        """The one that was used last. It may have broken unnoticed."""
        place = asyncio.get_running_loop(), guest
        while kept := self._kept.get(place):
            self._remove(place, channel := next(reversed(kept)))
            if channel.is_open:
                return channel
            channel.abort()
        return None

    def _expire(self, place: Hashable, channel: Channel) -> None:
        self._remove(place, channel)
        channel.abort()

    def _remove(self, place: Hashable, channel: Channel) -> None:
        self._kept[place].pop(channel).cancel()
        if not self._kept[place]:
            del self._kept[place]
