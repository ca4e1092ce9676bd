"""Versioned JSON kept in one of Sandlot's own Secrets."""

import base64
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from sandlot.errors import SetupError
from sandlot_core.resources.objects import SECRET, Key, Object
from sandlot_core.store.base import Conflict, Store


@dataclass(frozen=True)
class SecretDocument:
    store: Store
    namespace: str
    secret: str
    entry: str
    version: int

    async def read(self) -> Object:
        """Empty until it is first written."""
        return self._parse(await self._fetch())

    async def change(self, edit: Callable[[Object], None]) -> Object:
        """`edit` is called again if another process wrote first."""
        while True:
            secret = await self._fetch()
            content = self._parse(secret)
            edit(content)
            text = json.dumps({**content, "version": self.version})
            data = {self.entry: base64.b64encode(text.encode()).decode()}
            with suppress(Conflict):
                if secret:
                    await self.store.update(SECRET, {**secret, "data": {**(secret.get("data") or {}), **data}})
                else:
                    await self.store.create(SECRET, SECRET.new(self.namespace, self.secret, data=data))
                return content

    async def _fetch(self) -> Object | None:
        return await self.store.fetch(Key(SECRET, self.namespace, self.secret))

    def _parse(self, secret: Object | None) -> Object:
        encoded = ((secret or {}).get("data") or {}).get(self.entry)
        if not encoded:
            return {}
        try:
            content: Object = json.loads(base64.b64decode(encoded))
            readable = content["version"] <= self.version
        except (ValueError, KeyError, TypeError):
            raise SetupError(f"{self.entry} in the Secret {self.secret} is damaged.") from None
        if not readable:
            raise SetupError(f"The Secret {self.secret} was written by a newer Sandlot.")
        return content
