"""E2B's timeout counts from now, and stands still during a pause. `ttlSeconds` counts from creation, paused or not."""

import math
import time
from typing import Annotated

from pydantic import Field

from sandlot.errors import ConflictError, PauseError, SandboxGoneError, SandboxUnavailableError, SandlotError
from sandlot.models.sandboxes import SNAPSHOT_WAIT_SECONDS, UpdateSandbox
from sandlot_core.resources.lifecycle import state_of
from sandlot_core.resources.objects import SANDBOX, Object, name_of
from sandlot_gateway.compat.e2b.settings import Settings
from sandlot_gateway.services.sandbox_changes import creation_time
from sandlot_gateway.services.sandboxes import Sandboxes

DEFAULT_TIMEOUT = 300
Timeout = Annotated[int, Field(ge=0, le=365 * 86_400)]


def is_paused(sandbox: Object) -> bool:
    return state_of(sandbox).is_paused or bool(sandbox["spec"].get("paused"))


def end_of(sandbox: Object) -> float | None:
    ttl = sandbox["spec"].get("ttlSeconds")
    return None if ttl is None else creation_time(sandbox) + ttl


def ttl_while_starting(timeout: int) -> int:
    """The timeout is set once it runs, so that a slow start takes nothing from it."""
    return timeout + int(SNAPSHOT_WAIT_SECONDS)


async def set_timeout(sandboxes: Sandboxes, sandbox: Object, seconds: float) -> Object:
    """Refuses one that is paused, even by a call at the same moment, since the timeout would delete its files."""
    changes = UpdateSandbox(ttl_seconds=max(math.ceil(time.time() + max(seconds, 1) - creation_time(sandbox)), 1))
    return await sandboxes.update(name_of(sandbox), changes, check=_refuse_if_paused)


async def pause(sandboxes: Sandboxes, sandbox: Object) -> None:
    name, is_e2bs = name_of(sandbox), bool(Settings.of(sandbox))
    if state_of(sandbox).is_paused and sandbox["spec"].get("paused"):
        raise ConflictError(f'Sandbox "{name}" is paused already.')
    try:
        await sandboxes.pause(name, SNAPSHOT_WAIT_SECONDS, remove_ttl=is_e2bs)
    except (ConflictError, PauseError) as error:
        if is_e2bs and (end := end_of(sandbox)):
            await set_timeout(sandboxes, sandbox, max(end - time.time(), DEFAULT_TIMEOUT))
        # The SDKs would take a 409 for "paused already", and would repeat a 503.
        raise SandlotError(str(error), code=error.code) from None


async def resume(sandboxes: Sandboxes, sandbox: Object, timeout: int) -> Object:
    """It then has at least that long. One that was made through another API never to expire, stays so."""
    try:
        resumed = await sandboxes.resume(name_of(sandbox), SNAPSHOT_WAIT_SECONDS)
    except SandboxUnavailableError:
        if sandbox["spec"].get("paused"):  # Or it would start once there is room, with no timeout.
            await sandboxes.store.patch(SANDBOX, sandbox, {"spec": {"paused": True}})
        raise
    end = end_of(resumed) or (0 if Settings.of(resumed) else math.inf)
    return await set_timeout(sandboxes, resumed, timeout) if end < time.time() + timeout else resumed


async def for_call(sandboxes: Sandboxes, sandbox: Object) -> None:
    """As on E2B, a call wakes a sandbox that was asked to pause only if it has `autoResume`."""
    if not sandbox["spec"].get("paused"):
        return
    if not ((settings := Settings.of(sandbox)) and settings.auto_resume):
        raise _paused_error(sandbox)
    await resume(sandboxes, sandbox, max(settings.timeout, DEFAULT_TIMEOUT))


def _refuse_if_paused(sandbox: Object) -> None:
    if sandbox["spec"].get("paused"):
        raise _paused_error(sandbox)


def _paused_error(sandbox: Object) -> SandlotError:
    return SandboxGoneError(f'Sandbox "{name_of(sandbox)}" is paused. Connect to it to resume it.')
