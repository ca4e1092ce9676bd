"""`sandlot gateway`."""

import asyncio

import click

from sandlot_cli.logs import log_to_stderr
from sandlot_core.config import Config
from sandlot_core.key_ring import KeyRing
from sandlot_core.objects import EXECUTION, SANDBOX
from sandlot_core.store.kubernetes import KubernetesStore
from sandlot_gateway.api_keys import ApiKeys
from sandlot_gateway.app import create_app
from sandlot_gateway.context import Fleet
from sandlot_gateway.server import Server, listen


@click.command("gateway")
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True)
def command(port: int) -> None:
    """Run the gateway, in a cluster. The chart does this."""
    log_to_stderr()
    asyncio.run(_serve(Config.load(), port))


async def _serve(config: Config, port: int) -> None:
    store = await KubernetesStore.connect()
    async with store.following((SANDBOX, EXECUTION), config.namespaces) as is_listed:
        ring = await KeyRing.load(store, config.namespace)
        fleet = Fleet(config, store, ring, ApiKeys(store, config.namespace), is_listed)
        await Server(create_app(fleet)).serve([listen("", port)])
