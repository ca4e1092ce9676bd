"""Feed an upload from the caller's own task.

obstore and aiohttp read a body in tasks of their own, which outlive a cancelled call, and they wrap its errors.
"""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine
from typing import Any

from sandlot_core.snapshots.stores.base import StoreFailed

# For one chunk to be taken, or the last to be stored. The time that the source takes does not count.
_STALL_SECONDS = 90
_ABORT_SECONDS = 2
_STALLED = "The store of snapshots stopped taking data."


class _Abandoned(Exception):
    """Ends a body in such a way that it is not taken for a whole one."""


async def relay(
    chunks: AsyncIterable[bytes], upload: Callable[[AsyncIterator[bytes]], Coroutine[Any, Any, None]]
) -> None:
    queue: asyncio.Queue[bytes | _Abandoned | None] = asyncio.Queue(1)

    async def body() -> AsyncIterator[bytes]:
        while (item := await queue.get()) is not None:
            if isinstance(item, _Abandoned):
                raise item
            yield item

    async def hand_over(item: bytes | None) -> None:
        handing = asyncio.create_task(queue.put(item))
        try:
            await asyncio.wait([handing, uploading], timeout=_STALL_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if not handing.done():
                if uploading.done():
                    uploading.result()
                raise StoreFailed(_STALLED)
        finally:
            handing.cancel()

    uploading = asyncio.create_task(upload(body()), name="snapshot upload")
    uploading.add_done_callback(lambda task: task.cancelled() or task.exception())
    try:
        async for chunk in chunks:
            await hand_over(chunk)
        await hand_over(None)
        await asyncio.wait([uploading], timeout=_STALL_SECONDS)
        if not uploading.done():
            raise StoreFailed(_STALLED)
        uploading.result()
    except BaseException:
        if queue.full():
            queue.get_nowait()
        queue.put_nowait(_Abandoned())
        # Time for the store to drop the parts that it has.
        await asyncio.wait([uploading], timeout=_ABORT_SECONDS)
        raise
    finally:
        uploading.cancel()
