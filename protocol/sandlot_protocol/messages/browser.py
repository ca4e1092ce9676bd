"""The browser and its screen. Each request waits for a browser that is starting."""

from typing import Annotated, Literal

from sandlot_protocol.messages.base import Between, Done, Download, Message, Request

Pixel = Annotated[int, Between(0, 32_767)]
StepKind = Literal["move", "glide", "button", "key"]
InputStep = tuple[StepKind, int, int]
"""For the mouse's moves, x and y. Otherwise a button's number or a keysym, and whether it goes down."""


class AwaitBrowser(Request[Done], op="browser", want="ready"):
    pass


class TakeScreenshot(Download, op="browser", want="screenshot"):
    """The body is a PNG."""


class SendInput(Request[Done], op="browser", want="input"):
    steps: list[InputStep]


class ScreenSize(Message):
    width: Pixel
    height: Pixel


class Position(Message):
    x: Pixel
    y: Pixel


class BrowserState(Message):
    user_agent: Annotated[str, Between(0, 1024)]
    version: Annotated[str, Between(0, 128)]
    screen: ScreenSize
    cursor: Position


class DescribeBrowser(Request[BrowserState], op="browser", want="info"):
    pass


BrowserRequest = AwaitBrowser | TakeScreenshot | SendInput | DescribeBrowser
