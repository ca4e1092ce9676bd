"""`sandlot serve`."""

import asyncio
import os
import secrets
import signal
import socket
from dataclasses import replace
from pathlib import Path

import click

from sandlot.home import home, local_key
from sandlot_cli.servers.local_fleet import NAMESPACE, local_fleet, lock_state_folder
from sandlot_cli.servers.logs import log_to_stderr
from sandlot_cli.servers.preview_options import preview_domain_option, preview_url_option
from sandlot_gateway.app import create_app, create_previews
from sandlot_gateway.auth.loopback import is_loopback
from sandlot_gateway.server.listener import Server, by_listener, listen
from sandlot_operator.machines.local.host import Host, prepare_host


@click.command("serve")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True, help="0 picks a free one.")
@click.option(
    "--state", type=click.Path(file_okay=False, path_type=Path), help="[default: SANDLOT_HOME/serve or single]"
)
@click.option("--preview-port", type=click.IntRange(0, 65535), default=0, help="[default: a free one]")
@preview_url_option
@preview_domain_option
@click.option("--single", is_flag=True, help="For this machine alone: on loopback, with no key.")
def command(
    host: str, port: int, state: Path | None, preview_port: int, preview_url: str, preview_domain: str, single: bool
) -> None:
    """Serve the HTTP API, with sandboxes on this machine.

    Its API key is SANDLOT_API_KEY, or else one that it makes and keeps in SANDLOT_HOME.
    """
    if single and not is_loopback(host):
        raise click.UsageError("--single takes no key, so --host must be a loopback address.")
    log_to_stderr()
    state = (state or home() / ("single" if single else "serve")).absolute()
    lock_state_folder(state)
    with listen(host, port) as listener, listen(host, preview_port) as previews:
        key = None if single else _api_key()
        asyncio.run(_serve(prepare_host(), state, key, listener, previews, preview_url, preview_domain))


def _api_key() -> str:
    if not (key := os.environ.get("SANDLOT_API_KEY", "").strip()):
        key = local_key()
        click.echo(f"Its API key is in {home() / 'api-key'}", err=True)
    return key


async def _serve(
    machine: Host,
    state: Path,
    key: str | None,
    listener: socket.socket,
    previews: socket.socket,
    preview_url: str,
    preview_domain: str,
) -> None:
    async with local_fleet(machine, state, key or secrets.token_hex()) as fleet:
        address, port = listener.getsockname()[:2]
        click.echo(f"Sandlot is listening on http://{f'[{address}]' if ':' in address else address}:{port}", err=True)
        fleet = replace(fleet, previews=preview_url or f":{previews.getsockname()[1]}", preview_domain=preview_domain)
        app = create_app(fleet, keyless_namespace=None if key else NAMESPACE)
        server = Server(by_listener(app, create_previews(fleet), previews), drain_seconds=2)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # A terminal that is closed must not cost the files.
            signal.signal(signal.SIGHUP, server.handle_exit)
        await server.serve([listener, previews])
