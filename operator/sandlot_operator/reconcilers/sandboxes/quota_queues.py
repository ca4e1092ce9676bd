"""Sandboxes that wait for quota are queued, and only the first tries again.

There is a queue for each size of pod, so that one which can never fit blocks no other size.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from sandlot_core.resources.causes import Cause
from sandlot_core.resources.objects import SANDBOX, Key, Object, created_at
from sandlot_operator.statuses import ReconcileError


class QueuedForQuota(ReconcileError):
    """Another sandbox is ahead of it. It is reconciled again when it is first."""


@dataclass
class _Queue:
    message: str = ""
    positions: dict[Key, tuple[float, int]] = field(default_factory=dict)

    @property
    def first(self) -> Key:
        return min(self.positions, key=self.positions.__getitem__)


class QuotaQueues:
    def __init__(self, wake: Callable[[Key], None]) -> None:
        self._wake = wake
        self._queues: defaultdict[str, dict[str, _Queue]] = defaultdict(dict)
        self._sizes: dict[Key, str] = {}
        self._arrivals = itertools.count()

    @contextmanager
    def attempt(self, sandbox: Object, size: str) -> Iterator[None]:
        """Around an attempt to get a machine."""
        key, position = SANDBOX.key(sandbox), (created_at(sandbox), next(self._arrivals))
        if self._sizes.get(key) != size:
            self.leave(key)
        if size in self._queues[key.namespace] and (queue := self._join(key, size, position)).first != key:
            raise QueuedForQuota(Cause.QUOTA_EXCEEDED, queue.message)
        try:
            yield
        except ReconcileError as error:
            if error.cause is Cause.QUOTA_EXCEEDED:
                self._join(key, size, position).message = error.message
            raise

    def leave_unless_waiting(self, key: Key, cause: Cause) -> None:
        """`cause` is that of its new status."""
        if cause is not Cause.QUOTA_EXCEEDED:
            self.leave(key)

    def leave(self, key: Key) -> None:
        if (size := self._sizes.pop(key, None)) is None:
            return
        queue = self._queues[key.namespace][size]
        del queue.positions[key]
        if queue.positions:
            self._wake(queue.first)
        else:
            del self._queues[key.namespace][size]

    def quota_changed(self, namespace: str) -> None:
        for queue in self._queues[namespace].values():
            self._wake(queue.first)

    def _join(self, key: Key, size: str, position: tuple[float, int]) -> _Queue:
        self._sizes[key] = size
        queue = self._queues[key.namespace].setdefault(size, _Queue())
        queue.positions.setdefault(key, position)
        return queue
