"""Guest and caller prove to each other that they hold the guest's key, and agree on the protocol's version.

Pod addresses are reused, so the caller checks the guest before it sends any request.
"""

import hmac
import os

from sandlot_protocol.errors import IncompatibleVersion, Malformed, Refusal, WireError
from sandlot_protocol.framing import Channel
from sandlot_protocol.messages.base import Message, R

# Users' images keep the guest that they were built with, so every released version stays in this range.
OLDEST_VERSION, NEWEST_VERSION = 1, 1
_MAX_BYTES = 1024
_WRONG_KEY = "the other side does not hold this sandbox's key"


class Hello(Message):
    version: int
    """The newest that the caller speaks."""
    nonce: str


class Welcome(Message):
    version: int
    """The one that the guest will speak: the nearest to the caller's that it has."""
    nonce: str
    proof: str


class Proof(Message):
    proof: str


async def greet_guest(channel: Channel, key: str) -> int:
    """Return the agreed version."""
    ours = os.urandom(16).hex()
    await channel.send_message(Hello(version=NEWEST_VERSION, nonce=ours))
    welcome = await _receive(channel, Welcome)
    _check(welcome.proof, _proof(key, "guest", ours, welcome.nonce))
    if not OLDEST_VERSION <= welcome.version <= NEWEST_VERSION:
        raise IncompatibleVersion(
            f"its image speaks version {welcome.version} of the guest protocol, and this release speaks "
            f"{OLDEST_VERSION} to {NEWEST_VERSION}. Rebuild the image with this release's guest"
        )
    await channel.send_message(Proof(proof=_proof(key, "caller", ours, welcome.nonce)))
    return welcome.version


async def greet_caller(channel: Channel, key: str) -> int:
    """Return the agreed version."""
    ours = os.urandom(16).hex()
    hello = await _receive(channel, Hello)
    version = max(OLDEST_VERSION, min(hello.version, NEWEST_VERSION))
    await channel.send_message(Welcome(version=version, nonce=ours, proof=_proof(key, "guest", hello.nonce, ours)))
    _check((await _receive(channel, Proof)).proof, _proof(key, "caller", hello.nonce, ours))
    return version


async def _receive(channel: Channel, kind: type[R]) -> R:
    try:
        return await channel.receive_as(kind, _MAX_BYTES)
    except (Refusal, Malformed):
        raise WireError(_WRONG_KEY) from None  # It has proved nothing yet, so it does not get to choose the error.


def _proof(key: str, role: str, *nonces: str) -> str:
    text = "/".join([role, *map(ascii, nonces)])
    return hmac.new(key.encode(), text.encode(), "sha256").hexdigest()


def _check(given: str, expected: str) -> None:
    if not hmac.compare_digest(given.encode(), expected.encode()):
        raise WireError(_WRONG_KEY)
