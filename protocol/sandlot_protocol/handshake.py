"""Guest and caller prove to each other that they hold the guest's key.

Pod addresses are reused, so the caller checks the guest before it sends any request.
"""

from __future__ import annotations

import hmac
import os

from sandlot_protocol.framing import PROTOCOL_VERSION, Channel, Message, Refusal, WireError

_MAX_BYTES = 1024


def _proof(key: str, role: str, *nonces: object) -> str:
    text = "/".join([role, *map(ascii, nonces)])
    return hmac.new(key.encode(), text.encode(), "sha256").hexdigest()


def _check(given: object, expected: str) -> None:
    if not (isinstance(given, str) and given.isascii() and hmac.compare_digest(given, expected)):
        raise WireError("the other side does not hold this sandbox's key")


async def _hear(channel: Channel) -> Message:
    try:
        return await channel.receive_message(_MAX_BYTES)
    except Refusal:
        return {}  # It has proved nothing yet, so it does not get to choose the error.


async def greet_guest(channel: Channel, key: str) -> None:
    ours = os.urandom(16).hex()
    await channel.send_message({"version": PROTOCOL_VERSION, "nonce": ours})
    reply = await _hear(channel)
    _check(reply.get("proof"), _proof(key, "guest", ours, reply.get("nonce")))
    await channel.send_message({"proof": _proof(key, "caller", ours, reply.get("nonce"))})


async def greet_caller(channel: Channel, key: str) -> None:
    ours = os.urandom(16).hex()
    theirs = (await _hear(channel)).get("nonce")
    await channel.send_message(
        {"version": PROTOCOL_VERSION, "nonce": ours, "proof": _proof(key, "guest", theirs, ours)}
    )
    _check((await _hear(channel)).get("proof"), _proof(key, "caller", theirs, ours))
