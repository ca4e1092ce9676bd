"""AIO's `browser` group: where the browser is, its screen, and its mouse and keyboard."""

from typing import Any

from fastapi import Response
from pydantic import Field, TypeAdapter

from sandlot.errors import InvalidRequestError
from sandlot.models.browser import Action
from sandlot_core.guests.link import Link
from sandlot_gateway.api.parameters import Linked
from sandlot_gateway.auth.context import Caller
from sandlot_gateway.compat.aio.envelope import Body, Reply, group, reply
from sandlot_gateway.services.browser import screen

router = group("browser")
_ACTION: TypeAdapter[Action] = TypeAdapter(Action)
_ACTIONS: dict[str, dict[str, Any]] = {
    "MOVE_TO": {"type": "move"},
    "MOVE_REL": {"type": "move"},
    "CLICK": {"type": "click"},
    "RIGHT_CLICK": {"type": "click", "button": "right"},
    "DOUBLE_CLICK": {"type": "click", "count": 2},
    "MOUSE_DOWN": {"type": "mouseDown"},
    "MOUSE_UP": {"type": "mouseUp"},
    "DRAG_TO": {"type": "drag"},
    "DRAG_REL": {"type": "drag"},
    "SCROLL": {"type": "scroll"},
    "TYPING": {"type": "type"},
    "PRESS": {"type": "press"},
    "KEY_DOWN": {"type": "keyDown"},
    "KEY_UP": {"type": "keyUp"},
    "HOTKEY": {"type": "hotkey"},
    "WAIT": {"type": "wait"},
}


class Act(Body):
    action_type: str
    x: float | None = None
    y: float | None = None
    x_offset: float = 0
    y_offset: float = 0
    button: str | None = None
    num_clicks: int | None = Field(None, serialization_alias="count")
    dx: int | None = None
    dy: int | None = None
    text: str | None = None
    use_clipboard: bool = False
    key: str | None = None
    keys: list[str] | None = Field(None, fail_fast=True)
    duration: float | None = Field(None, serialization_alias="seconds")


@router.get("/info")
async def info(name: str, link: Linked, caller: Caller) -> Reply:
    browser = await screen.info(link)
    urls = caller.describe(await caller.sandboxes.get(name)).urls
    viewport = browser.screen.to_json()
    return reply({"user_agent": browser.user_agent, "cdp_url": urls.cdp, "vnc_url": urls.vnc, "viewport": viewport})


@router.get("/screenshot")
async def screenshot(link: Linked) -> Response:
    return Response(
        await screen.screenshot(link), media_type="image/png", headers={"x-content-type-options": "nosniff"}
    )


@router.post("/actions")
async def act(body: Act, link: Linked) -> Reply:
    await screen.act(link, await _translate(link, body))
    done = {"status": "success", "action_performed": body.action_type}
    return reply(done) | done


async def _translate(link: Link, action: Act) -> Action:
    if action.action_type not in _ACTIONS:
        raise InvalidRequestError(f"action_type: give one of {', '.join(_ACTIONS)}")
    ours = action.model_dump(
        by_alias=True, exclude_none=True, exclude={"action_type", "x_offset", "y_offset", "use_clipboard"}
    )
    if action.action_type.endswith("_REL"):
        cursor = await screen.cursor(link)
        ours |= {"x": max(0, cursor.x + action.x_offset), "y": max(0, cursor.y + action.y_offset)}
    ours |= {axis: round(ours[axis]) for axis in "xy" if axis in ours}
    if action.dy:
        ours["dy"] = -action.dy  # Its actions are pyautogui's, where up is positive.
    return _ACTION.validate_python(ours | _ACTIONS[action.action_type])
