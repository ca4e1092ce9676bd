"""The local fleet's Store. One process uses a database at a time, so the cache is always whole."""

import copy
import json
import logging
import sqlite3
import uuid
from pathlib import Path
from typing import Any

from sandlot.errors import SetupError
from sandlot_core.resources.objects import (
    EXPIRES_LABEL,
    Key,
    Kind,
    Object,
    labels_of,
    owner_of,
    timestamp,
    uid_of,
    version_of,
)
from sandlot_core.store.base import Conflict, Missing, Store, Unavailable

FORMAT_VERSION = 1
_SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS objects (
        kind TEXT, namespace TEXT, name TEXT, owner TEXT, version INTEGER, body TEXT,
        PRIMARY KEY (kind, namespace, name)
    );
    CREATE INDEX IF NOT EXISTS objects_by_owner ON objects (owner);
    PRAGMA user_version = {FORMAT_VERSION};
"""
_BY_KEY = "kind = ? AND namespace = ? AND name = ?"
_log = logging.getLogger(__name__)


class SqliteStore(Store):
    def __init__(self, path: Path, kinds: list[Kind]) -> None:
        super().__init__()
        self._kinds = {kind.name: kind for kind in kinds}
        try:
            self._db = sqlite3.connect(path, isolation_level=None)
            if self._db.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                raise SetupError(f"{path} was written by a newer Sandlot. Upgrade, or set another SANDLOT_HOME.")
            self._db.executescript(_SCHEMA)
        except sqlite3.Error as error:
            raise SetupError(f"Cannot open {path}: {error}. Move it away to start afresh.") from None
        self._version = int(self._db.execute("SELECT coalesce(max(version), 0) FROM objects").fetchone()[0])
        for resource in self._select("1"):
            self.cache.observe(self._kinds[resource["kind"]], resource)

    def close(self) -> None:
        self._db.close()

    async def fetch(self, key: Key) -> Object | None:
        return self._read(key)

    async def create(self, kind: Kind, resource: Object) -> Object:
        if self._read(kind.key(resource)):
            raise Conflict(f"{kind.key(resource)} exists already.")
        given = {"uid": str(uuid.uuid4()), "creationTimestamp": timestamp(), "generation": 1}
        return self._write(kind, {**resource, "metadata": {**resource["metadata"], **given}})

    async def update(self, kind: Kind, resource: Object) -> Object:
        current = self._current(kind, resource, unchanged=True)
        return self._change(kind, current, {**resource, "status": current.get("status")})

    async def update_status(self, kind: Kind, resource: Object, status: Object) -> Object:
        return self._write(kind, {**self._current(kind, resource, unchanged=True), "status": status})

    async def patch(self, kind: Kind, resource: Object, patch: Object, *, unchanged: bool = False) -> Object:
        current = self._current(kind, resource, unchanged)
        return self._change(kind, current, _merged(current, patch))

    async def delete(self, kind: Kind, resource: Object, *, unchanged: bool = False) -> None:
        try:
            self._remove(self._current(kind, resource, unchanged))
        except Missing:
            return

    async def delete_expired(self, kind: Kind, namespace: str, now: float) -> None:
        for resource in self._select("kind = ? AND namespace = ?", kind.name, namespace):
            if float(labels_of(resource).get(EXPIRES_LABEL, "inf")) < now:
                self._remove(resource)

    def record_event(self, kind: Kind, resource: Object, reason: str, message: str, *, warning: bool) -> None:
        _log.log(logging.WARNING if warning else logging.DEBUG, "%s: %s: %r", kind.key(resource), reason, message)

    def _execute(self, statement: str, *values: object) -> list[Any]:
        try:
            return self._db.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise Unavailable(f"The local database failed: {error}.") from None

    def _select(self, condition: str, *values: object) -> list[Object]:
        return [json.loads(body) for (body,) in self._execute(f"SELECT body FROM objects WHERE {condition}", *values)]

    def _read(self, key: Key) -> Object | None:
        if key.kind.cached:
            return self.cache.get(key)
        return next(iter(self._select(_BY_KEY, key.kind.name, key.namespace, key.name)), None)

    def _current(self, kind: Kind, resource: Object, unchanged: bool) -> Object:
        current = self._read(kind.key(resource))
        if not current or uid_of(current) != uid_of(resource):
            raise Missing(f"{kind.key(resource)} is gone.")
        if unchanged and version_of(current) != version_of(resource):
            raise Conflict(f"{kind.key(resource)} has changed.")
        return current

    def _change(self, kind: Kind, old: Object, new: Object) -> Object:
        generation = old["metadata"]["generation"] + (old.get("spec") != new.get("spec"))
        return self._write(kind, {**new, "metadata": {**new["metadata"], "generation": generation}})

    def _write(self, kind: Kind, resource: Object) -> Object:
        self._version += 1
        resource = {**resource, "metadata": {**resource["metadata"], "resourceVersion": str(self._version)}}
        _, namespace, name = kind.key(resource)
        row = kind.name, namespace, name, owner_of(resource), self._version, json.dumps(resource)
        self._execute("INSERT OR REPLACE INTO objects VALUES (?, ?, ?, ?, ?, ?)", *row)
        if (resource.get("status") or {}).get("snapshot"):
            # Other writes may be lost to a power cut. A snapshot that nothing named afterwards would be swept.
            self._execute("PRAGMA wal_checkpoint(FULL)")
        self.cache.observe(kind, resource)
        return resource

    def _remove(self, resource: Object) -> None:
        kind = self._kinds[resource["kind"]]
        self._execute(f"DELETE FROM objects WHERE {_BY_KEY}", kind.name, *kind.key(resource)[1:])
        self.cache.forget(kind, resource)
        for owned in self._select("owner = ?", uid_of(resource)):
            self._remove(owned)


def _merged(target: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return copy.deepcopy(patch)
    merged = dict(target) if isinstance(target, dict) else {}
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = _merged(merged.get(name), value)
    return merged
