"""`sandlot usage`."""

import click

from sandlot import Sandbox
from sandlot_cli.options import arguments
from sandlot_cli.output import display


@click.command("usage")
@arguments.name
@arguments.as_json
def command(name: str, as_json: bool) -> None:
    """Show what a running sandbox is using, beside its limits. This does not wake it, or delay an idle pause."""
    used = Sandbox.connect(name).usage()
    if as_json:
        click.echo(used.model_dump_json())
        return
    rows = [
        ("cpu", f"{used.cpu_seconds:.2f}s", f"{used.cpu_limit:g} {'core' if used.cpu_limit == 1 else 'cores'}"),
        ("memory", display.size(used.memory_bytes), display.size(used.memory_limit_bytes)),
        ("disk", display.size(used.disk_bytes), display.size(used.disk_limit_bytes)),
        ("processes", str(used.processes), str(used.process_limit)),
    ]
    display.table(("RESOURCE", "USED", "LIMIT"), rows)
