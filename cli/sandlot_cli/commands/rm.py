"""`sandlot rm`: delete sandboxes."""

import json
import sys
from collections.abc import Sequence

import click

from sandlot import Sandbox, SandboxNotFoundError, SandlotError
from sandlot_cli.options import arguments
from sandlot_cli.output import display


@click.command("rm")
@click.argument("names", nargs=-1, required=True, shell_complete=arguments.complete_name)
@click.option("-f", "--force", is_flag=True, help="A sandbox that is not there is no error.")
@arguments.as_json
def command(names: Sequence[str], force: bool, as_json: bool) -> None:
    """Delete sandboxes, with their files."""
    deleted, failed = [], False
    for name in names:
        try:
            Sandbox.connect(name).delete()
            deleted.append(name)
        except SandlotError as error:
            if not (force and isinstance(error, SandboxNotFoundError)):
                display.complain(error)
                failed = True
    if as_json:
        click.echo(json.dumps({"deleted": deleted}))
    sys.exit(int(failed))
