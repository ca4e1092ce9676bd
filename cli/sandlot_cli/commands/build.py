"""`sandlot build`: run a Dockerfile in a sandbox, and save the result as a named snapshot."""

import asyncio
from pathlib import Path
from typing import Any

import click

from sandlot import SnapshotInfo
from sandlot.builds.builder import Builder, BuildRequest
from sandlot.builds.errors import blamed_on
from sandlot.models.fields import MAX_TIMEOUT_SECONDS
from sandlot_cli.commands.image import pull_if_missing
from sandlot_cli.options import arguments, sandbox_options
from sandlot_cli.output import display, signals


@click.command("build", no_args_is_help=True)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--name", required=True, help="The snapshot's name. It replaces an older one once the build succeeds.")
@click.option("-f", "--file", type=click.Path(path_type=Path), help="The Dockerfile.  [default: FOLDER/Dockerfile]")
@click.option(
    "--build-arg",
    "build_args",
    metavar="NAME[=VALUE]",
    multiple=True,
    callback=arguments.variables,
    help="A value for an ARG. It can be repeated.",
)
@click.option("--no-cache", is_flag=True, help="Build even if nothing has changed.")
@click.option(
    "--timeout",
    type=arguments.Duration(0.001, MAX_TIMEOUT_SECONDS),
    default="1h",
    show_default=True,
    help="How long the steps may take together.",
)
@arguments.snapshot_ttl
@sandbox_options.allowances
@arguments.as_json
def command(
    folder: Path,
    name: str,
    file: Path | None,
    build_args: dict[str, str] | None,
    no_cache: bool,
    timeout: float,
    ttl: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Run FOLDER's Dockerfile in a root sandbox, save the result as a named snapshot, and print its name.

    The log goes to stderr. RUN can use the package mirror if the template allows it.
    """
    sandbox = sandbox_options.for_create(options)
    request = BuildRequest(name, folder, file or folder / "Dockerfile", build_args or {}, sandbox, timeout, ttl or None)
    builder = Builder(request, log := _Stderr())
    if not no_cache and (info := asyncio.run(builder.unchanged())):
        log.remark(f"Nothing has changed since {name} was built. To build it anyway, add --no-cache.")
    else:
        with blamed_on(builder.image_place):
            pull_if_missing(builder.image)
        info = asyncio.run(_until_signalled(builder))
    click.echo(info.model_dump_json(ensure_ascii=True) if as_json else info.name)


class _Stderr:
    def step(self, title: str) -> None:
        click.secho(display.plain(title), bold=True, err=True)

    def remark(self, line: str) -> None:
        click.echo(display.plain(line), err=True)

    def output(self, text: str) -> None:
        click.echo(text, nl=False, err=True)


async def _until_signalled(builder: Builder) -> SnapshotInfo:
    """The first signal lets the build delete its sandbox. A second ends this process at once."""
    work = asyncio.create_task(builder.build())
    received: list[int] = []

    def on_signal(number: int) -> None:
        if received:
            signals.die_of(number)
        received.append(number)
        work.cancel()

    signals.on_ending(on_signal)
    await asyncio.wait([work])
    if received:
        signals.die_of(received[0])
    return work.result()
