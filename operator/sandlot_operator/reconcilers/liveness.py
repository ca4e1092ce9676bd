"""Find the machines whose guest has stopped answering, as it does when gVisor's kernel deadlocks."""

import asyncio
import errno
import random

from sandlot_core.resources.objects import Key, uid_of
from sandlot_operator.machines.base import Machines
from sandlot_protocol.client import Guest

PERIOD_SECONDS = 30.0
# There are two tries, since one could time out because this whole machine was suspended.
TRY_SECONDS = 45.0
_REDIAL_SECONDS = 1.0


class Liveness:
    def __init__(self, machines: Machines) -> None:
        self._machines = machines
        self._due: dict[Key, float] = {}

    async def reconcile(self, key: Key) -> float | None:
        now = asyncio.get_running_loop().time()
        machine = self._machines.get(key)
        if not machine or not machine.address or machine.ended:
            self._due.pop(key, None)
            return None
        # The first check is at a random time, so that a new operator does not ask every guest at once.
        if (wait := self._due.setdefault(key, now + random.uniform(1, PERIOD_SECONDS)) - now) > 0:
            return wait
        guest = self._machines.guest(machine)
        if await _is_silent(guest) and await _is_silent(guest):
            latest = self._machines.store.cache.get(key)
            if latest and uid_of(latest) == machine.uid and not await self._machines.is_network_down(machine):
                await self._machines.mark_unresponsive(machine)
        self._due[key] = now + PERIOD_SECONDS
        return 0


async def _is_silent(guest: Guest) -> bool:
    """A connection that is refused or cut is no silence: some kernel, or a firewall, is at work."""
    try:
        async with asyncio.timeout(TRY_SECONDS):
            while not await _answers(guest):
                await asyncio.sleep(_REDIAL_SECONDS)
    except TimeoutError:
        return True
    return False


async def _answers(guest: Guest) -> bool:
    try:
        await guest.ping()
    except OSError as error:
        # A Unix socket whose backlog is full says to try again. A frozen pod does not answer ARP, so it has no route.
        return not isinstance(error, TimeoutError) and error.errno not in (errno.EAGAIN, errno.EHOSTUNREACH)
    return True
