"""`sandlot pause`."""

import click

from sandlot import Sandbox
from sandlot_cli.options import arguments


@click.command("pause")
@arguments.name
def command(name: str) -> None:
    """Save a sandbox's files, and free its pod. Its processes end. The next call wakes it."""
    Sandbox.connect(name).pause()
