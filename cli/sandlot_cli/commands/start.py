"""`sandlot start`: leave a command running in a sandbox."""

import sys
from collections.abc import Sequence
from typing import Any

import click

from sandlot import Sandbox
from sandlot.models.processes import MAX_PORT_WAIT_SECONDS, PORT_WAIT_SECONDS
from sandlot_cli.commands.exec import OptionsBeforeCommand, placement
from sandlot_cli.options import arguments
from sandlot_cli.output import display


@click.command("start", cls=OptionsBeforeCommand, no_args_is_help=True)
@placement
@click.option("-p", "--port", type=click.IntRange(1, 65_535), help="Wait until this port takes connections.")
@click.option(
    "--port-timeout",
    type=arguments.Duration(0.001, MAX_PORT_WAIT_SECONDS),
    help=f"End the command if the port is not open by then.  [default: {PORT_WAIT_SECONDS:g}s]",
)
@arguments.as_json
def command(name: str, words: Sequence[str], as_json: bool, **options: Any) -> None:
    """Start a command in the background, and print its pid. To end it: sandlot exec NAME "kill -- -PID"

    A single word is a script for bash; several are a program and its arguments.
    """
    process = Sandbox.connect(name).start(words[0] if len(words) == 1 else words, stdin=b"", **options)
    if process.pid is None and not process.info.running:
        result = process.wait()
        display.complain(f"It did not start: {result.error.message if result.error else result.stderr.strip()}")
        sys.exit(1)
    click.echo(process.info.model_dump_json(ensure_ascii=True) if as_json else process.pid)
