"""A sandbox's screen, mouse and keyboard. To work with pages, give `urls.cdp` to Playwright or another CDP client."""

from collections.abc import Mapping
from typing import Any

from sandlot.blocking import blocking
from sandlot.connection import Connection, checked, parse
from sandlot.models.browser import Action, Actions, BrowserInfo, Button, Point, Wait

_REPLY_SECONDS = 300


class AsyncBrowser:
    """Positions are pixels from the screen's top left corner. Each call waits for a browser that is starting."""

    def __init__(self, connection: Connection, sandbox: str) -> None:
        self._connection = connection
        self._route = f"/sandboxes/{sandbox}/browser"

    async def info(self) -> BrowserInfo:
        return parse(BrowserInfo, await self._connection.request("GET", self._route))

    async def screenshot(self) -> bytes:
        """The whole screen, as a PNG."""
        return await self._connection.request("GET", f"{self._route}/screenshot")

    async def act(self, *actions: Action | Mapping[str, Any]) -> Point:
        """Do these in order, and return where the mouse is. They are never sent twice."""
        with checked():
            body = Actions.model_validate({"actions": actions})
        timeout = _REPLY_SECONDS + sum(action.seconds for action in body.actions if isinstance(action, Wait))
        route = f"{self._route}/actions"
        return parse(Point, await self._connection.request_once("POST", route, json=body.to_json(), timeout=timeout))

    async def move(self, x: int, y: int) -> None:
        await self.act({"type": "move", "x": x, "y": y})

    async def click(
        self, x: int | None = None, y: int | None = None, *, button: Button = "left", count: int = 1
    ) -> None:
        await self.act({"type": "click", "x": x, "y": y, "button": button, "count": count})

    async def drag(self, start: tuple[int, int], end: tuple[int, int], *, button: Button = "left") -> None:
        drag = {"type": "drag", "x": end[0], "y": end[1], "button": button}
        await self.act({"type": "move", "x": start[0], "y": start[1]}, drag)

    async def scroll(self, *, dx: int = 0, dy: int = 0) -> None:
        """Turn the wheel by so many notches, to the right and down."""
        await self.act({"type": "scroll", "dx": dx, "dy": dy})

    async def type(self, text: str) -> None:
        await self.act({"type": "type", "text": text})

    async def press(self, *keys: str) -> None:
        """One key, or several together: `press("enter")`, `press("ctrl", "l")`."""
        await self.act({"type": "press", "key": keys[0]} if len(keys) == 1 else {"type": "hotkey", "keys": keys})


class Browser:
    def __init__(self, twin: AsyncBrowser) -> None:
        self._async = twin

    info = blocking(AsyncBrowser.info)
    screenshot = blocking(AsyncBrowser.screenshot)
    act = blocking(AsyncBrowser.act)
    move = blocking(AsyncBrowser.move)
    click = blocking(AsyncBrowser.click)
    drag = blocking(AsyncBrowser.drag)
    scroll = blocking(AsyncBrowser.scroll)
    type = blocking(AsyncBrowser.type)
    press = blocking(AsyncBrowser.press)
