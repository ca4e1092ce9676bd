"""Start the counter on the `world` host, record what it receives, and release the runs that wait for it."""

import asyncio
import sys
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.growth.checks import GrowthError
from benchmarks.growth.devcluster import SCRIPT

_NAME, _ADDRESS = "allowed.test", "203.0.113.10"
_SERVER = str(Path(__file__).with_name("counter_server.py"))


@dataclass(frozen=True)
class RunCounter:
    host: str
    _orders: asyncio.StreamWriter

    def url(self, run: str) -> str:
        return f"http://{self.host}/{run}"

    def release(self, runs: Iterable[str]) -> None:
        self._orders.writelines(f"{run}\n".encode() for run in runs)


@asynccontextmanager
async def counting(nonces: dict[str, set[str]]) -> AsyncIterator[RunCounter]:
    """Fills `nonces`, which is complete when the block has ended."""
    argv, pipe = (SCRIPT, "world", sys.executable, "-I", _SERVER, _ADDRESS), asyncio.subprocess.PIPE
    server = await asyncio.create_subprocess_exec(*argv, stdin=pipe, stdout=pipe, start_new_session=True)
    assert server.stdin
    assert server.stdout
    if not (port := await server.stdout.readline()):
        raise GrowthError("The counter did not start.")
    listener = asyncio.create_task(_listen(server.stdout, nonces))
    try:
        yield RunCounter(f"{_NAME}:{int(port)}", server.stdin)
    finally:
        server.stdin.close()
        await listener
        await server.wait()


async def _listen(lines: asyncio.StreamReader, nonces: dict[str, set[str]]) -> None:
    async for line in lines:
        run, nonce = line.decode().split()
        nonces.setdefault(run, set()).add(nonce)
