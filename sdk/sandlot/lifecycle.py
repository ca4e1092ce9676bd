"""The part of `AsyncSandbox` that makes, finds, changes, saves and deletes sandboxes. None of it runs code."""

from __future__ import annotations

import asyncio
import builtins
import os
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from types import EllipsisType
from typing import Any, Literal, Self

from pydantic import TypeAdapter

from sandlot.connection import Connection, checked, parse
from sandlot.endpoint import OWNER_HEADER, Endpoint
from sandlot.errors import GatewayError, SandboxNotFoundError, SandlotError
from sandlot.models.fields import Duration, Name
from sandlot.models.labels import Labels
from sandlot.models.sandboxes import (
    HTTP_TTL_SECONDS,
    SNAPSHOT_WAIT_SECONDS,
    START_WAIT_SECONDS,
    CreateSandbox,
    Lifetime,
    SandboxInfo,
    SandboxList,
    UpdateSandbox,
    default_wait,
)
from sandlot.models.snapshots import CreateSnapshot, SnapshotInfo, SnapshotList
from sandlot.models.tickets import DEFAULT_TICKET_SECONDS, Purpose, TicketInfo, TicketRequest, Urls
from sandlot.models.usage import SandboxUsage
from sandlot.opening import Opening


class Lifecycle:
    def __init__(self, connection: Connection, info: SandboxInfo, *, owned: bool = False) -> None:
        self.name = info.name
        self.info = info
        self._connection = connection
        self._owned = owned

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._owned:
            await self.delete()

    @classmethod
    def create(
        cls,
        template: str | None = None,
        *,
        image: str | None = None,
        root: bool | None = None,
        user: str | None = None,
        snapshot: str | None = None,
        name: str | None = None,
        labels: Mapping[str, str | int] | None = None,
        env: Mapping[str, str | int] | None = None,
        secrets: Sequence[str] | None = None,
        credentials: Sequence[Mapping[str, Any]] | None = None,
        resources: Mapping[str, str | float] | None = None,
        network: Mapping[str, Any] | None = None,
        mcp_servers: Sequence[Mapping[str, Any]] | None = None,
        ttl_seconds: Duration | None = HTTP_TTL_SECONDS,
        on_expiry: Literal["delete", "pause"] | None = None,
        idle_seconds: Duration | None = None,
        detach: bool = False,
        wait: float | None = None,
        url: str | None = None,
        api_key: str | None = None,
    ) -> Opening[Self]:
        """Start a sandbox. Await this, or use it in `async with`.

        The default template is the `snapshot`'s, or else `python`. It waits up to `wait` seconds: by default 60, or
        600 with an `image` or a `snapshot`. With `on_expiry="pause"`, the end of `ttl_seconds` pauses it.

        Each of `credentials` is `{"secret": NAME, "hosts": [HOST]}`. With no `network`, it may reach those hosts.

        With no gateway's URL, the sandbox is local, and ends with this process unless `detach` is set.
        """
        origin = {"template": template, "image": image, "root": root, "user": user, "snapshot": snapshot}
        settings = {"labels": labels, "env": env, "resources": resources}
        lifetime = {"onExpiry": on_expiry, "idleSeconds": idle_seconds}
        grants = {"secrets": secrets, "credentials": credentials, "network": network, "mcpServers": mcp_servers}
        # An older gateway refuses a field that it does not know, even as null.
        given = {field: value for field, value in (origin | settings | lifetime | grants).items() if value is not None}
        spec = {"name": name, "ttlSeconds": ttl_seconds, **given}
        wait = default_wait(image, snapshot) if wait is None else wait
        return Opening(cls._create(spec, detach, wait, lambda: Endpoint.find(url, api_key)))

    @classmethod
    async def _create(
        cls, spec: dict[str, Any], detach: bool, wait: float, find: Callable[[], Endpoint], route: str = "/sandboxes"
    ) -> Self:
        call_id = uuid.uuid4().hex
        with checked():
            request = CreateSandbox.model_validate({**spec, "name": spec["name"] or f"sandbox-{call_id[:12]}"})
        connection = Connection(find())
        headers = {"Idempotency-Key": call_id}
        if connection.endpoint.socket and not detach:
            headers[OWNER_HEADER] = str(os.getpid())
        body = request.model_dump(mode="json", exclude_unset=True)
        options = {
            "json": body,
            "headers": headers,
            "params": {"wait": wait},
            "timeout": wait + 60,
            "retry_seconds": wait,
        }
        try:
            reply = await connection.request("POST", route, **options)
        except asyncio.CancelledError:
            # A name of the caller's choosing may belong to another sandbox.
            if not spec["name"] and connection.endpoint.may_be_up():
                with suppress(SandlotError, TimeoutError):
                    await asyncio.wait_for(connection.request_once("DELETE", f"/sandboxes/{request.name}"), 2)
            raise
        return cls(connection, parse(SandboxInfo, reply), owned=True)

    @classmethod
    async def connect(cls, name: str, *, url: str | None = None, api_key: str | None = None) -> Self:
        """Use a sandbox that exists."""
        _check_name(name)
        connection = Connection(Endpoint.find(url, api_key))
        return cls(connection, parse(SandboxInfo, await connection.request("GET", f"/sandboxes/{name}")))

    @classmethod
    async def list(
        cls, *, labels: Mapping[str, str | int] | None = None, url: str | None = None, api_key: str | None = None
    ) -> builtins.list[Self]:
        """Every sandbox that the key can see, by name, or just those that have all of `labels`."""
        with checked():
            wanted = TypeAdapter[dict[str, str]](Labels).validate_python({} if labels is None else labels)
        query = {"label": [f"{key}={value}" for key, value in wanted.items()]}
        connection = Connection(Endpoint.find(url, api_key))
        found: builtins.list[Self] = []
        after: str | None = ""
        while after is not None:
            page = parse(SandboxList, await connection.request("GET", "/sandboxes", params={**query, "after": after}))
            if not all(info.labels.items() >= wanted.items() for info in page.items):
                raise GatewayError("The gateway is too old to filter by labels. Upgrade it.", code="unsupported")
            found += [cls(connection, info) for info in page.items]
            after = page.next
        return found

    def create_alike(self, *, snapshot: str | None = None) -> Opening[Self]:
        """Start a sandbox with this one's template, image, `root`, variables, secrets, credentials, limits and network.

        Its files are not this one's, but those of `snapshot`, or else of the snapshot that this one started from.
        """
        info, endpoint = self.info, self._connection.endpoint
        return self.create(
            info.template,
            image=info.image,
            root=info.root or None,
            user=info.user,
            snapshot=snapshot or info.snapshot,
            env=info.env,
            secrets=info.secrets or None,
            credentials=[credential.to_json() for credential in info.credentials] or None,
            resources={name: int(value) if name == "processes" else value for name, value in info.resources.items()},
            network=info.network.to_json() if info.network else {} if info.credentials else None,
            ttl_seconds=info.ttl_seconds or HTTP_TTL_SECONDS,
            url=None if endpoint.socket else endpoint.url,
            api_key=endpoint.api_key,
        )

    def fork(
        self, /, name: str | None = None, *, detach: bool = False, wait: float = SNAPSHOT_WAIT_SECONDS, **changes: Any
    ) -> Opening[Self]:
        """Start a sandbox with this one's files, but no process. Await this, or use it in `async with`.

        It has this one's settings and labels, except for `changes`, which are arguments of `create`, such as `env`.
        """
        route, endpoint = f"/sandboxes/{self.name}/fork", self._connection.endpoint
        return Opening(self._create({**changes, "name": name}, detach, wait, lambda: endpoint, route))

    async def snapshot(
        self,
        name: str,
        *,
        ttl_seconds: Duration | None = None,
        replace: bool = False,
        env: Mapping[str, str | int] | None = None,
        workdir: str | None = None,
        revision: str | None = None,
        wait: float = SNAPSHOT_WAIT_SECONDS,
    ) -> SnapshotInfo:
        """Save its files under a name, for `create(snapshot=name)`. The snapshot outlives this sandbox.

        A name that is taken raises `ConflictError`, unless `replace` is set. `env` and `workdir` are for the sandboxes
        that start from it, and `revision` is a label for its content.
        """
        options = {"ttlSeconds": ttl_seconds, "env": env, "workdir": workdir, "revision": revision}
        with checked():
            body = CreateSnapshot.model_validate({"name": name, "replace": replace, **options}).to_json()
        path, headers = f"/sandboxes/{self.name}/snapshots", {"Idempotency-Key": uuid.uuid4().hex}
        reply = await self._connection.request(
            "POST", path, json=body, headers=headers, params={"wait": wait}, timeout=wait + 60
        )
        return parse(SnapshotInfo, reply)

    @staticmethod
    async def list_snapshots(*, url: str | None = None, api_key: str | None = None) -> builtins.list[SnapshotInfo]:
        """Every named snapshot that the key can see, by name."""
        connection = Connection(Endpoint.find(url, api_key))
        found: builtins.list[SnapshotInfo] = []
        after: str | None = ""
        while after is not None:
            page = parse(SnapshotList, await connection.request("GET", "/snapshots", params={"after": after}))
            found += page.items
            after = page.next
        return found

    @staticmethod
    async def get_snapshot(name: str, *, url: str | None = None, api_key: str | None = None) -> SnapshotInfo:
        """Raises `NotFoundError` if there is none of that name."""
        _check_name(name)
        return parse(SnapshotInfo, await Connection(Endpoint.find(url, api_key)).request("GET", f"/snapshots/{name}"))

    @staticmethod
    async def delete_snapshot(name: str, *, url: str | None = None, api_key: str | None = None) -> None:
        """Sandboxes that started from it keep their files. Raises `NotFoundError` if there is none of that name."""
        _check_name(name)
        await Connection(Endpoint.find(url, api_key)).request("DELETE", f"/snapshots/{name}")

    async def update(
        self,
        *,
        ttl_seconds: Duration | EllipsisType | None = ...,
        idle_seconds: Duration | EllipsisType | None = ...,
        network: Mapping[str, Any] | EllipsisType | None = ...,
        labels: Mapping[str, str | int | None] | EllipsisType | None = ...,
        wait: float = START_WAIT_SECONDS,
    ) -> SandboxInfo:
        """Change it, without waking it, and return once that holds. What is left out stays, and None removes it.

        `ttl_seconds` counts from its creation. `network` replaces the whole. `labels` are merged with its own, and a
        value of None removes one. If any change is refused, none is made.
        """
        fields = {"ttlSeconds": ttl_seconds, "idleSeconds": idle_seconds, "network": network, "labels": labels}
        with checked():
            changes = UpdateSandbox.model_validate({name: value for name, value in fields.items() if value is not ...})
        body = changes.model_dump(mode="json", exclude_unset=True)
        reply = await self._connection.request(
            "PATCH", f"/sandboxes/{self.name}", json=body, params={"wait": wait}, timeout=wait + 60
        )
        self.info = parse(SandboxInfo, reply)
        return self.info

    async def extend(self, seconds: Duration) -> SandboxInfo:
        """Add to its lifetime, as in `extend("2h")`. It does nothing to one that never expires."""
        with checked():
            more = TypeAdapter[int](Lifetime).validate_python(seconds)
        ttl = (await self.refresh()).ttl_seconds
        return await self.update(ttl_seconds=ttl + more) if ttl else self.info

    async def usage(self) -> SandboxUsage:
        """What it is using now. This does not delay an idle pause, and for a paused one it raises `ConflictError`."""
        return parse(SandboxUsage, await self._connection.request("GET", f"/sandboxes/{self.name}/usage"))

    async def pause(self, *, wait: float = SNAPSHOT_WAIT_SECONDS) -> SandboxInfo:
        """Save its files, and free its pod. Its processes and sessions end. The next call wakes it."""
        return await self._post("pause", wait)

    async def resume(self, *, wait: float = SNAPSHOT_WAIT_SECONDS) -> SandboxInfo:
        """Wake it ahead of the next call."""
        return await self._post("resume", wait)

    async def _post(self, action: str, wait: float) -> SandboxInfo:
        path = f"/sandboxes/{self.name}/{action}"
        reply = await self._connection.request("POST", path, params={"wait": wait}, timeout=wait + 60)
        self.info = parse(SandboxInfo, reply)
        return self.info

    @property
    def urls(self) -> Urls:
        """Their tickets last 12 hours; `refresh` renews them."""
        return self.info.urls

    async def url(self, what: Purpose | int, *, ttl_seconds: Duration = DEFAULT_TICKET_SECONDS) -> str:
        """A URL that needs no key: for a port inside, or for "cdp", "vnc", "terminal" or "mcp"."""
        with checked():
            purpose = {"purpose": "preview", "port": what} if isinstance(what, int) else {"purpose": what}
            body = TicketRequest.model_validate({**purpose, "ttlSeconds": ttl_seconds}).to_json()
        return parse(
            TicketInfo, await self._connection.request("POST", f"/sandboxes/{self.name}/tickets", json=body)
        ).url

    async def refresh(self) -> SandboxInfo:
        """Read its phase, and the reason for it, into `info` again."""
        self.info = parse(SandboxInfo, await self._connection.request("GET", f"/sandboxes/{self.name}"))
        return self.info

    async def delete(self) -> None:
        """Destroy it and its files. It is no error if it is gone already."""
        with suppress(SandboxNotFoundError):
            await self._connection.request("DELETE", f"/sandboxes/{self.name}")


def _check_name(name: str) -> None:
    with checked():
        TypeAdapter(Name).validate_python(name)
