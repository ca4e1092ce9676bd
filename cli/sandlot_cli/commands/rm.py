"""`sandlot rm`: delete sandboxes."""

import json
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

import click

from sandlot import NotFoundError, Sandbox, SandboxNotFoundError, SandlotError
from sandlot_cli.options import arguments
from sandlot_cli.output import display


@click.command("rm")
@click.argument("names", nargs=-1, required=True, shell_complete=arguments.complete_name)
@click.option("-f", "--force", is_flag=True, help="A sandbox that is not there is no error.")
@arguments.as_json
def command(names: Sequence[str], force: bool, as_json: bool) -> None:
    """Delete sandboxes, with their files."""
    delete_each(
        names, lambda name: Sandbox.connect(name).delete(), SandboxNotFoundError if force else None, as_json=as_json
    )


def delete_each(
    names: Sequence[str], delete: Callable[[str], object], ignored: type[NotFoundError] | None, *, as_json: bool
) -> NoReturn:
    """One failure does not stop the rest."""
    deleted, failed = [], False
    for name in names:
        try:
            delete(name)
            deleted.append(name)
        except SandlotError as error:
            if not (ignored and isinstance(error, ignored)):
                display.complain(error)
                failed = True
    if as_json:
        click.echo(json.dumps({"deleted": deleted}))
    sys.exit(int(failed))
