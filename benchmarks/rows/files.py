"""A large file each way, from disk to disk."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.contestants import direct, plain_files
from benchmarks.figures import SANDLOT, Figure
from benchmarks.trial import Attempt, Trial, timed

_DIRECT = "a direct connection"
_REMOTE = "data"


def measure(trial: Trial) -> list[Figure]:
    environment, mebibytes = trial.environment, trial.size(256, 2)
    folder = Path(trial.keep(tempfile.TemporaryDirectory(prefix="sandlot-benchmark-")))
    sent, received = folder / "sent", folder / "received"
    sent.write_bytes(os.urandom(mebibytes * 2**20))
    digest = _digest(sent)
    server = trial.keep(environment.pods.start(["python3", "-c", Path(plain_files.__file__).read_text()]))
    connection = trial.keep(direct.connect(server.record["status"]["podIP"], plain_files.PORT))
    downloads: dict[str, list[float]] = {SANDLOT: [], _DIRECT: []}

    def round_trip(
        name: str, up: Callable[[], object], down: Callable[[], object], delete: Callable[[], object]
    ) -> Attempt:
        """What comes back checks both ways. The copies are deleted, so that no turn passes on an earlier one's."""

        def attempt() -> float:
            seconds, _ = timed(up)
            trial.settle()
            downloads[name].append(1000 * timed(down)[0])
            trial.check(_digest(received), digest, "The file's SHA-256")
            received.unlink()
            delete()
            return seconds

        return attempt

    files = environment.box.files
    contestants = {
        SANDLOT: round_trip(
            SANDLOT,
            lambda: files.upload(sent, _REMOTE),
            lambda: files.download(_REMOTE, received),
            lambda: files.delete(_REMOTE),
        ),
        _DIRECT: round_trip(
            _DIRECT,
            lambda: plain_files.upload(connection, sent),
            lambda: plain_files.download(connection, received),
            lambda: plain_files.delete(connection),
        ),
    }
    uploads = trial.take_turns(contestants, rounds=5)
    return [
        Figure(f"A {mebibytes} MiB file, into the sandbox", uploads).share_of_speed(_DIRECT, 60),
        Figure(f"A {mebibytes} MiB file, out of the sandbox", downloads).share_of_speed(_DIRECT, 60),
    ]


def _digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
