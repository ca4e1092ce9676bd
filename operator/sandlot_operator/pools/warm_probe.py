"""Which warm machines have a guest that answers. A pod is Running well before that.

The connection that asked stays open, so a claim has only its one request to send.
"""

import asyncio
from collections.abc import Callable, Sequence

from sandlot_core.resources.causes import Cause
from sandlot_operator.machines.base import Machine, Machines
from sandlot_operator.statuses import ReconcileError
from sandlot_protocol.errors import Refusal
from sandlot_protocol.messages.control import Describe, Description
from sandlot_protocol.tasks import spawn

_KEEP_SECONDS = 3600
_FIRST_RETRY, _LAST_RETRY = 0.1, 2.0


class WarmProbe:
    """For one pool."""

    def __init__(self, machines: Machines, on_answer: Callable[[], None]) -> None:
        self._machines = machines
        self._on_answer = on_answer
        self._asked: dict[str, asyncio.Task[Description]] = {}

    def track(self, pool: Sequence[Machine]) -> None:
        """Ask the machines that are new, and forget those that have left."""
        present = {machine.uid: machine for machine in pool if machine.address}
        for uid in self._asked.keys() - present.keys():
            self._asked.pop(uid).cancel()
        for uid in present.keys() - self._asked.keys():
            self._asked[uid] = spawn("probe a warm machine", self._ask(present[uid]))

    def answered(self) -> dict[str, Description]:
        """What the guests said of themselves, by their machines' UIDs."""
        return {uid: asked.result() for uid, asked in self._asked.items() if asked.done()}

    async def _ask(self, machine: Machine) -> Description:
        guest = self._machines.guest(machine)
        pause = _FIRST_RETRY
        while True:
            try:
                async with guest.repeatable(Describe(), keep_seconds=_KEEP_SECONDS) as (_, about):
                    self._on_answer()
                    return about
            except (OSError, Refusal):
                await asyncio.sleep(pause)
                pause = min(1.5 * pause, _LAST_RETRY)


def check_preload(about: Description, template: str) -> None:
    if problem := about.preload_problem:
        raise ReconcileError(
            Cause.PRELOAD_FAILED, f'the preload of template "{template}" failed: {problem}', final=True
        )
