"""`sandlot create`: start a sandbox that outlives the command."""

from typing import Any

import click

from sandlot import Sandbox
from sandlot_cli.commands.image import pull_if_missing
from sandlot_cli.options import arguments, sandbox_options


@click.command("create")
@sandbox_options.settings
@click.option("-u", "--user", metavar="NAME", help="The account that it runs as, in /home/NAME. Without --root: user.")
@sandbox_options.lifetime(default_ttl="1h")
@click.option(
    "--on-expiry",
    type=click.Choice(["delete", "pause"], case_sensitive=False),
    help="What the end of --ttl does.  [default: delete]",
)
@arguments.labels("A label to find it by.")
@arguments.as_json
def command(as_json: bool, **options: Any) -> None:
    """Start a sandbox, and print its name."""
    pull_if_missing(options["image"])
    box = Sandbox.create(**sandbox_options.for_create(options), detach=True)
    click.echo(box.info.model_dump_json(ensure_ascii=True) if as_json else box.name)
