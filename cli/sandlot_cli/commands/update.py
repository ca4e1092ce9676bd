"""`sandlot update`: change a sandbox's lifetime, network or labels."""

from collections.abc import Sequence
from typing import Any

import click

from sandlot import Sandbox
from sandlot_cli.options import arguments, sandbox_options

_SPAN = arguments.Duration(0, whole=True)


@click.command("update", no_args_is_help=True)
@arguments.name
@click.option("--ttl", type=_SPAN, help="Its whole lifetime, counted from its creation, such as 2h; 0 for no end.")
@click.option("--extend", type=arguments.Duration(1, whole=True), help="Add this to its lifetime, such as 30m.")
@click.option("--idle", type=_SPAN, help="Pause it after this long with no use, such as 10m; 0 for never.")
@sandbox_options.network
@click.option("--no-network", is_flag=True, help="Let it reach nothing.")
@arguments.labels("A label to add or change.")
@click.option("--remove-label", "removed", metavar="KEY", multiple=True, help="It can be repeated.")
@arguments.as_json
def command(
    name: str,
    extend: int | None,
    no_network: bool,
    labels: dict[str, str] | None,
    removed: Sequence[str],
    as_json: bool,
    **options: Any,
) -> None:
    """Change a sandbox, without waking it. If one change is refused, none is made.

    --allow and --packages together replace its whole network, so repeat what it is to keep.
    """
    spans = {"ttl_seconds": options["ttl"], "idle_seconds": options["idle"]}
    changes: dict[str, Any] = {field: seconds or None for field, seconds in spans.items() if seconds is not None}
    if (network := sandbox_options.network_of(options)) or no_network:
        changes["network"] = network
    if labels or removed:
        changes["labels"] = dict.fromkeys(removed) | (labels or {})
    if extend and "ttl_seconds" in changes:
        raise click.UsageError("Give --ttl or --extend, not both.")
    if network and no_network:
        raise click.UsageError("Give --no-network without --allow and --packages.")
    if not (changes or extend):
        raise click.UsageError("Give something to change, such as --extend 1h.")
    box = Sandbox.connect(name)
    if extend and box.info.ttl_seconds:
        changes["ttl_seconds"] = box.info.ttl_seconds + extend
    info = box.update(**changes)
    if as_json:
        click.echo(info.model_dump_json(ensure_ascii=True))
    elif "ttl_seconds" in changes and info.expires_at:
        click.echo(f"It expires at {info.expires_at}.", err=True)
