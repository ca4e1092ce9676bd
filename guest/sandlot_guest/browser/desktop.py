"""Keep the display and Chromium running, and answer the browser's requests."""

from __future__ import annotations

import asyncio
import json
import os
import shutil
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from sandlot_guest.browser import chromium, playwright_host, png, x11
from sandlot_guest.browser.input_devices import InputDevices
from sandlot_guest.browser.supervised_program import Service
from sandlot_guest.files import paths
from sandlot_guest.image import programs
from sandlot_guest.processes.children import Children
from sandlot_protocol.constants import CDP_PORT, DOWNLOADS, VNC_PORT
from sandlot_protocol.errors import Refusal
from sandlot_protocol.framing import Channel
from sandlot_protocol.messages.base import Done, Json
from sandlot_protocol.messages.browser import (
    AwaitBrowser,
    BrowserRequest,
    BrowserState,
    DescribeBrowser,
    Position,
    ScreenSize,
    SendInput,
    TakeScreenshot,
)
from sandlot_protocol.tasks import spawn

T = TypeVar("T")

ENVIRONMENT = {
    **playwright_host.ENVIRONMENT,
    "DISPLAY": x11.DISPLAY,
    "DBUS_SESSION_BUS_ADDRESS": "disabled:",
    "NO_AT_BRIDGE": "1",
}
_PROFILE = f"{paths.HOME}/.browser"
# Under the time that a caller waits for a reply, so that it hears the reason.
_START_SECONDS = 55
_POLL_SECONDS = 0.1
_DISPLAY = [
    *("Xtigervnc", x11.DISPLAY, "-geometry", "1280x800", "-depth", "24", "-desktop", "Sandlot"),
    *("-rfbport", str(VNC_PORT), "-interface", "127.0.0.1", "-SecurityTypes", "None", "-AlwaysShared"),
    # A viewer must not change what an agent's coordinates mean, nor be locked out for others' broken connections.
    *("-AcceptSetDesktopSize=0", "-UseBlacklist=0", "-FrameRate=20"),
    *("-nolisten", "tcp", "-extension", "GLX", "-noreset", "-s", "0"),
]
_WINDOW_MANAGER = ["matchbox-window-manager", "-use_titlebar", "no"]
_CHROMIUM = [
    *programs.own_python("browser.chromium"),
    f"--remote-debugging-port={CDP_PORT}",
    f"--user-data-dir={_PROFILE}",
    f"--disk-cache-size={64 * 1024 * 1024}",
    "--start-maximized",
    "--hide-crash-restore-bubble",
    "--disable-infobars",
    "--disable-smooth-scrolling",
    # Agents work in tabs that are not in front.
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    "about:blank",
]


def is_installed() -> bool:
    return os.path.exists(chromium.PROGRAM) and all(shutil.which(argv[0]) for argv in (_DISPLAY, _WINDOW_MANAGER))


class Desktop:
    def __init__(self, children: Children) -> None:
        self._display = Service(children, _DISPLAY, os.environ)
        self._window_manager = Service(children, _WINDOW_MANAGER, os.environ)
        self._chromium = Service(children, _CHROMIUM, dict(os.environ))
        self._input = InputDevices()

    @property
    def tags(self) -> set[int | None]:
        return {service.tag for service in (self._display, self._window_manager, self._chromium)}

    async def start(self) -> None:
        self._downloads = await playwright_host.listen()
        spawn("display", self._display.keep_running(_clear_display))
        spawn("window manager", self._window_manager.keep_running(_await_display))
        spawn("Chromium", self._chromium.keep_running(self._prepare_chromium))

    async def _prepare_chromium(self) -> None:
        await _await_display()
        if self._chromium.is_wanted.is_set():  # Else a save or a restore began meanwhile, and the files are its own.
            os.makedirs(DOWNLOADS, exist_ok=True)
            _remove(*(f"{_PROFILE}/Singleton{name}" for name in ("Lock", "Socket", "Cookie")))

    def use_network(self, variables: dict[str, str]) -> None:
        """Chromium started before the sandbox was claimed, and reads its proxy and what to trust as it starts."""
        env = {**self._chromium.env, **variables}
        if env != self._chromium.env:
            self._chromium.env = env
            self._chromium.restart()

    async def close_browser(self) -> None:
        """Its profile is whole only once it has exited."""
        await self._chromium.suspend()

    def open_browser(self) -> None:
        self._chromium.resume()

    async def serve(self, channel: Channel, request: BrowserRequest) -> None:
        try:
            version = await asyncio.wait_for(_until_it_works(_version), _START_SECONDS)
        except asyncio.TimeoutError:
            words = (self._chromium.stderr_tail or self._display.stderr_tail).decode(errors="replace").strip()
            message = f"The browser does not answer. It may be short of memory, disk or processes. It said: {words}"
            raise Refusal("browser_unavailable", message) from None
        try:
            await self._serve(channel, request, version)
        except OSError as error:
            raise Refusal("browser_unavailable", f"The display failed, and will start again: {error}.") from None

    async def _serve(self, channel: Channel, request: BrowserRequest, version: Json) -> None:
        match request:
            case TakeScreenshot():
                async with x11.connect() as display:
                    image = png.encode(await display.pixels(), display.width, display.height)
                await channel.reply(request, Done())
                await channel.send_body(image)
            case DescribeBrowser():
                async with x11.connect() as display:
                    x, y = await display.pointer()
                state = BrowserState(
                    user_agent=version["User-Agent"],
                    version=version["Browser"],
                    screen=ScreenSize(width=display.width, height=display.height),
                    cursor=Position(x=x, y=y),
                )
                await channel.reply(request, state)
            case SendInput():
                await self._input.perform(request.steps)
                await channel.reply(request, Done())
            case AwaitBrowser():
                await channel.reply(request, Done())


async def _until_it_works(attempt: Callable[[], Awaitable[T]]) -> T:
    while True:
        with suppress(OSError, ValueError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            return await attempt()
        await asyncio.sleep(_POLL_SECONDS)


async def _version() -> Json:
    reader, writer = await asyncio.open_connection("127.0.0.1", CDP_PORT)
    try:
        writer.write(b"GET /json/version HTTP/1.1\r\nHost: localhost\r\n\r\n")
        await reader.readuntil(b"\r\n\r\n")
        return dict(json.loads(await reader.readuntil(b"}")))
    finally:
        writer.close()


async def _clear_display() -> None:
    os.makedirs(os.path.dirname(x11.SOCKET), exist_ok=True)
    _remove("/tmp/.X0-lock", x11.SOCKET)


async def _await_display() -> None:
    async def connect() -> None:
        async with x11.connect():
            pass

    await _until_it_works(connect)


def _remove(*paths: str) -> None:
    for path in paths:
        with suppress(FileNotFoundError):
            os.unlink(path)
