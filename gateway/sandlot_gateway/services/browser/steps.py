"""Break an action into the guest's steps: move, glide, button and key."""

from collections.abc import Iterator

from sandlot.models import browser as actions
from sandlot_gateway.services.browser import keys
from sandlot_protocol.messages.browser import InputStep, StepKind

_BUTTONS = {"left": 1, "middle": 2, "right": 3}
_PLACED = (actions.Move, actions.Click, actions.MouseDown, actions.MouseUp, actions.Scroll)
_WHEEL_UP, _WHEEL_DOWN, _WHEEL_LEFT, _WHEEL_RIGHT = 4, 5, 6, 7


def steps_of(action: actions.Action) -> Iterator[InputStep]:
    if isinstance(action, _PLACED) and action.x is not None and action.y is not None:
        yield "move", action.x, action.y
    match action:
        case actions.Click():
            yield from _tap("button", _BUTTONS[action.button]) * action.count
        case actions.MouseDown() | actions.MouseUp():
            yield "button", _BUTTONS[action.button], isinstance(action, actions.MouseDown)
        case actions.Drag():
            down, up = _tap("button", _BUTTONS[action.button])
            yield from (down, ("glide", action.x, action.y), up)
        case actions.Scroll():
            yield from _tap("button", _WHEEL_DOWN if action.dy > 0 else _WHEEL_UP) * abs(action.dy)
            yield from _tap("button", _WHEEL_RIGHT if action.dx > 0 else _WHEEL_LEFT) * abs(action.dx)
        case actions.TypeText():
            for character in action.text.replace("\r\n", "\n"):
                yield from _tap("key", keys.of_character(character))
        case actions.Press():
            yield from _tap("key", keys.of_key(action.key))
        case actions.KeyDown() | actions.KeyUp():
            yield "key", keys.of_key(action.key), isinstance(action, actions.KeyDown)
        case actions.Hotkey():
            # People write Ctrl+A for what is ctrl and a, with no shift.
            keysyms = [keys.of_key(key.lower() if key.isascii() else key) for key in action.keys]
            yield from (("key", keysym, True) for keysym in keysyms)
            yield from (("key", keysym, False) for keysym in reversed(keysyms))


def _tap(kind: StepKind, number: int) -> list[InputStep]:
    return [(kind, number, True), (kind, number, False)]
