"""Call the SDK from Inspect, whose cancellation and errors are its own."""

import asyncio
import re
from collections.abc import Coroutine
from typing import Any, TypeVar

import anyio
from inspect_ai.util import SandboxUnavailableError, SandboxUserUnsupportedError

from sandlot import errors

T = TypeVar("T")

# The guest has no code of its own for these.
_NO_SUCH_USER = re.compile("can run a command as|has no (user|group)")


async def in_own_task(work: Coroutine[Any, Any, T]) -> T:
    """anyio cancels every `await` in a cancelled scope. In a task of its own, the SDK can still stop remote work."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        task.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.gather(task, return_exceptions=True)
        raise


async def in_sandbox(work: Coroutine[Any, Any, T]) -> T:
    """Inspect shows the model these errors, and ends the sample for any other."""
    try:
        return await in_own_task(work)
    except (errors.SandboxUnavailableError, errors.SandboxNotFoundError) as error:
        raise SandboxUnavailableError(str(error)) from error
    except errors.InvalidRequestError as error:
        if _NO_SUCH_USER.search(str(error)):
            raise SandboxUserUnsupportedError(str(error)) from error
        raise
