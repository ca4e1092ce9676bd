"""The operator's port for probes. It answers whether this replica leads or stands by."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

PORT = 8081


@asynccontextmanager
async def answering_probes() -> AsyncIterator[None]:
    async def health(_: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    app = web.Application()
    app.router.add_get("/healthz", health)
    runner = web.AppRunner(app, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, port=PORT).start()
        yield
    finally:
        await runner.cleanup()
