"""`sandlot resume`."""

import click

from sandlot import Sandbox
from sandlot_cli.options import arguments


@click.command("resume")
@arguments.name
def command(name: str) -> None:
    """Wake a paused sandbox, with the files that it had."""
    Sandbox.connect(name).resume()
