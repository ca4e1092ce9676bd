"""Make the sandbox's programs trust the CA with which the proxy answers for the hosts of its credentials."""

from __future__ import annotations

import json
import os
from contextlib import suppress

from sandlot_protocol.constants import TOOLKIT

# No snapshot has this folder, so no other sandbox comes to trust the CA.
_AUTHORITY, _BUNDLE = "/dev/shm/sandlot-ca.pem", "/dev/shm/sandlot-ca-bundle.pem"
_CHROMIUM_POLICY = "/dev/shm/sandlot-chromium.json"  # The browser's image links to it.
# Each of these replaces the roots that its programs would trust, so the bundle has those too.
_BUNDLE_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE"),
)
_ROOTS = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
    f"{TOOLKIT}/ca-certificates.crt",
)


class Trust:
    def __init__(self) -> None:
        self.authority: str | None = None

    @property
    def variables(self) -> dict[str, str]:
        added = dict.fromkeys(("NODE_EXTRA_CA_CERTS", "DENO_CERT"), _AUTHORITY)
        return {**dict.fromkeys(_BUNDLE_VARIABLES, _BUNDLE), **added} if self.authority else {}

    def write(self) -> None:
        if not self.authority:
            return
        policy = {"CACertificates": ["".join(self.authority.splitlines()[1:-1])]}
        with suppress(OSError):  # Code may have filled the folder, which must not fail an edit of the sandbox.
            _replace(_AUTHORITY, self.authority.encode())
            _replace(_BUNDLE, b"%s\n%s" % (_roots(), self.authority.encode()))
            _replace(_CHROMIUM_POLICY, json.dumps(policy).encode())


def _roots() -> bytes:
    for path in (os.environ.get("SSL_CERT_FILE", ""), *_ROOTS):
        with suppress(OSError), open(path, "rb") as file:
            return file.read()
    return b""


def _replace(path: str, content: bytes) -> None:
    """A program may be reading it."""
    with open(new := f"{path}.{os.urandom(4).hex()}", "xb") as file:
        file.write(content)
    os.replace(new, path)
