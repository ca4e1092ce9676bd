"""The listener on which each of a cluster's programs gives all of its metrics, with no key."""

from collections.abc import Coroutine
from contextlib import closing

import click
from aiohttp import web

from sandlot.errors import SetupError
from sandlot_core.metrics import MEDIA_TYPE, exposition

metrics_port_option = click.option(
    "--metrics-port", type=click.IntRange(0, 65535), default=9090, show_default=True, help="Where /metrics is served."
)


async def with_metrics(port: int, work: Coroutine[object, object, None]) -> None:
    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=exposition(with_tenants=True), headers={"Content-Type": MEDIA_TYPE})

    app = web.Application()
    app.router.add_get("/metrics", scrape)
    runner = web.AppRunner(app, shutdown_timeout=1)
    with closing(work):
        await runner.setup()
        try:
            await _listen(runner, port)
            await work
        finally:
            await runner.cleanup()


async def _listen(runner: web.AppRunner, port: int) -> None:
    try:
        await web.TCPSite(runner, port=port).start()
    except OSError as error:
        raise SetupError(f"Cannot serve metrics on port {port}: {error.strerror}. Set --metrics-port.") from None
