"""Changes in a sandbox's folder: as a stream, or kept by the guest for any replica to ask for."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sandlot.models.files import FileChange, WatchRequest
from sandlot_core.guests.link import Link
from sandlot_gateway.services.files import info_of
from sandlot_protocol import client
from sandlot_protocol.framing import Channel
from sandlot_protocol.messages.files import Changes, EndWatch, TakeChanges, WatchFolder

# A guest could otherwise keep the gateway busy with batches.
_BATCH_SECONDS = 0.01


@asynccontextmanager
async def follow(
    link: Link, request: WatchRequest, *, entries: bool, user: str | None = None
) -> AsyncIterator[tuple[str, AsyncIterator[list[FileChange]]]]:
    """Once the watch is in place: the folder's absolute path, and its changes. A quiet second gives an empty list."""
    order = WatchFolder(path=request.path, recursive=request.recursive, entries=entries, user=user)
    async with link.guard(), link.guest.operation(order) as (channel, watching):
        yield watching.path, _batches(channel)


async def begin(link: Link, request: WatchRequest, *, entries: bool, user: str | None = None) -> str:
    """Returns an id for `take` and `end`."""
    order = WatchFolder(path=request.path, recursive=request.recursive, entries=entries, polled=True, user=user)
    return (await link.ask(order)).id


async def take(link: Link, watch_id: str) -> list[FileChange]:
    """Those since the last call."""
    return _changes(await link.fetch(TakeChanges(id=watch_id)))


async def end(link: Link, watch_id: str) -> None:
    await link.ask(EndWatch(id=watch_id))


async def _batches(channel: Channel) -> AsyncIterator[list[FileChange]]:
    while True:
        async with asyncio.timeout(client.REPLY_SECONDS):
            batch = await channel.receive_as(Changes)
        yield _changes(batch)
        await asyncio.sleep(_BATCH_SECONDS)


def _changes(batch: Changes) -> list[FileChange]:
    return [
        FileChange(type=each.kind, path=each.path, name=each.name, entry=info_of(each.entry) if each.entry else None)
        for each in batch.items
    ]
