"""`sandlot ls`: list sandboxes."""

import asyncio
import json
import time
from datetime import datetime

import click

from sandlot import SandboxInfo
from sandlot.models.sandboxes import Phase
from sandlot_cli.options import arguments
from sandlot_cli.output import display

_HEADS = ("NAME", "TEMPLATE", "IMAGE", "PHASE", "AGE", "EXPIRES", "LABELS", "MESSAGE")


@click.command("ls")
@click.option("-q", "--quiet", is_flag=True, help="Print only the names.")
@arguments.labels("List only those with this label.")
@arguments.as_json
def command(quiet: bool, labels: dict[str, str] | None, as_json: bool) -> None:
    """List sandboxes."""
    found = [box.info for box in asyncio.run(arguments.sandboxes(labels))]
    if as_json:
        click.echo(json.dumps([info.model_dump(mode="json") for info in found]))
    elif quiet:
        for info in found:
            click.echo(info.name)
    else:
        with_image = any(info.image or info.root for info in found)
        unused = {"IMAGE": not with_image, "LABELS": not any(info.labels for info in found)}
        heads = [head for head in _HEADS if not unused.get(head)]
        display.table(heads, [[row[head] for head in heads] for row in map(_row, found)])


def _row(info: SandboxInfo) -> dict[str, str]:
    age = time.time() - datetime.fromisoformat(info.created_at).timestamp()
    expires = display.duration(info.ttl_seconds - age) if info.ttl_seconds else "never"
    message = "" if info.phase == Phase.RUNNING else info.message
    image = f"{info.image or '-'}{' (root)' if info.root else ''}"
    labels = ",".join(f"{key}={value}" for key, value in sorted(info.labels.items())) or "-"
    cells = info.name, info.template, image, info.phase, display.duration(age), expires, labels, message
    return dict(zip(_HEADS, cells, strict=True))
