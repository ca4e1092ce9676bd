"""`sandlot serve`."""

import asyncio
import os
import socket
from pathlib import Path

import click

from sandlot.home import home, local_key
from sandlot_cli.local_fleet import hold_state, local_fleet
from sandlot_cli.logs import log_to_stderr
from sandlot_gateway.app import create_app
from sandlot_gateway.server import Server, listen
from sandlot_operator.machines.local.host import Host, prepare_host


@click.command("serve")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True, help="0 picks a free one.")
@click.option("--state", type=click.Path(file_okay=False, path_type=Path), help="[default: SANDLOT_HOME/serve]")
def command(host: str, port: int, state: Path | None) -> None:
    """Serve the HTTP API, with sandboxes on this machine.

    Its API key is SANDLOT_API_KEY, or else one that it makes and keeps in SANDLOT_HOME.
    """
    log_to_stderr()
    state = (state or home() / "serve").absolute()
    hold_state(state)
    with listen(host, port) as listener:
        if not (key := os.environ.get("SANDLOT_API_KEY", "").strip()):
            key = local_key()
            click.echo(f"Its API key is in {home() / 'api-key'}", err=True)
        asyncio.run(_serve(prepare_host(), state, key, listener))


async def _serve(machine: Host, state: Path, key: str, listener: socket.socket) -> None:
    async with local_fleet(machine, state, key) as fleet:
        address, port = listener.getsockname()[:2]
        click.echo(f"Sandlot is listening on http://{f'[{address}]' if ':' in address else address}:{port}", err=True)
        await Server(create_app(fleet), drain_seconds=2).serve([listener])
