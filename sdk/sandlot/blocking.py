"""Derive the blocking API from the async one.

The work runs on one event loop in a background thread, so it can be called from any thread, and from a
notebook, whose own loop is already running.
"""

import asyncio
import concurrent.futures
import functools
import os
import queue
import sys
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Concatenate, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_CLEAN_UP_SECONDS = 10
_CTRL_C_SECONDS = 0.1

_Callbacks = queue.SimpleQueue[Callable[[], None] | None]
_callbacks: ContextVar[_Callbacks | None] = ContextVar("callbacks", default=None)


class _BackgroundLoop:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None

    def loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if not self._loop:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._loop.run_forever, name="sandlot", daemon=True).start()
            return self._loop


_background = _BackgroundLoop()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_background.reset)


def wait(work: Awaitable[T]) -> T:
    """Run the work's callbacks until it ends. If one raises, or on Ctrl-C, it is cancelled and has time to clean up."""
    loop = _background.loop()
    if asyncio._get_running_loop() is loop:
        raise RuntimeError("An async callback cannot make a blocking Sandlot call. Use AsyncSandbox.")
    finished = threading.Event()
    callbacks: _Callbacks = queue.SimpleQueue()

    async def run() -> T:
        _callbacks.set(callbacks)
        try:
            return await work
        finally:
            finished.set()

    future: concurrent.futures.Future[T] = asyncio.run_coroutine_threadsafe(run(), loop)
    try:
        future.add_done_callback(lambda _: callbacks.put(None))
        while callback := _next(callbacks):
            callback()
        return future.result()
    finally:
        if future.cancel():
            finished.wait(_CLEAN_UP_SECONDS)


def _next(callbacks: _Callbacks) -> Callable[[], None] | None:
    while True:
        with suppress(queue.Empty):
            # On Windows, Ctrl-C does not interrupt a wait for a lock. It is raised when the wait ends.
            return callbacks.get(timeout=_CTRL_C_SECONDS if sys.platform == "win32" else None)


async def call_back(function: Callable[..., T], *args: object) -> T:
    """Call the user's own code. In a blocking call it runs in the caller's thread, so it delays no other call."""
    if not (callbacks := _callbacks.get()):
        return function(*args)
    answer: concurrent.futures.Future[T] = concurrent.futures.Future()

    def callback() -> None:
        if answer.set_running_or_notify_cancel():
            answer.set_result(function(*args))

    callbacks.put(callback)
    return await asyncio.wrap_future(answer)


def blocking(method: Callable[Concatenate[Any, P], Awaitable[T]]) -> Callable[Concatenate[Any, P], T]:
    """The blocking form of an async method, for a class that keeps the async object in `_async`."""

    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return wait(method(self._async, *args, **kwargs))

    functools.update_wrapper(call, method)
    return call


def blocking_wrapped(
    method: Callable[Concatenate[Any, P], Awaitable[Any]], wrap: Callable[[Any], T]
) -> Callable[Concatenate[Any, P], T]:
    """The blocking form of an async method that makes async objects."""

    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return wrap(wait(method(self._async, *args, **kwargs)))

    functools.update_wrapper(call, method)
    return call


def blocking_iterator(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    loop = _background.loop()

    async def take() -> list[T]:
        async for item in items:
            return [item]
        return []

    try:
        while taken := wait(take()):
            yield taken.pop()
    finally:
        # It must not wait: the garbage collector may call this in the loop's own thread, or after that has gone.
        loop.call_soon_threadsafe(lambda: loop.create_task(items.aclose()))


def blocking_function(function: Callable[P, Awaitable[T]]) -> Callable[P, T]:
    return blocking_factory(function, lambda value: value)


def blocking_factory(factory: Callable[P, Awaitable[Any]], wrap: Callable[[Any], T]) -> Callable[P, T]:
    """The blocking form of a function that makes async objects."""

    @functools.wraps(factory)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return wrap(wait(factory(*args, **kwargs)))

    return call
