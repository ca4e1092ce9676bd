"""Just enough of the X protocol to see the screen and fake input, with no process started for either."""

from __future__ import annotations

import asyncio
import struct
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

DISPLAY = ":0"
SOCKET = "/tmp/.X11-unix/X0"
KEY_PRESS, KEY_RELEASE, BUTTON_PRESS, BUTTON_RELEASE, MOTION = 2, 3, 4, 5, 6
_QUERY_POINTER, _GET_IMAGE, _QUERY_EXTENSION, _CHANGE_KEYBOARD_MAPPING, _GET_KEYBOARD_MAPPING = 38, 73, 98, 100, 101
_CHANGE_WINDOW_ATTRIBUTES, _INTERN_ATOM, _SEND_EVENT, _GET_INPUT_FOCUS = 2, 16, 25, 43
_CHANGE_KEYBOARD_CONTROL, _KEY_AND_AUTO_REPEAT = 102, 0xC0
_FAKE_INPUT = 2
_BUTTON_MASK_SHIFT = 7
_EVENT_MASK, _SUBSTRUCTURE_NOTIFY, _CLIENT_MESSAGE, _SENT = 1 << 11, 1 << 19, 33, 0x80
_Z_PIXMAP = 2
_ERROR, _REPLY = 0, 1


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, setup: bytes) -> None:
        self._reader = reader
        self._writer = writer
        vendor_length, formats, self._first_keycode, self._last_keycode = struct.unpack_from("<16xH3xB4xBB", setup)
        screen = 32 + (vendor_length + 3) // 4 * 4 + 8 * formats
        self._root, self.width, self.height = struct.unpack_from("<I16xHH", setup, screen)
        self._xtest = 0

    async def pixels(self) -> bytes:
        """Blue, green, red and a spare byte for each."""
        area = struct.pack("<IhhHHI", self._root, 0, 0, self.width, self.height, 0xFFFFFFFF)
        return (await self._ask(_GET_IMAGE, _Z_PIXMAP, area))[32:]

    async def pointer(self) -> tuple[int, int]:
        """As with any question, the server has done all that came before once it answers."""
        x, y = struct.unpack_from("<16xhh", await self._query_pointer())
        return x, y

    async def is_down(self, button: int) -> bool:
        """As programs know it, which lags while one of them holds up the pointer's events."""
        (mask,) = struct.unpack_from("<24xH", await self._query_pointer())
        return bool(mask >> (_BUTTON_MASK_SHIFT + button) & 1)

    async def keyboard(self) -> dict[int, tuple[int, int]]:
        """Each keycode's keysyms, without and with shift."""
        keycodes = range(self._first_keycode, self._last_keycode + 1)
        reply = await self._ask(_GET_KEYBOARD_MAPPING, 0, struct.pack("<BB2x", keycodes[0], len(keycodes)))
        return {code: struct.unpack_from("<II", reply, 32 + 4 * reply[1] * row) for row, code in enumerate(keycodes)}

    def remap(self, keycode: int, keysym: int) -> None:
        self._send(_CHANGE_KEYBOARD_MAPPING, 1, struct.pack("<BB2xII", keycode, 2, keysym, keysym))
        # A new mapping keeps the server busy, and a key whose release came late would repeat.
        self._send(_CHANGE_KEYBOARD_CONTROL, 0, struct.pack("<III", _KEY_AND_AUTO_REPEAT, keycode, False))

    async def fake(self, event: int, detail: int, x: int = 0, y: int = 0, *, delay_ms: int = 0) -> None:
        self._xtest = self._xtest or (await self._ask(_QUERY_EXTENSION, 0, struct.pack("<H2x8s", 5, b"XTEST")))[9]
        self._send(self._xtest, _FAKE_INPUT, struct.pack("<BB2xII8xhh8x", event, detail, delay_ms, self._root, x, y))

    async def ping(self, seconds: float) -> None:
        """Wait until the program with the focus has handled its events so far. Not every program answers."""
        window = (await self._ask(_GET_INPUT_FOCUS, 0, b""))[8:12]
        kind = await self._atom(b"WM_PROTOCOLS") + await self._atom(b"_NET_WM_PING")
        self._send(_CHANGE_WINDOW_ATTRIBUTES, 0, struct.pack("<III", self._root, _EVENT_MASK, _SUBSTRUCTURE_NOTIFY))
        self._send(
            _SEND_EVENT, 0, struct.pack("<4s4xBB2x4s8s4x4s8x", window, _CLIENT_MESSAGE, 32, window, kind, window)
        )
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._client_message(kind), seconds)

    async def _query_pointer(self) -> bytes:
        return await self._ask(_QUERY_POINTER, 0, struct.pack("<I", self._root))

    async def _client_message(self, kind: bytes) -> None:
        while (event := await self._reader.readexactly(32))[0] != _CLIENT_MESSAGE | _SENT or event[8:16] != kind:
            pass

    async def _atom(self, name: bytes) -> bytes:
        return (await self._ask(_INTERN_ATOM, 0, struct.pack("<H2x", len(name)) + name + bytes(-len(name) % 4)))[8:12]

    def _send(self, opcode: int, detail: int, body: bytes) -> None:
        self._writer.write(struct.pack("<BBH", opcode, detail, 1 + len(body) // 4) + body)

    async def _ask(self, opcode: int, detail: int, body: bytes) -> bytes:
        self._send(opcode, detail, body)
        while (head := await self._reader.readexactly(32))[0] != _REPLY:
            if head[0] == _ERROR:
                raise ConnectionError(f"the display answered with error {head[1]}")
        return head + await self._reader.readexactly(4 * struct.unpack_from("<I", head, 4)[0])


@asynccontextmanager
async def connect() -> AsyncIterator[Connection]:
    reader, writer = await asyncio.open_unix_connection(SOCKET, limit=1024 * 1024)
    try:
        writer.write(struct.pack("<cxH8x", b"l", 11))
        accepted, length = struct.unpack("<B5xH", await reader.readexactly(8))
        if accepted != 1:
            raise ConnectionRefusedError("the display refused the connection")
        yield Connection(reader, writer, await reader.readexactly(4 * length))
    except asyncio.IncompleteReadError:
        raise ConnectionError("the display hung up") from None
    finally:
        writer.close()
