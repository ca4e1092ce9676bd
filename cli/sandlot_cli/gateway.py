"""`sandlot gateway`."""

import click
import uvloop

from sandlot_cli.logs import log_to_stderr
from sandlot_core.config import Config
from sandlot_core.key_ring import KeyRing
from sandlot_core.objects import EXECUTION, SANDBOX
from sandlot_core.store.kubernetes import KubernetesStore
from sandlot_gateway.api_keys import ApiKeys
from sandlot_gateway.app import create_app
from sandlot_gateway.context import Fleet
from sandlot_gateway.previews import Previews
from sandlot_gateway.server import Server, by_listener, listen


@click.command("gateway")
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True)
@click.option("--preview-port", type=click.IntRange(0, 65535), default=8090, show_default=True)
@click.option("--preview-url", help="Where callers reach that port: a URL, or :PORT on the API's host.")
def command(port: int, preview_port: int, preview_url: str | None) -> None:
    """Run the gateway, in a cluster. The chart does this."""
    log_to_stderr()
    uvloop.run(_serve(Config.load(), port, preview_port, preview_url or f":{preview_port}"))


async def _serve(config: Config, port: int, preview_port: int, preview_url: str) -> None:
    store = await KubernetesStore.connect()
    async with store.following((SANDBOX, EXECUTION), config.namespaces) as is_listed:
        ring = await KeyRing.load(store, config.namespace)
        fleet = Fleet(config, store, ring, ApiKeys(store, config.namespace), is_listed, previews=preview_url)
        previews = listen("", preview_port)
        await Server(by_listener(create_app(fleet), Previews(fleet), previews)).serve([listen("", port), previews])
