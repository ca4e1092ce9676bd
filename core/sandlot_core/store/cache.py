"""The newest known state of each resource, from watches and from the replies to our own writes.

Because replies go in too, a reconciler sees what it has just done however far a watch lags. Callers must not
change the objects that they get.
"""

import asyncio
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager

from sandlot_core.resources.objects import Key, Kind, Object, name_of, selectors_of, uid_of, version_of

Listener = Callable[[Kind, Object | None, Object | None], None]
_REMEMBERED_DELETIONS = 20_000


class Cache:
    def __init__(self) -> None:
        self._objects: defaultdict[tuple[Kind, str], dict[str, Object]] = defaultdict(dict)
        self._by_label: defaultdict[tuple[Kind, str, str, str], dict[str, Object]] = defaultdict(dict)
        self._deleted: OrderedDict[str, None] = OrderedDict()
        self._listeners: list[Listener] = []
        self._watchers: defaultdict[Key, list[Callable[[], object]]] = defaultdict(list)

    def get(self, key: Key) -> Object | None:
        return self._objects[key.kind, key.namespace].get(key.name)

    def all(self, kind: Kind, namespace: str) -> list[Object]:
        return list(self._objects[kind, namespace].values())

    def count(self, kind: Kind, namespace: str) -> int:
        return len(self._objects[kind, namespace])

    def labelled(self, kind: Kind, namespace: str, label: str, value: str) -> list[Object]:
        return list(self._by_label.get((kind, namespace, label, value), {}).values())

    def listen(self, listener: Listener) -> None:
        """Call it with the kind, the old object and the new one, on every change."""
        self._listeners.append(listener)

    @contextmanager
    def watching(self, key: Key, on_change: Callable[[], object]) -> Iterator[None]:
        self._watchers[key].append(on_change)
        try:
            yield
        finally:
            self._watchers[key].remove(on_change)
            if not self._watchers[key]:
                del self._watchers[key]

    async def wait_for(self, key: Key, wanted: Callable[[Object | None], bool]) -> Object | None:
        changed = asyncio.Event()
        with self.watching(key, changed.set):
            while not wanted(current := self.get(key)):
                changed.clear()
                await changed.wait()
        return current

    def observe(self, kind: Kind, resource: Object) -> None:
        """One that is being deleted counts as gone."""
        if not kind.cached or uid_of(resource) in self._deleted:
            return
        if resource["metadata"].get("deletionTimestamp"):
            self.forget(kind, resource)
            return
        old = self.get(kind.key(resource))
        if not old or version_of(old) < version_of(resource):
            resource["metadata"].pop("managedFields", None)
            self._replace(kind.key(resource), old, resource)

    def forget(self, kind: Kind, resource: Object) -> None:
        self._deleted[uid_of(resource)] = None
        if len(self._deleted) > _REMEMBERED_DELETIONS:
            self._deleted.popitem(last=False)
        old = self.get(kind.key(resource))
        if old and uid_of(old) == uid_of(resource):
            self._replace(kind.key(resource), old, None)

    def keep_only(self, kind: Kind, namespace: str, listed: Container[str], version: int) -> None:
        """Take the names in a full list, as of `version`. What we know to be newer than that stays."""
        for known in self.all(kind, namespace):
            if name_of(known) not in listed and version_of(known) <= version:
                self.forget(kind, known)

    def _replace(self, key: Key, old: Object | None, new: Object | None) -> None:
        kind, namespace, name = key
        for label, value in selectors_of(old).items() if old else ():
            entries = self._by_label[kind, namespace, label, value]
            del entries[name]
            if not entries:
                del self._by_label[kind, namespace, label, value]
        if new:
            self._objects[kind, namespace][name] = new
            for label, value in selectors_of(new).items():
                self._by_label[kind, namespace, label, value][name] = new
        else:
            del self._objects[kind, namespace][name]
        for listener in self._listeners:
            listener(kind, old, new)
        for watcher in list(self._watchers.get(key, ())):
            watcher()
