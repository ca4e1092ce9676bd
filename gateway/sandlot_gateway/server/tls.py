"""The gateway's certificate, from a folder that holds a Secret of the type kubernetes.io/tls."""

import asyncio
import logging
import ssl
from pathlib import Path

from sandlot.errors import SetupError

_POLL_SECONDS = 10
_log = logging.getLogger(__name__)


class Certificate:
    def __init__(self, folder: Path) -> None:
        self._files = folder / "tls.crt", folder / "tls.key"
        try:
            self._loaded = self._contents()
            self._latest = self._load()
            self.context = self._load()
        except OSError as error:
            raise SetupError(f"Cannot use tls.crt and tls.key in {folder}: {error}") from None
        self.context.sni_callback = lambda connection, *_: setattr(connection, "context", self._latest)

    async def follow(self) -> None:
        """Take up a renewed certificate. One that cannot be used leaves the last in place."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                if (contents := self._contents()) != self._loaded:
                    self._latest, self._loaded = self._load(), contents
            except OSError as error:
                _log.warning("Cannot use the renewed certificate: %s", error)

    def _contents(self) -> list[bytes]:
        return [file.read_bytes() for file in self._files]

    def _load(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(*self._files)
        return context
