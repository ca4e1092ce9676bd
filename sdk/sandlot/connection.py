"""HTTP to a gateway: pooled connections, safe retries, and every failure turned into a SandlotError."""

import asyncio
import functools
import json
import ssl
import urllib.request
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from sandlot import errors, retries
from sandlot.endpoint import Endpoint
from sandlot.home import home
from sandlot.transport import IDLE_CONNECTIONS, IDLE_SECONDS, DirectTransport

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

# The gateway sends a blank line each second while a run is silent, so a read need not wait for as long as a run may.
_READ_TIMEOUT_SECONDS = 120
_CONNECT_SECONDS = 10
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=IDLE_CONNECTIONS, keepalive_expiry=IDLE_SECONDS)
_url = functools.lru_cache(256)(httpx.URL)

_Pool = dict[Endpoint, httpx.AsyncBaseTransport]
_pools: dict[asyncio.AbstractEventLoop, tuple[_Pool, AsyncGenerator[None, None]]] = {}
_reached_endpoints: set[Endpoint] = set()


class Dropped(errors.GatewayError):
    """The request or its reply was lost on the way, so the same request may be sent again."""


@contextmanager
def checked() -> Iterator[None]:
    """Bad arguments raise what the gateway would have said about them."""
    try:
        yield
    except ValidationError as error:
        raise errors.InvalidRequestError(errors.describe_invalid(error.errors())) from None


def parse(model: type[M], data: bytes | str) -> M:
    try:
        return model.model_validate_json(data)
    except ValidationError:
        raise errors.GatewayError(f"This is not a Sandlot gateway's reply: {data[:200]!r}") from None


class Connection:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint

    async def request(self, method: str, path: str, **options: Any) -> bytes:
        """Only for requests that are safe to repeat."""
        attempts = self.attempts()
        while True:
            try:
                return await self.request_once(method, path, **options)
            except Dropped:
                if not await attempts.wait():
                    raise

    def attempts(self) -> retries.Retries:
        is_known = self.endpoint in _reached_endpoints
        return retries.Retries(retries.REATTACH_SECONDS if is_known else retries.FIRST_CONTACT_SECONDS)

    async def request_once(self, method: str, path: str, **options: Any) -> bytes:
        async with self.stream(method, path, **options) as response:
            return await response.aread()

    @asynccontextmanager
    async def stream(
        self, method: str, path: str, *, prefix: str = "/api/v1", **options: Any
    ) -> AsyncIterator[httpx.Response]:
        """A `content` that is a stream cannot be sent again after a 429. A function that makes one can."""
        is_single_use = isinstance(options.get("content"), AsyncIterable)
        retry_seconds = 0 if is_single_use else options.pop("retry_seconds", retries.RATE_LIMIT_SECONDS)
        try:
            response = await _retry_refusals(
                lambda: self._send_and_check(method, prefix + path, options), retry_seconds
            )
            try:
                yield response
            finally:
                await response.aclose()
        except httpx.InvalidURL as error:
            raise errors.SetupError(f"{self.endpoint.url} is not a URL: {error}") from None
        except httpx.HTTPError as error:
            where = (
                f"The local gateway (its log is {home()}/gateway.log)" if self.endpoint.socket else self.endpoint.url
            )
            raise Dropped(f"{where} did not answer: {str(error) or type(error).__name__}") from error

    async def websocket(self, path: str, query: dict[str, Any]) -> "ClientConnection":
        return await _retry_refusals(lambda: self._websocket(path, query), retries.RATE_LIMIT_SECONDS)

    async def _websocket(self, path: str, query: dict[str, Any]) -> "ClientConnection":
        from websockets.asyncio.client import connect, unix_connect
        from websockets.exceptions import InvalidStatus, WebSocketException

        url = httpx.URL(f"{self.endpoint.url}{path}", params=query)
        uri = str(url).replace("http", "ws", 1)
        options: dict[str, Any] = {
            "additional_headers": {"Authorization": f"Bearer {self.endpoint.api_key}"},
            "ssl": _tls() if url.scheme == "https" else None,
            "open_timeout": _READ_TIMEOUT_SECONDS,
            "close_timeout": 2,
            "ping_interval": None,  # The gateway pings. Its answer to ours would wait behind output that is unread.
        }
        if socket := self.endpoint.socket:
            await asyncio.to_thread(self.endpoint.start)  # A paused sandbox outlasts the local gateway.
        try:
            return await (unix_connect(socket, uri, **options) if socket else connect(uri, **options))
        except InvalidStatus as refused:
            status, headers = refused.response.status_code, list(refused.response.headers.raw_items())
            response = httpx.Response(status, headers=headers, request=httpx.Request("GET", url))
            raise _error_from(response, bytes(refused.response.body)) from None
        except (WebSocketException, OSError) as error:
            raise Dropped(f"{self.endpoint.url} did not open a WebSocket: {error}") from error

    async def _send_and_check(self, method: str, path: str, options: dict[str, Any]) -> httpx.Response:
        if callable(content := options.get("content")):
            options = {**options, "content": content()}
        response = await self._send(method, path, options)
        if not response.is_success:
            async with aclosing(response):
                raise _error_from(response, await response.aread())
        _reached_endpoints.add(self.endpoint)
        return response

    async def _send(self, method: str, path: str, options: dict[str, Any]) -> httpx.Response:
        transport = await _transport(self.endpoint)
        request = self._build(method, path, **options)
        try:
            response = await transport.handle_async_request(request)
        except httpx.ConnectError:
            if not self.endpoint.socket:
                raise
            await asyncio.to_thread(self.endpoint.start)
            response = await transport.handle_async_request(request)
        response.request = request
        return response

    def _build(
        self,
        method: str,
        path: str,
        *,
        headers: dict[str, str] | None = None,
        timeout: float | None = _READ_TIMEOUT_SECONDS,
        **parts: Any,
    ) -> httpx.Request:
        url = _url(self.endpoint.url + path)
        headers = {"Authorization": f"Bearer {self.endpoint.api_key}", "User-Agent": "sandlot", **(headers or {})}
        timeouts = {"connect": _CONNECT_SECONDS, "read": timeout, "write": timeout, "pool": None}
        try:
            return httpx.Request(method, url, headers=headers, extensions={"timeout": timeouts}, **parts)
        except ValueError as error:
            raise errors.InvalidRequestError(f"The request cannot be encoded: {error}") from None


async def _retry_refusals(send: Callable[[], Awaitable[T]], seconds: float) -> T:
    """A request that a limit or a pause refused has done nothing, so it is safe to send again."""
    attempts = retries.Retries(seconds)
    while True:
        try:
            return await send()
        except errors.GatewayError as refusal:
            may_wait = refusal.code in (errors.RateLimitError.code, "sandbox_pausing")
            if not (may_wait and await attempts.wait(getattr(refusal, "retry_after", 0))):
                raise


def _error_from(response: httpx.Response, body: bytes) -> errors.SandlotError:
    try:
        problem = json.loads(body)
        error = errors.from_code(problem["code"], problem["detail"], response.status_code)
    except (ValueError, KeyError, TypeError):
        kind = Dropped if response.status_code in (502, 503, 504) else errors.GatewayError
        return kind(f"HTTP {response.status_code} from {response.url}: {body[:200].decode(errors='replace')}")
    if isinstance(error, errors.RateLimitError) and (seconds := response.headers.get("retry-after", "")).isdecimal():
        error.retry_after = int(seconds)
    # The gateway is starting, or the API server is unreachable.
    return Dropped(str(error)) if error.code == Dropped.code else error


async def _transport(endpoint: Endpoint) -> httpx.AsyncBaseTransport:
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        closer = _close_with_loop(loop)
        _pools[loop] = {}, closer
        await anext(closer)
    pool, _ = _pools[loop]
    if endpoint not in pool:
        tls = _tls() if endpoint.url.startswith("https:") else None
        if proxy := not endpoint.socket and _proxy_for(httpx.URL(endpoint.url)):
            pool[endpoint] = httpx.AsyncHTTPTransport(proxy=proxy, verify=tls or False, limits=_LIMITS)
        else:
            pool[endpoint] = DirectTransport(tls, endpoint.socket)
    return pool[endpoint]


def _proxy_for(url: httpx.URL) -> str | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


async def _close_with_loop(loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None, None]:
    """`asyncio.run` finishes async generators before it closes its loop, and offers no other such hook."""
    try:
        yield
    finally:
        pool, _ = _pools.pop(loop)
        for transport in pool.values():
            await transport.aclose()


@functools.cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()
