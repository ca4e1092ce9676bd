"""A sandbox's screen, mouse and keyboard. Positions are pixels from the screen's top left corner."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sandlot.models.fields import Model, Request

Button = Literal["left", "middle", "right"]
Pixel = Annotated[int, Field(ge=0, le=32_767)]
Notches = Annotated[int, Field(ge=-1000, le=1000)]
Key = Annotated[str, Field(min_length=1, max_length=32)]


class Point(Model):
    x: Pixel
    y: Pixel


class Size(Model):
    width: Pixel
    height: Pixel


class BrowserInfo(Model):
    user_agent: Annotated[str, Field(max_length=1024)]
    version: Annotated[str, Field(max_length=128)]
    screen: Size
    cursor: Point


class _Placed(Request):
    x: Pixel | None = None
    """With `y`, where to move the mouse first."""
    y: Pixel | None = None

    @model_validator(mode="after")
    def _check_both(self) -> Self:
        if (self.x is None) != (self.y is None):
            raise ValueError("give both x and y, or neither")
        return self


class Move(Request):
    type: Literal["move"] = "move"
    x: Pixel
    y: Pixel


class Click(_Placed):
    type: Literal["click"] = "click"
    button: Button = "left"
    count: Annotated[int, Field(ge=1, le=10)] = 1


class MouseDown(_Placed):
    type: Literal["mouseDown"] = "mouseDown"
    button: Button = "left"


class MouseUp(_Placed):
    type: Literal["mouseUp"] = "mouseUp"
    button: Button = "left"


class Drag(Request):
    """From where the mouse is, to this place."""

    type: Literal["drag"] = "drag"
    x: Pixel
    y: Pixel
    button: Button = "left"


class Scroll(_Placed):
    type: Literal["scroll"] = "scroll"
    dx: Notches = 0
    """Notches of the wheel to the right, or to the left if negative."""
    dy: Notches = 0
    """Notches of the wheel down, or up if negative."""


class TypeText(Request):
    type: Literal["type"] = "type"
    text: Annotated[str, Field(max_length=10_000)]
    """Any Unicode text. A newline presses Enter."""


class Press(Request):
    type: Literal["press"] = "press"
    key: Key
    """One character, or a name as in pyautogui, X11 or the DOM: enter, Page_Down, ArrowLeft."""


class KeyDown(Request):
    type: Literal["keyDown"] = "keyDown"
    key: Key


class KeyUp(Request):
    type: Literal["keyUp"] = "keyUp"
    key: Key


class Hotkey(Request):
    type: Literal["hotkey"] = "hotkey"
    keys: Annotated[list[Key], Field(min_length=1, max_length=8)]
    """Pressed in order, and released in reverse."""


class Wait(Request):
    type: Literal["wait"] = "wait"
    seconds: Annotated[float, Field(ge=0, le=60)]


Action = Annotated[
    Move | Click | MouseDown | MouseUp | Drag | Scroll | TypeText | Press | KeyDown | KeyUp | Hotkey | Wait,
    Field(discriminator="type"),
]


class Actions(Request):
    actions: Annotated[list[Action], Field(min_length=1, max_length=100)]
    """Done in order."""
