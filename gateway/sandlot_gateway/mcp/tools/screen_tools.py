"""The tools for a sandbox's screen, mouse and keyboard."""

import re
from typing import Annotated, Literal

from mcp.types import CallToolResult
from pydantic import Field

from sandlot.errors import InvalidRequestError
from sandlot.models import browser
from sandlot_core.guests.link import Link
from sandlot_gateway.mcp import content
from sandlot_gateway.mcp.tools.actions import READS, RUNS, SandboxAction
from sandlot_gateway.services.browser import screen

X = Annotated[browser.Pixel, Field(description="Pixels from the left of the screenshot.")]
Y = Annotated[browser.Pixel, Field(description="Pixels from the top of the screenshot.")]


class Screenshot(SandboxAction):
    """See the sandbox's whole screen, with the browser's tabs and dialogs. Only a sandbox with a browser has a screen.
    For work inside a web page the browser_ tools are surer than the mouse."""

    tool_name = "screenshot"
    hints = READS

    async def run(self, link: Link) -> CallToolResult:
        shot, size = await screen.screenshot(link), (await screen.info(link)).screen
        return content.reply(f"The screen is {size.width} by {size.height} pixels.", content.image(shot))


class MouseClick(SandboxAction):
    """Click at a place on the sandbox's screen, or only move the mouse there. Take a screenshot to find the place."""

    tool_name = "mouse_click"
    hints = RUNS

    x: X
    y: Y
    button: Literal["left", "middle", "right"] = "left"
    """The mouse's button."""
    count: Annotated[int, Field(ge=0, le=3)] = 1
    """2 for a double click, or 0 to hover."""

    async def run(self, link: Link) -> CallToolResult:
        if not self.count:
            return await _do(link, browser.Move(x=self.x, y=self.y))
        return await _do(link, browser.Click(x=self.x, y=self.y, button=self.button, count=self.count))


class MouseDrag(SandboxAction):
    """Drag with the left button, from x and y to another place on the sandbox's screen."""

    tool_name = "mouse_drag"
    hints = RUNS

    x: X
    y: Y
    to_x: X
    to_y: Y

    async def run(self, link: Link) -> CallToolResult:
        return await _do(link, browser.Move(x=self.x, y=self.y), browser.Drag(x=self.to_x, y=self.to_y))


class MouseScroll(SandboxAction):
    """Turn the mouse's wheel over a place on the sandbox's screen."""

    tool_name = "mouse_scroll"
    hints = RUNS

    x: X
    y: Y
    down: browser.Notches = 0
    """Notches down, or up if negative. One notch is a few lines."""
    right: browser.Notches = 0
    """Notches to the right, or to the left if negative."""

    async def run(self, link: Link) -> CallToolResult:
        return await _do(link, browser.Scroll(x=self.x, y=self.y, dx=self.right, dy=self.down))


class KeyboardType(SandboxAction):
    """Type text into whatever has the focus on the sandbox's screen."""

    tool_name = "keyboard_type"
    hints = RUNS

    text: Annotated[str, Field(max_length=10_000)]
    """Any Unicode text. A newline presses Enter."""

    async def run(self, link: Link) -> CallToolResult:
        return await _do(link, browser.TypeText(text=self.text))


class KeyboardPress(SandboxAction):
    """Press a key, or several together, on the sandbox's screen."""

    tool_name = "keyboard_press"
    hints = RUNS

    keys: Annotated[str, Field(min_length=1, max_length=32)]
    """Such as Enter, Escape, PageDown, ArrowLeft, ctrl+l or ctrl+shift+Tab."""

    async def run(self, link: Link) -> CallToolResult:
        keys = re.findall(r"([^+\s]+|\+)\s*\+?", self.keys)
        if not 1 <= len(keys) <= 8:
            raise InvalidRequestError("Give 1 to 8 keys, joined by +, such as ctrl+l. The space bar is `space`.")
        return await _do(link, browser.Hotkey(keys=keys))


async def _do(link: Link, *actions: browser.Action) -> CallToolResult:
    await screen.act(link, *actions)
    return content.reply("Done. Take a screenshot to see the effect.")


ACTIONS: list[type[SandboxAction]] = [Screenshot, MouseClick, MouseDrag, MouseScroll, KeyboardType, KeyboardPress]
