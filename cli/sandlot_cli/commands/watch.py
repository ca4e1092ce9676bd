"""`sandlot watch`: print the changes in a sandbox's folder."""

import json
import sys

import click

from sandlot import Sandbox
from sandlot_cli.options import arguments
from sandlot_cli.output import display

_INTERRUPTED = 130


@click.command("watch")
@arguments.name
@click.argument("path", required=False)
@click.option("-r", "-R", "--recursive", is_flag=True, help="Watch the folders inside it too.")
@arguments.as_json
def command(name: str, path: str | None, recursive: bool, as_json: bool) -> None:
    """Print a line for each change in a folder, until Ctrl-C. PATH is by default where commands start.

    As with `sandlot cp`, NAME:PATH works too. A line on stderr tells when the watch is in place.
    """
    if path is None:
        name, _, path = name.partition(":")
    try:
        with Sandbox.connect(name).files.watch(path or ".", recursive=recursive) as watch:
            click.echo(display.plain(f"Watching {watch.path}"), err=True)
            for change in watch:
                line = f"{change.type:<6}  {display.plain(change.name)}"
                click.echo(json.dumps(change.to_json()) if as_json else line)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
