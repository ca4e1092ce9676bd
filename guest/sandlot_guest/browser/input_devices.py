"""Work the mouse and the keyboard."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence

from sandlot_guest.browser import x11
from sandlot_protocol.messages.browser import InputStep

_SHIFT = 0xFFE1
_GLIDE_STEPS, _GLIDE_PAUSE = 10, 0.02
# Chromium takes two clicks in the same millisecond for one.
_BUTTON_MS = 5
_LEFT = 1
# The button does not come up while a viewer holds it.
_RELEASE_SECONDS, _POLL_SECONDS = 2.0, 0.005
# A program looks up a key when it gets round to the event, so a keycode must keep its meaning until then.
_CATCH_UP_SECONDS = 8.0
# A key that comes together with its new mapping can be lost. Waiting for each would make a long text too slow.
_STEPS_OF_ONE_KEY, _NEW_MAPPING_SECONDS = 2, 2.0
# Lent to characters that the layout lacks. Chromium acts on keys such as Copy and Back whatever they are mapped to.
_SPARE_KEYCODES = [149, 154, 155, 157, *range(159, 163), 165, 168, 170, 178, *range(182, 187), 189, 210, 211, 213, 214]
_SPARE_KEYCODES += [217, *range(219, 223), 226, *range(228, 232), *range(244, 248)]


class InputDevices:
    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._remapped = 0

    async def perform(self, steps: Sequence[InputStep]) -> None:
        async with self._lock, x11.connect() as display:
            keyboard = await display.keyboard()
            for kind, first, second in steps:
                if kind == "move":
                    await display.fake(x11.MOTION, 0, first, second)
                elif kind == "glide":
                    await _glide(display, first, second)
                elif kind == "button":
                    await display.fake(x11.BUTTON_PRESS if second else x11.BUTTON_RELEASE, first, delay_ms=_BUTTON_MS)
                    if first == _LEFT and not second:
                        await _await_release(display)
                else:
                    if not (keycodes := _find(keyboard, first)):
                        keycodes = [await self._remap_spare_key(display, keyboard, first)]
                        if len(steps) <= _STEPS_OF_ONE_KEY:
                            await display.ping(_NEW_MAPPING_SECONDS)
                    for keycode in keycodes if second else reversed(keycodes):
                        await display.fake(x11.KEY_PRESS if second else x11.KEY_RELEASE, keycode)
            await display.pointer()

    async def _remap_spare_key(self, display: x11.Connection, keyboard: dict[int, tuple[int, int]], keysym: int) -> int:
        if self._remapped == len(_SPARE_KEYCODES):
            await display.ping(_CATCH_UP_SECONDS)
            self._remapped = 0
        keycode = _SPARE_KEYCODES[self._remapped]
        self._remapped += 1
        display.remap(keycode, keysym)
        keyboard[keycode] = keysym, keysym
        return keycode


def _find(keyboard: dict[int, tuple[int, int]], keysym: int) -> list[int]:
    for keycode, (plain, shifted) in keyboard.items():
        if keysym == plain:
            return [keycode]
        if keysym == shifted:
            return [*_find(keyboard, _SHIFT), keycode]
    return []


async def _await_release(display: x11.Connection) -> None:
    """The window manager holds up what follows a left press. The server drops a release that a press has overtaken."""
    deadline = time.monotonic() + _RELEASE_SECONDS
    while await display.is_down(_LEFT) and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)


async def _glide(display: x11.Connection, x: int, y: int) -> None:
    """A page takes a jump for a click somewhere else, not for a drag."""
    from_x, from_y = await display.pointer()
    for step in range(1, _GLIDE_STEPS + 1):
        share = step / _GLIDE_STEPS
        await display.fake(x11.MOTION, 0, round(from_x + (x - from_x) * share), round(from_y + (y - from_y) * share))
        await asyncio.sleep(_GLIDE_PAUSE)
