"""`sandlot snapshot decrypt`, as a user runs it."""

import tarfile
from pathlib import Path

from click.testing import CliRunner, Result

from sandlot_cli.main import main
from support.fixtures.gateway import Gateway


def _run(gateway: Gateway, output: Path, *arguments: str) -> Result:
    argv = ["snapshot", "decrypt", *arguments, "--output", str(output)]
    return CliRunner().invoke(main, argv, env=gateway.env, catch_exceptions=False)


def decrypted(gateway: Gateway, output: Path, *arguments: str) -> dict[str, bytes]:
    """The regular files in the archive."""
    done = _run(gateway, output, *arguments)
    assert done.exit_code == 0, done.output
    with tarfile.open(done.stdout.strip(), "r:gz") as archive:
        return {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}


def refusal_to_decrypt(gateway: Gateway, folder: Path, *arguments: str) -> str:
    """It must leave the folder as it was."""
    before = {file: file.read_bytes() for file in folder.iterdir()}
    done = _run(gateway, folder, *arguments)
    assert done.exit_code == 1, done.output
    assert {file: file.read_bytes() for file in folder.iterdir()} == before
    return done.stderr
