"""Turn a run's bytes into text for the caller's callbacks, never splitting a character."""

import codecs
import inspect
from collections.abc import Callable

from sandlot.blocking import call_back

OnText = Callable[[str], object]


class TextCallbacks:
    def __init__(self, on_stdout: OnText | None, on_stderr: OnText | None) -> None:
        self._callbacks = {name: each for name, each in (("stdout", on_stdout), ("stderr", on_stderr)) if each}
        self._decoders = {name: codecs.getincrementaldecoder("utf-8")(errors="replace") for name in self._callbacks}

    def __bool__(self) -> bool:
        return bool(self._callbacks)

    async def deliver(self, stream: str, data: bytes, *, final: bool = False) -> None:
        text = self._decoders[stream].decode(data, final) if stream in self._callbacks else ""
        if text and inspect.isawaitable(delivery := await call_back(self._callbacks[stream], text)):
            await delivery

    async def finish(self) -> None:
        for stream in self._callbacks:
            await self.deliver(stream, b"", final=True)
