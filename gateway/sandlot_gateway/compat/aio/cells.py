"""What AIO's `jupyter`, `code` and `nodejs` groups share: running code, and telling of it as Jupyter does."""

import uuid

from sandlot.models.results import Result
from sandlot.models.work import Work
from sandlot_core.guests.link import Link
from sandlot_core.guests.remote_run import RemoteRun
from sandlot_gateway.compat.aio.envelope import Reply

DEFAULT_SECONDS = 30.0
# A false guest's could be millions of lines.
_TRACEBACK_CHARACTERS = 512 * 1024


async def run(link: Link, work: Work) -> Result:
    return await RemoteRun(link, uuid.uuid4().hex, work).result()


async def ask(link: Link, *command: str) -> str | None:
    """What a program prints, if it is there and succeeds."""
    result = await run(link, Work(command=list(command)))
    return result.stdout.strip() if result.ok else None


def status(result: Result) -> str:
    return result.status if result.status in ("ok", "timeout") else "error"


def outputs(result: Result) -> list[Reply]:
    # Jupyter gives a traceback once, as the error.
    stderr = result.stderr.removesuffix(result.error.traceback) if result.error else result.stderr
    streams = {"stdout": result.stdout, "stderr": stderr}
    found: list[Reply] = [
        {"output_type": "stream", "name": name, "text": text} for name, text in streams.items() if text
    ]
    for bundle in result.outputs:
        kind = "execute_result" if bundle.get("text/plain", ...) == result.text else "display_data"
        found.append({"output_type": kind, "data": bundle, "metadata": {}})
    if error := result.error:
        lines = _lines(error.traceback)
        found.append({"output_type": "error", "ename": error.type, "evalue": error.message, "traceback": lines})
    return found


def describe(result: Result, language: str, code: str) -> Reply:
    return {
        "language": language,
        "code": code,
        "status": status(result),
        "outputs": outputs(result),
        "stdout": result.stdout,
        "stderr": result.stderr,
        "exit_code": -1 if result.exit_code is None else result.exit_code,
        "traceback": result.error and _lines(result.error.traceback),
    }


def _lines(traceback: str) -> list[str]:
    return traceback[-_TRACEBACK_CHARACTERS:].splitlines()
