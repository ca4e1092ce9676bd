"""`sandlot keys`."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import click

from sandlot.errors import InvalidRequestError
from sandlot_core.config import Config
from sandlot_core.store.kubernetes import KubernetesStore
from sandlot_gateway.api_keys import ApiKeys

T = TypeVar("T")


def _with_keys(action: Callable[[ApiKeys], Awaitable[T]]) -> T:
    async def act(config: Config) -> T:
        store = await KubernetesStore.connect()
        try:
            return await action(ApiKeys(store, config.namespace))
        finally:
            await store.close()

    return asyncio.run(act(Config.load()))


@click.group("keys")
def command() -> None:
    """Manage a cluster's API keys. Run it in the gateway's pod, with `kubectl exec`."""


@command.command()
@click.option("--namespace", required=True, help="The tenant that the key opens.")
@click.option("--name", help="A label to revoke it by.")
def create(namespace: str, name: str | None) -> None:
    """Make a key and print it. It cannot be shown again."""
    if namespace not in (tenants := Config.load().namespaces):
        raise InvalidRequestError(f'"{namespace}" is not a tenant. The tenants are: {", ".join(tenants)}.')
    click.echo(_with_keys(lambda keys: keys.create(namespace, name)))


@command.command("list")
def list_keys() -> None:
    """Show each key's name, tenant and date."""
    for key in _with_keys(ApiKeys.list):
        click.echo(f"{key.name}\t{key.namespace}\t{key.created_at}")


@command.command()
@click.argument("name")
def revoke(name: str) -> None:
    """Stop a key from working."""
    _with_keys(lambda keys: keys.revoke(name))
