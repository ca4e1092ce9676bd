"""A sandbox that waits for the quota, lives for as long as this process holds it, and expires if that is killed."""

import asyncio
import logging
import math
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

from sandlot.async_sandbox import AsyncSandbox
from sandlot.errors import CapacityError, RateLimitError, SandboxNotFoundError, SandlotError
from sandlot.models.sandboxes import SNAPSHOT_WAIT_SECONDS

_log = logging.getLogger(__name__)
_RENEWALS = 6
_CLEANUP_SECONDS = 10


class Lease:
    def __init__(self, box: AsyncSandbox, seconds: float, asked_at: float) -> None:
        self.box = box
        self._renewing = asyncio.create_task(self._renew(seconds, asked_at), name=f"lease of {box.name}")

    @classmethod
    async def take(cls, seconds: float, labels: Mapping[str, str], **options: Any) -> Self:
        """It expires `seconds` after its last renewal. `options` are those of `Sandbox.create`."""
        # Without `detach`, a local sandbox could not be kept after this process ends.
        options |= {
            "detach": True,
            "ttl_seconds": math.ceil(seconds + SNAPSHOT_WAIT_SECONDS),
            "wait": SNAPSHOT_WAIT_SECONDS,
        }
        mark = {"lease": uuid.uuid4().hex}
        while True:
            asked_at = time.time()
            try:
                return cls(await AsyncSandbox.create(labels={**labels, **mark}, **options), seconds, asked_at)
            except (CapacityError, RateLimitError) as error:
                _log.warning("Still waiting for room for a sandbox. %s", error)
                await asyncio.sleep(1)
            except asyncio.CancelledError:
                # The SDK leaves a named one, which may be another's. The label says whose it is.
                if options.get("name"):
                    with suppress(SandlotError, TimeoutError):
                        await asyncio.wait_for(_delete_all(mark), _CLEANUP_SECONDS)
                raise

    async def delete(self) -> None:
        self._renewing.cancel()
        await self.box.delete()

    async def keep(self) -> None:
        """It stays until somebody deletes it."""
        self._renewing.cancel()
        await asyncio.wait([self._renewing])
        with suppress(SandboxNotFoundError):
            await self.box.update(ttl_seconds=None)

    async def _renew(self, seconds: float, asked_at: float) -> None:
        while True:
            try:
                # A lifetime counts from the creation. Unlike the monotonic clock, this one runs while a laptop sleeps.
                await self.box.update(ttl_seconds=math.ceil(max(time.time() - asked_at, 0) + seconds))
            except SandboxNotFoundError:
                return
            except SandlotError as error:
                _log.warning('The lifetime of the sandbox "%s" was not extended: %s', self.box.name, error)
            await asyncio.sleep(seconds / _RENEWALS)


async def _delete_all(labels: Mapping[str, str]) -> None:
    for box in await AsyncSandbox.list(labels=labels):
        await box.delete()
