"""The real gateway, Store and reconcilers on loopback, with mock guests for machines."""

import asyncio
import http.client
import json
import threading
from contextlib import asynccontextmanager, closing, contextmanager
from typing import NamedTuple

import uvloop

from sandlot.models.sandboxes import TemplateSpec
from sandlot_core.config import Config, TenantConfig
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.objects import EXECUTION, RECEIPT, SANDBOX, SECRET, SNAPSHOT, TEMPLATE, name_of
from sandlot_core.snapshots.stores.folder import FolderStore
from sandlot_core.store.sqlite import SqliteStore
from sandlot_gateway.app import create_app, create_previews
from sandlot_gateway.auth.api_keys import ApiKeys
from sandlot_gateway.auth.context import Fleet
from sandlot_gateway.server.listener import Server, by_listener, listen
from sandlot_operator.controller.wiring import Controller
from sandlot_operator.machines.local.fleet import MACHINE, LocalMachines
from support.mocks import guest

NAMESPACE = "tenant"
API_KEY = "a key for the tests"


class MockMachines(LocalMachines):
    """A guest is honest if its sandbox has the variable HONEST. All others do as `behaviour` does."""

    def __init__(self, store, ring):
        super().__init__(store, ring, [])
        self.behaviour = guest.honest
        self._listeners = {}
        store.cache.listen(self._forget)

    async def _create(self, record):
        key, env = self.ring.guest_key(NAMESPACE, name_of(record)), {}

        def behave(channel, request):
            env.update(request.get("env") or {})
            return (guest.honest if "HONEST" in env else self.behaviour)(channel, request)

        listener = await asyncio.start_server(lambda *ends: guest.attend(*ends, key, behave), "127.0.0.1", 0)
        self._listeners[name_of(record)] = listener
        address = f"127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        return await super()._create({**record, "status": {"address": address}})

    def _forget(self, kind, old, new):
        if kind is MACHINE and not new:
            self._listeners.pop(name_of(old)).close()

    def close(self):
        for listener in self._listeners.values():
            listener.close()


@asynccontextmanager
async def assembled(folder, preview_port):
    """The one place where these tests put the parts together. Gives the app, the previews' app and the machines."""
    templates = {"python": TemplateSpec(image="mock", warm=0)}
    config = Config(namespace=NAMESPACE, tenants=[TenantConfig(namespace=NAMESPACE)], templates=templates)
    kinds = [TEMPLATE, SANDBOX, SNAPSHOT, EXECUTION, RECEIPT, SECRET, MACHINE]
    with closing(SqliteStore(folder / "state.sqlite", kinds)) as store:
        ring = await KeyRing.load(store, NAMESPACE)
        with closing(MockMachines(store, ring)) as machines:
            controller = Controller(store, machines, config, FolderStore(folder / "snapshots"))
            await controller.start()
            await store.cache.wait_for(TEMPLATE.key(TEMPLATE.new(NAMESPACE, "python")), bool)
            keys = ApiKeys(store, NAMESPACE)
            keys.accept(API_KEY, NAMESPACE)
            fleet = Fleet(config, store, ring, keys, previews=f":{preview_port}")
            try:
                yield create_app(fleet), create_previews(fleet), machines
            finally:
                await controller.stop()


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    data: bytes
    is_whole: bool

    def json(self):
        return json.loads(self.data)


class MockFleet:
    def __init__(self, loop, folder, machines, port, preview_port):
        self._loop = loop
        self.snapshots = folder / "snapshots"
        self.machines = machines
        self.store = machines.store
        self.port = port
        self.preview_port = preview_port
        self.url = f"http://127.0.0.1:{port}"

    def behave(self, behaviour):
        self.machines.behaviour = behaviour

    def call(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(60)

    @contextmanager
    def sending(self, method, path, body=None, headers=()):
        """It gives the connection, since httpx would cost more than the gateway's work on a request."""
        port = self.preview_port if path.startswith("/p/") else self.port
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            data = json.dumps(body).encode() if isinstance(body, dict) else body
            connection.request(method, path, data, {"Authorization": f"Bearer {API_KEY}", **dict(headers)})
            yield connection

    def ask(self, *request):
        with self.sending(*request) as connection, connection.getresponse() as response:
            try:
                return Answer(response.status, response.headers, response.read(), True)
            except http.client.IncompleteRead as cut:
                return Answer(response.status, response.headers, cut.partial, False)


@contextmanager
def mock_fleet(folder):
    loop = uvloop.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    with listen("127.0.0.1", 0) as listener, listen("127.0.0.1", 0) as preview_listener:
        ports = listener.getsockname()[1], preview_listener.getsockname()[1]
        parts = assembled(folder, ports[1])
        app, previews, machines = asyncio.run_coroutine_threadsafe(parts.__aenter__(), loop).result(60)
        server = Server(by_listener(app, previews, preview_listener), drain_seconds=2)
        serving = asyncio.run_coroutine_threadsafe(server.serve([listener.dup(), preview_listener.dup()]), loop)
        fleet = MockFleet(loop, folder, machines, *ports)
        try:
            yield fleet
        finally:
            server.should_exit = True
            serving.result(60)
            fleet.call(parts.__aexit__(None, None, None))
            fleet.call(_cancel_the_rest())
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()


async def _cancel_the_rest():
    rest = asyncio.all_tasks() - {asyncio.current_task()}
    for task in rest:
        task.cancel()
    await asyncio.gather(*rest, return_exceptions=True)
