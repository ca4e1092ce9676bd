"""Start or follow a program, and pass its output on as it comes. None of it is kept here."""

from collections.abc import Awaitable, Callable

from sandlot_core.guests.link import Link
from sandlot_protocol.errors import Malformed, WireError
from sandlot_protocol.framing import OFFSET, Channel, Frame, parse_message
from sandlot_protocol.messages.programs import FollowProgram, ProgramState, StartProgram
from sandlot_protocol.messages.runs import Outcome

_STREAMS = {Frame.STDOUT: "stdout", Frame.STDERR: "stderr"}

OnOutput = Callable[[str, bytes], Awaitable[None]]
"""Takes the stream's name and the data. While it waits, so does the program."""


async def follow(
    link: Link, request: StartProgram | FollowProgram, on_start: Callable[[ProgramState], Awaitable[OnOutput]]
) -> Outcome:
    async with link.guard(), link.guest.repeatable(request) as (channel, state):
        places = dict.fromkeys(_STREAMS, 0) if isinstance(request, StartProgram) else {}
        return await _pass_on(channel, places, await on_start(state))


async def _pass_on(channel: Channel, places: dict[Frame, int], on_output: OnOutput) -> Outcome:
    while True:
        kind, payload = await channel.receive()
        if kind not in _STREAMS:
            return parse_message(Outcome, kind, payload)
        if len(payload) <= OFFSET.size:
            raise Malformed("a frame of output is empty")
        (offset,), data = OFFSET.unpack_from(payload), payload[OFFSET.size :]
        if places.get(kind, offset) != offset:
            raise WireError("some of the output was lost")
        places[kind] = offset + len(data)
        await on_output(_STREAMS[kind], data)
