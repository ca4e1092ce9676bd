"""`sandlot keys`."""

import asyncio
import os
import re
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from datetime import UTC, datetime
from itertools import product
from typing import TypeVar

import click

from sandlot.errors import ConflictError, InvalidRequestError, SetupError
from sandlot.models import units
from sandlot_cli.output import display
from sandlot_core import key_ring
from sandlot_core.config import Config
from sandlot_core.key_ring import FIRST_KEY, KeyRing
from sandlot_core.resources.lifecycle import state_of
from sandlot_core.resources.objects import SANDBOX, Key, Kind, name_of
from sandlot_core.resources.snapshots import OWNERS, object_named_by
from sandlot_core.snapshots.object_names import fingerprint_in
from sandlot_core.store.kubernetes import KubernetesStore
from sandlot_gateway.auth.api_keys import ApiKeys

T = TypeVar("T")
_ByKey = defaultdict[str, list[str]]
_CONFIG_MAP = Kind("ConfigMap", "configmaps", "v1", cached=False)


def _on_cluster(action: Callable[[KubernetesStore, Config], Awaitable[T]]) -> T:
    async def act(release: str) -> T:
        async with aclosing(await KubernetesStore.connect()) as store:
            return await action(store, await _config(store, release))

    return asyncio.run(act(click.get_current_context().meta["release"]))


async def _config(store: KubernetesStore, release: str) -> Config:
    if os.environ.get("SANDLOT_CONFIG"):
        return Config.load()
    if not (found := await store.fetch(Key(_CONFIG_MAP, release, "sandlot-config"))):
        raise SetupError(
            f'Sandlot is not installed in the namespace "{release}". Give its own with --release-namespace.'
        )
    return Config.parse(found["data"]["config.json"], "The ConfigMap sandlot-config")


def _parse_expiry(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        if re.fullmatch(r"[^-:]*[A-Ya-y]\s*", text):  # A span ends in its unit. Only Z ends a date.
            moment = time.time() + units.seconds(text)
        else:
            given = datetime.fromisoformat(text)
            moment = given.replace(tzinfo=given.tzinfo or UTC).timestamp()
        datetime.fromtimestamp(moment, UTC)
    except (ValueError, OverflowError):
        raise click.BadParameter("write a span such as 90d, 12h or 30m, or a date such as 2030-01-31.") from None
    if moment <= time.time():
        raise click.BadParameter("that time has passed.")
    return moment


@click.group("keys")
@click.option("--release-namespace", default="sandlot-system", show_default=True, help="Where the chart is installed.")
@click.pass_context
def command(context: click.Context, release_namespace: str) -> None:
    """Manage a cluster's API keys and key ring, with your kubeconfig or in the gateway's pod."""
    context.meta["release"] = release_namespace


@command.command()
@click.option("--namespace", required=True, help="The tenant that the key opens.")
@click.option("--name", help="A label to revoke it by, and for the audit log.")
@click.option(
    "--expires", metavar="WHEN", callback=_parse_expiry, help="Such as 90d, 12h or 2030-01-31 (UTC). [default: never]"
)
def create(namespace: str, name: str | None, expires: float | None) -> None:
    """Make a key and print it. It cannot be shown again."""

    async def make(store: KubernetesStore, config: Config) -> str:
        if namespace not in config.namespaces:
            raise InvalidRequestError(
                f'"{namespace}" is not a tenant. The tenants are: {", ".join(config.namespaces)}.'
            )
        return await ApiKeys(store, config.namespace).create(namespace, name, expires)

    click.echo(_on_cluster(make))


@command.command("list")
def list_keys() -> None:
    """Show each key's name, tenant, creation and expiry."""
    for key in _on_cluster(lambda store, config: ApiKeys(store, config.namespace).list()):
        expiry = f"expired {key.expires_at}" if key.has_expired() else key.expires_at or "never"
        click.echo(f"{key.name}\t{key.namespace}\t{key.created_at}\t{expiry}")


@command.command()
@click.argument("name")
def revoke(name: str) -> None:
    """Stop a key, its tickets and its open connections, within 5 seconds."""
    _on_cluster(lambda store, config: ApiKeys(store, config.namespace).revoke(name))


@command.group()
def ring() -> None:
    """The key ring, from which tickets and the keys of sandboxes and snapshots are derived."""


@ring.command("list")
def list_ring() -> None:
    """Show each key, and how many running sandboxes and snapshots need it."""

    async def rows(store: KubernetesStore, config: Config) -> list[list[str]]:
        keys = await KeyRing.load(store, config.namespace)
        running, saved = await _ring_users(store, config, keys)
        states = dict.fromkeys(saved, "retired") | dict.fromkeys(keys.ids, "no") | {keys.current: "yes"}
        return [[key, states[key], str(len(running[key])), str(len(saved[key]))] for key in sorted(states, key=int)]

    display.table(["KEY", "CURRENT", "SANDBOXES", "SNAPSHOTS"], _on_cluster(rows))


@ring.command()
def rotate() -> None:
    """Make a new key the current one, and print its id. What exists already keeps the old one."""
    click.echo(_on_cluster(lambda store, config: key_ring.rotate(store, config.namespace)))


@ring.command()
@click.argument("key_id", metavar="KEY")
@click.option(
    "--keep-snapshots", is_flag=True, help="Retire it although snapshots are encrypted with it. They still open."
)
def retire(key_id: str, keep_snapshots: bool) -> None:
    """Remove an old key, once no sandbox or snapshot needs it. The tickets that it signed stop working."""

    async def remove(store: KubernetesStore, config: Config) -> None:
        keys = await KeyRing.load(store, config.namespace)
        if key_id in keys.snapshot_keys and key_id not in keys.ids:
            raise ConflictError(f"Key {key_id} is already retired.")
        if key_id in keys.ids and key_id != keys.current:
            running, saved = await _ring_users(store, config, keys)
            _refuse_if_needed(key_id, running[key_id], [] if keep_snapshots else saved[key_id])
        await key_ring.retire(store, config.namespace, key_id)

    _on_cluster(remove)


def _refuse_if_needed(key_id: str, running: list[str], saved: list[str]) -> None:
    reasons = []
    if running:
        reasons.append(f"Key {key_id} is in use by {_some(running)}. Pause or delete them, or wait for them to end.")
    if saved:
        reasons.append(
            f"Key {key_id} encrypts the snapshots of {_some(saved)}. To free it, resume or delete those "
            "sandboxes, and delete those snapshots or take them again from a running sandbox. Or add "
            "--keep-snapshots: they then still open, also for anyone who has this key and can read the store."
        )
    if reasons:
        raise ConflictError("\n".join(reasons))


async def _ring_users(store: KubernetesStore, config: Config, keys: KeyRing) -> tuple[_ByKey, _ByKey]:
    """The sandboxes that run with each key, and the resources whose saved files are encrypted with it."""
    running: _ByKey = defaultdict(list)
    saved: _ByKey = defaultdict(list)
    ids = {key.fingerprint: key_id for key_id, key in keys.snapshot_keys.items()}
    for namespace, kind in product(config.namespaces, OWNERS):
        await store.relist(kind, namespace)
        for owner in store.cache.all(kind, namespace):
            name = f"{namespace}/{name_of(owner)}"
            if kind is SANDBOX and state_of(owner).is_up:
                running[owner["status"]["pod"].get("ringKey", FIRST_KEY)].append(name)
            if (fingerprint := fingerprint_in(object_named_by(owner) or "")) in ids:
                saved[ids[fingerprint]].append(f"{kind.name} {name}")
    return running, saved


def _some(names: list[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if names[10:] else "")
