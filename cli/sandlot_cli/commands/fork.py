"""`sandlot fork`."""

from typing import Any

import click

from sandlot import Sandbox
from sandlot_cli.options import arguments


@click.command("fork")
@arguments.name
@click.argument("new_name", required=False)
@arguments.labels("A label, in place of all of the source's.")
@arguments.as_json
def command(name: str, new_name: str | None, labels: dict[str, str] | None, as_json: bool) -> None:
    """Start a sandbox with another's settings, labels and files, and print its name."""
    changes: dict[str, Any] = {"labels": labels} if labels else {}
    box = Sandbox.connect(name).fork(new_name, detach=True, **changes)
    click.echo(box.info.model_dump_json(ensure_ascii=True) if as_json else box.name)
