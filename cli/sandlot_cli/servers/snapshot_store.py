"""`sandlot snapshot-store`."""

import asyncio
import signal
from pathlib import Path

import click
import uvloop

from sandlot_cli.servers.logs import log_to_stderr
from sandlot_core.config import SNAPSHOTS_PORT, Config
from sandlot_core.key_ring import KeyRing
from sandlot_core.snapshots.stores.folder import FolderStore
from sandlot_core.snapshots.stores.volume_server import serving
from sandlot_core.store.base import retry_until_available
from sandlot_core.store.kubernetes import KubernetesStore
from sandlot_gateway.server.listener import listen
from sandlot_protocol.tasks import spawn


@click.command("snapshot-store")
@click.argument("folder", type=click.Path(path_type=Path))
def command(folder: Path) -> None:
    """Keep snapshots in FOLDER for the operator, in a cluster. The chart does this."""
    log_to_stderr()
    uvloop.run(_serve(Config.load(), folder))


async def _serve(config: Config, folder: Path) -> None:
    store = await KubernetesStore.connect()
    try:
        # The probe takes an open port for readiness.
        while not (ring := await retry_until_available(lambda: KeyRing.read(store, config.namespace))):
            await asyncio.sleep(0.2)
        spawn("key ring", ring.follow(store, config.namespace))
        stopping = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
        async with serving(FolderStore(folder), ring, listen("", SNAPSHOTS_PORT), config.drain_seconds):
            await stopping.wait()
    finally:
        await store.aclose()
