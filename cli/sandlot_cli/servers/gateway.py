"""`sandlot gateway`."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import click
import uvloop

from sandlot_cli.servers import collector, descriptors
from sandlot_cli.servers.logs import audit_to_stdout, log_to_stderr
from sandlot_cli.servers.metrics_port import metrics_port_option, with_metrics
from sandlot_cli.servers.preview_options import preview_domain_option, preview_url_option
from sandlot_core.config import Config
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.objects import EXECUTION, SANDBOX, SNAPSHOT, TEMPLATE
from sandlot_core.snapshots.stores.choice import cluster_store
from sandlot_core.store.base import retry_until_available
from sandlot_core.store.kubernetes import KubernetesStore
from sandlot_gateway.app import create_app, create_previews
from sandlot_gateway.auth.api_keys import ApiKeys
from sandlot_gateway.auth.context import Fleet
from sandlot_gateway.server.listener import Server, by_listener, listen
from sandlot_gateway.server.tls import Certificate
from sandlot_protocol.tasks import spawn

_TLS_PORT, _TLS_PREVIEW_PORT = 8443, 8453


@click.command("gateway")
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True)
@click.option("--preview-port", type=click.IntRange(0, 65535), default=8090, show_default=True)
@preview_url_option
@preview_domain_option
@click.option(
    "--tls",
    type=click.Path(file_okay=False, path_type=Path),
    help=f"A folder with tls.crt and tls.key, to serve HTTPS too: on {_TLS_PORT}, and previews on {_TLS_PREVIEW_PORT}.",
)
@click.option("--tls-preview-url", help="As --preview-url, for callers that use HTTPS.")
@metrics_port_option
def command(
    port: int,
    preview_port: int,
    preview_url: str,
    preview_domain: str,
    tls: Path | None,
    tls_preview_url: str | None,
    metrics_port: int,
) -> None:
    """Run the gateway, in a cluster. The chart does this."""
    log_to_stderr()
    audit_to_stdout()
    descriptors.raise_limit()
    urls = preview_url or f":{preview_port}", tls_preview_url or (f":{_TLS_PREVIEW_PORT}" if tls else "")
    serving = _serve(Config.load(), port, preview_port, *urls, preview_domain, Certificate(tls) if tls else None)
    uvloop.run(with_metrics(metrics_port, serving))


async def _serve(
    config: Config,
    port: int,
    preview_port: int,
    previews: str,
    tls_previews: str,
    preview_domain: str,
    certificate: Certificate | None,
) -> None:
    store = await KubernetesStore.connect()
    async with store.following(product((SANDBOX, SNAPSHOT, EXECUTION, TEMPLATE), config.namespaces)) as is_current:
        ring = await retry_until_available(lambda: KeyRing.load(store, config.namespace))
        spawn("key ring", ring.follow(store, config.namespace))
        keys = ApiKeys(store, config.namespace)
        fleet = Fleet(
            config,
            store,
            ring,
            keys,
            is_current,
            is_on_cluster=True,
            previews=previews,
            tls_previews=tls_previews,
            preview_domain=preview_domain,
        )
        fleet = replace(fleet, snapshot_store=cluster_store(config, ring))
        plain = [listen("", port), listen("", preview_port)]
        secure = [listen("", _TLS_PORT), listen("", _TLS_PREVIEW_PORT)] if certificate else []
        app = by_listener(create_app(fleet), create_previews(fleet), *plain[1:], *secure[1:])
        server = Server(app, config.drain_seconds, config.max_connections)
        if certificate:
            spawn("certificate", certificate.follow())
            server.add_tls(secure, certificate.context)
        collector.freeze()
        await server.serve(plain)
