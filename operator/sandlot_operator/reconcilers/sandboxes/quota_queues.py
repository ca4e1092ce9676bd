"""Sandboxes that wait for quota stand in line, and only the first asks again.

There is a line for each size of pod, so that one which can never fit holds up no other size.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from sandlot_core.resources.objects import SANDBOX, Key, Object, created_at
from sandlot_operator.statuses import Obstacle

_FULL = "QuotaExceeded"


class NotItsTurn(Obstacle):
    """It is woken when it is first."""


@dataclass
class _Line:
    why: str = ""
    places: dict[Key, tuple[float, int]] = field(default_factory=dict)

    @property
    def first(self) -> Key:
        return min(self.places, key=self.places.__getitem__)


class QuotaLines:
    def __init__(self, wake: Callable[[Key], None]) -> None:
        self._wake = wake
        self._lines: defaultdict[str, dict[str, _Line]] = defaultdict(dict)
        self._sizes: dict[Key, str] = {}
        self._arrivals = itertools.count()

    @contextmanager
    def turn(self, sandbox: Object, size: str) -> Iterator[None]:
        """Around an attempt to get a machine."""
        key, place = SANDBOX.key(sandbox), (created_at(sandbox), next(self._arrivals))
        if self._sizes.get(key) != size:
            self.leave(key)
        if size in self._lines[key.namespace] and (line := self._join(key, size, place)).first != key:
            raise NotItsTurn(_FULL, line.why)
        try:
            yield
        except Obstacle as obstacle:
            if obstacle.reason == _FULL:
                self._join(key, size, place).why = obstacle.message
            raise

    def note(self, key: Key, reason: str) -> None:
        """Any other reason means that it waits for quota no longer."""
        if reason != _FULL:
            self.leave(key)

    def leave(self, key: Key) -> None:
        if (size := self._sizes.pop(key, None)) is None:
            return
        line = self._lines[key.namespace][size]
        del line.places[key]
        if line.places:
            self._wake(line.first)
        else:
            del self._lines[key.namespace][size]

    def quota_changed(self, namespace: str) -> None:
        for line in self._lines[namespace].values():
            self._wake(line.first)

    def _join(self, key: Key, size: str, place: tuple[float, int]) -> _Line:
        self._sizes[key] = size
        line = self._lines[key.namespace].setdefault(size, _Line())
        line.places.setdefault(key, place)
        return line
