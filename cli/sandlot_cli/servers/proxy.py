"""`sandlot proxy`."""

import asyncio
import os
import signal
from functools import partial

import click
import uvloop

from sandlot.errors import SetupError
from sandlot_cli.servers import descriptors
from sandlot_cli.servers.logs import audit_to_stdout, log_to_stderr
from sandlot_cli.servers.metrics_port import metrics_port_option, with_metrics
from sandlot_core.config import PROXY_PORT, Config, PackagesConfig
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.objects import SANDBOX
from sandlot_core.store import tenant_secrets
from sandlot_core.store.base import retry_until_available
from sandlot_core.store.kubernetes import KubernetesStore
from sandlot_gateway.server.listener import listen
from sandlot_protocol.tasks import spawn
from sandlot_proxy.cluster_ranges import ClusterRanges, served_kinds
from sandlot_proxy.credentials.service import Credentials
from sandlot_proxy.destinations import Addresses
from sandlot_proxy.mirror.indexes import AptSources, Index, Sources, default_python_index
from sandlot_proxy.server import Proxy
from sandlot_proxy.trust import trusting


@click.command("proxy")
@metrics_port_option
def command(metrics_port: int) -> None:
    """Run the egress proxy, in a cluster. The chart does this."""
    log_to_stderr()
    audit_to_stdout()
    descriptors.raise_limit()
    uvloop.run(with_metrics(metrics_port, _serve(Config.load())))


async def _serve(config: Config) -> None:
    sources = _sources(config.packages)
    store = await KubernetesStore.connect()
    setting, ranges = "the chart's proxy.allowPrivate", ClusterRanges(store.cache)
    addresses = Addresses(config.proxy.allow_private, config.proxy.also_private, setting, ranges)
    watches = [(kind, "") for kind in await retry_until_available(lambda: served_kinds(store))]
    async with store.following([*watches, *((SANDBOX, name) for name in config.namespaces)]) as is_listed:
        # The probes take an open port for readiness.
        while not (
            is_listed() and (ring := await retry_until_available(lambda: KeyRing.read(store, config.namespace)))
        ):
            await asyncio.sleep(0.2)
        spawn("key ring", ring.follow(store, config.namespace))
        read_secret = partial(tenant_secrets.from_store, store)
        credentials = Credentials(ring, read_secret, config.proxy.ca, "the chart's proxy.ca")
        proxy, stopping = Proxy(store.cache, ring, addresses, sources, credentials, config.tenants), asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
        server = await asyncio.start_server(proxy.accept, sock=listen("", PROXY_PORT))
        await stopping.wait()
        server.close()
        await proxy.close(config.drain_seconds)


def _sources(packages: PackagesConfig) -> Sources:
    def npm() -> list[Index]:
        if not packages.npm_url:
            raise SetupError("No npm registry is configured. An admin must set the chart's packages.npm.url.")
        return [_index("NPM", packages.npm_url)]

    trust = trusting(packages.ca, "the chart's packages.ca")
    apt = AptSources({name: _index("APT", url) for name, url in packages.apt_urls.items()})
    return Sources(
        lambda: [_index("PYPI", packages.pypi_url or default_python_index())], npm, lambda: apt, lambda: trust
    )


def _index(kind: str, url: str) -> Index:
    parts = (os.environ.get(f"SANDLOT_{kind}_{part}", "").strip() for part in ("USERNAME", "PASSWORD", "TOKEN"))
    return Index.at(url, *parts)
