"""See a sandbox's screen and work its mouse and keyboard. Each call waits for a browser that is starting."""

import asyncio

from sandlot.errors import ConflictError
from sandlot.models.browser import Action, BrowserInfo, Point, Size, Wait
from sandlot_core import buffers
from sandlot_core.guests.link import Link, UpstreamError, status_of
from sandlot_core.resources.lifecycle import state_of
from sandlot_core.resources.objects import Object, name_of
from sandlot_gateway.services.browser.steps import steps_of
from sandlot_protocol.messages.base import R, Request
from sandlot_protocol.messages.browser import AwaitBrowser, DescribeBrowser, SendInput, TakeScreenshot

_MAX_SCREENSHOT_BYTES = 32 * 1024 * 1024
_SCREENSHOT_SECONDS = 90
_PNG = b"\x89PNG\r\n\x1a\n"
# Few enough that the guest answers in time even if each needs a key to be remapped.
_STEPS_AT_ONCE = 400


def require_browser(sandbox: Object | None) -> None:
    if sandbox and state_of(sandbox).is_up and not status_of(sandbox).browser:
        message = f'Sandbox "{name_of(sandbox)}" has no browser. Create one from the template "browser".'
        raise ConflictError(message, code="no_browser")


async def ready(link: Link) -> None:
    """Return once Chromium listens for CDP."""
    await _ask(link, AwaitBrowser())


async def info(link: Link) -> BrowserInfo:
    state = await _ask(link, DescribeBrowser())
    screen, cursor = (
        Size(width=state.screen.width, height=state.screen.height),
        Point(x=state.cursor.x, y=state.cursor.y),
    )
    return BrowserInfo(user_agent=state.user_agent, version=state.version, screen=screen, cursor=cursor)


async def cursor(link: Link) -> Point:
    return (await info(link)).cursor


async def screenshot(link: Link) -> bytes:
    """The whole screen, as a PNG."""
    require_browser(link.cache.get(link.key))
    request = TakeScreenshot()
    async with link.guard(), asyncio.timeout(_SCREENSHOT_SECONDS), link.guest.download(request) as chunks:
        image, has_more = await buffers.read_up_to(chunks, _MAX_SCREENSHOT_BYTES)
        if has_more:
            raise UpstreamError("The sandbox's screenshot is too large.")
    if not image.startswith(_PNG):
        raise UpstreamError("The sandbox's screenshot is not a PNG.")
    return image


async def act(link: Link, *actions: Action) -> None:
    """If one of them names a key that does not exist, none is done."""
    require_browser(link.cache.get(link.key))
    for action, steps in [(action, list(steps_of(action))) for action in actions]:
        if isinstance(action, Wait):
            async with link.guard():
                await asyncio.sleep(action.seconds)
        for start in range(0, len(steps), _STEPS_AT_ONCE):
            await _ask(link, SendInput(steps=steps[start : start + _STEPS_AT_ONCE]))


async def _ask(link: Link, request: Request[R]) -> R:
    require_browser(link.cache.get(link.key))
    return await link.ask(request)
