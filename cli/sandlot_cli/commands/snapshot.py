"""`sandlot snapshot`: take, list, decrypt and delete named snapshots."""

import asyncio
import json
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import click
from pydantic import TypeAdapter

from sandlot import GatewayError, NotFoundError, Sandbox, SandlotError, SnapshotInfo
from sandlot.connection import Connection, Dropped, checked
from sandlot.endpoint import Endpoint
from sandlot.files import save_whole
from sandlot.models.fields import Name
from sandlot_cli.commands.rm import delete_each
from sandlot_cli.options import arguments
from sandlot_cli.output import display, signals


@click.group("snapshot")
def command() -> None:
    """Manage named snapshots. Start a sandbox from one with `sandlot create --snapshot NAME`."""


@command.command()
@click.argument("sandbox", shell_complete=arguments.complete_name)
@click.argument("name")
@click.option("--replace", is_flag=True, help="Take the place of a snapshot of that name.")
@arguments.snapshot_ttl
@arguments.as_json
def create(sandbox: str, name: str, replace: bool, ttl: int | None, as_json: bool) -> None:
    """Save a sandbox's files under a name, and print it."""
    info = Sandbox.connect(sandbox).snapshot(name, replace=replace, ttl_seconds=ttl or None)
    click.echo(info.model_dump_json(ensure_ascii=True) if as_json else info.name)


@command.command()
@click.option("-q", "--quiet", is_flag=True, help="Print only the names.")
@arguments.as_json
def ls(quiet: bool, as_json: bool) -> None:
    """List snapshots."""
    found = asyncio.run(arguments.snapshots())
    if as_json:
        click.echo(json.dumps([info.model_dump(mode="json") for info in found]))
    elif quiet:
        for info in found:
            click.echo(info.name)
    else:
        headings = ("NAME", "PHASE", "TEMPLATE", "IMAGE", "ROOT", "SIZE", "AGE", "EXPIRES", "MESSAGE")
        display.table(headings, [_row(info) for info in found])


@command.command()
@click.argument("names", nargs=-1, required=True, shell_complete=arguments.complete_snapshot)
@click.option("-f", "--force", is_flag=True, help="A snapshot that is not there is no error.")
@arguments.as_json
def rm(names: Sequence[str], force: bool, as_json: bool) -> None:
    """Delete snapshots. Sandboxes that started from them keep their files."""
    delete_each(names, Sandbox.delete_snapshot, NotFoundError if force else None, as_json=as_json)


@command.command()
@click.argument("name", shell_complete=arguments.complete_snapshot)
@click.option("--sandbox", "is_sandbox", is_flag=True, help="NAME is a paused sandbox, which stays paused.")
@click.option("-o", "--output", type=click.Path(), help="The file or folder to write to. [default: NAME.tar.gz]")
@arguments.as_json
def decrypt(name: str, is_sandbox: bool, output: str | None, as_json: bool) -> None:
    """Write a snapshot's files to a gzipped tar archive, and print its path. It appears whole or not at all."""
    if output == "-":
        raise click.BadParameter("name a file, since a pipe cannot take back a damaged archive.", param_hint="--output")
    with checked():
        TypeAdapter(Name).validate_python(name)
    route = f"/{'sandboxes' if is_sandbox else 'snapshots'}/{name}/archive"
    try:
        path = asyncio.run(_download(route, f"{name}.tar.gz", output or "."))
    except NotFoundError as error:
        if is_sandbox:
            raise
        raise NotFoundError(f"{error} For a paused sandbox, add --sandbox.") from None
    except SandlotError:
        raise
    except OSError as error:
        raise SandlotError(f"{error.filename or output or name}: {error.strerror}") from None
    click.echo(json.dumps({"path": str(path)}) if as_json else path)


async def _download(route: str, file_name: str, output: str) -> Path:
    task, has_begun = asyncio.current_task(), False

    def end(number: int) -> None:
        """Not at once, or the partial file would stay."""
        assert task
        task.add_done_callback(lambda _: signals.die_of(number))
        task.cancel()

    signals.on_ending(end)
    try:
        async with Connection(Endpoint.find()).stream("GET", route) as response:
            has_begun = True
            return await save_whole(file_name, output, response.aiter_bytes())
    except Dropped:
        if not has_begun:
            raise
        raise GatewayError(
            "The archive broke off, so nothing was written. Try again. If it happens again, the snapshot is damaged "
            "or the store is failing, and the gateway's log says which."
        ) from None


def _row(info: SnapshotInfo) -> tuple[str, ...]:
    age = time.time() - datetime.fromisoformat(info.created_at).timestamp()
    expires = display.duration(info.ttl_seconds - age) if info.ttl_seconds else "never"
    message = "" if info.phase == "Ready" else info.message
    origin = info.template, info.image or "-", "yes" if info.root else "no"
    return info.name, info.phase, *origin, display.size(info.size), display.duration(age), expires, message
