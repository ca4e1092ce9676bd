"""Guest and caller agree on the newest version that both speak."""

import asyncio
import socket
from contextlib import closing

import pytest

from sandlot_protocol.errors import IncompatibleVersion
from sandlot_protocol.framing import Channel
from support.mocks.guest import speaking


async def connect(caller, guest):
    ours, theirs = [Channel(*await asyncio.open_connection(sock=end)) for end in socket.socketpair()]
    with closing(ours), closing(theirs):
        return await asyncio.gather(
            speaking(*caller).greet_guest(ours, "key"), speaking(*guest).greet_caller(theirs, "key")
        )


@pytest.mark.parametrize(("caller", "guest", "agreed"), [((1, 1), (1, 3), 1), ((1, 3), (1, 1), 1), ((1, 3), (2, 4), 3)])
def test_both_sides_take_the_newest_common_version(caller, guest, agreed):
    assert asyncio.run(connect(caller, guest)) == [agreed, agreed]


@pytest.mark.parametrize(("caller", "guest", "named"), [((1, 1), (2, 3), 2), ((2, 3), (1, 1), 1)])
def test_with_no_common_version_the_caller_says_so(caller, guest, named):
    with pytest.raises(IncompatibleVersion, match=f"its image speaks version {named} .* Rebuild"):
        asyncio.run(connect(caller, guest))
