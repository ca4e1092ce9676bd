"""How long to go on trying when a gateway does not answer, or says to wait."""

import asyncio
import random
import time

# A wrong URL fails soon. A gateway that has answered before gets time to restart, or to be replaced.
FIRST_CONTACT_SECONDS = 3.0
REATTACH_SECONDS = 30.0
RATE_LIMIT_SECONDS = 60.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 1.0


class Retries:
    """The time counts from the first failure."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.reset()

    def reset(self) -> None:
        self._deadline: float | None = None
        self._pause = _FIRST_PAUSE

    async def wait(self, at_least: float = 0) -> bool:
        """False if it is time to give up."""
        now = time.monotonic()
        self._deadline = self._deadline or now + self._seconds
        # Callers that were refused together must not all come back together.
        pause = max(self._pause, at_least) * random.uniform(1, 1.5)
        if now + pause > self._deadline:
            return False
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        await asyncio.sleep(pause)
        return True
