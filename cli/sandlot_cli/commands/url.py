"""`sandlot url`: print a URL that opens one thing in a sandbox with no key."""

import json
from typing import cast, get_args

import click

from sandlot import Sandbox
from sandlot.models.spelling import suggestion
from sandlot.models.tickets import DEFAULT_TICKET_SECONDS, Purpose
from sandlot_cli.options import arguments
from sandlot_cli.output import display

_PURPOSES = [purpose for purpose in get_args(Purpose) if purpose != "preview"]


def _complete(_: click.Context, __: click.Parameter, start: str) -> list[str]:
    return [purpose for purpose in _PURPOSES if purpose.startswith(start)]


@click.command("url")
@arguments.name
@click.argument("what", metavar=f"(PORT|{'|'.join(_PURPOSES)})", shell_complete=_complete)
@click.option(
    "--ttl",
    type=arguments.Duration(1, whole=True),
    default=display.duration(DEFAULT_TICKET_SECONDS),
    show_default=True,
    help="How long it works for, such as 10m or 7d.",
)
@arguments.as_json
def command(name: str, what: str, ttl: int, as_json: bool) -> None:
    """Print a URL for a port inside, the browser, the screen, MCP or a terminal. Whoever has it needs no key."""
    if not what.isdecimal() and what not in _PURPOSES:
        raise click.UsageError(f"Give a port, or one of {', '.join(_PURPOSES)}.{suggestion(what, _PURPOSES)}")
    url = Sandbox.connect(name).url(int(what) if what.isdecimal() else cast(Purpose, what), ttl_seconds=ttl)
    click.echo(json.dumps({"url": url}) if as_json else url)
