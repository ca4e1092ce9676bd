"""Arguments and options that several commands take, and their completion in a shell."""

import asyncio
import math
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import click

from sandlot import AsyncSandbox, SandlotError, SnapshotInfo
from sandlot.endpoint import Endpoint
from sandlot.home import home
from sandlot.models import units
from sandlot.models.fields import MAX_TIMEOUT_SECONDS
from sandlot.models.labels import parse_label
from sandlot_cli.output import display

F = TypeVar("F", bound=Callable[..., Any])

_COMPLETION_SECONDS = 3


async def sandboxes(labels: dict[str, str] | None = None) -> list[AsyncSandbox]:
    """A local gateway that is not running has none but paused ones, and is not started just to say so."""
    return await AsyncSandbox.list(labels=labels) if Endpoint.find().may_be_up() or _may_have_saved() else []


async def snapshots() -> list[SnapshotInfo]:
    return await AsyncSandbox.list_snapshots() if Endpoint.find().may_be_up() or _may_have_saved() else []


def _may_have_saved() -> bool:
    return "SANDLOT_SNAPSHOTS" in os.environ or any((home() / "user/snapshots").glob("*/*"))


def complete_name(_: click.Context, __: click.Parameter, start: str) -> list[str]:
    return _complete(sandboxes(), start)


def complete_snapshot(_: click.Context, __: click.Parameter, start: str) -> list[str]:
    return _complete(snapshots(), start)


def _complete(listing: Awaitable[Sequence[AsyncSandbox | SnapshotInfo]], start: str) -> list[str]:
    try:
        found = asyncio.run(asyncio.wait_for(listing, _COMPLETION_SECONDS))
    except (SandlotError, TimeoutError):
        return []
    return [each.name for each in found if each.name.startswith(start)]


def variables(_: click.Context, __: click.Parameter, pairs: Sequence[str]) -> dict[str, str] | None:
    env = {}
    for name, equals, value in (pair.partition("=") for pair in pairs):
        if not equals and name not in os.environ:
            raise click.BadParameter(f"{name} is not set here. Write {name}=VALUE.")
        env[name] = value if equals else os.environ[name]
    return env or None


def _labels(_: click.Context, __: click.Parameter, texts: Sequence[str]) -> dict[str, str] | None:
    found: dict[str, str] = {}
    try:
        for key, value in (parse_label(pair.strip()) for text in texts for pair in text.split(",")):
            if found.setdefault(key, value) != value:
                raise ValueError(f"{key} is given twice, and a label has one value")
    except ValueError as error:
        raise click.BadParameter(f"{error}.") from None
    return found or None


def labels(purpose: str) -> Callable[[F], F]:
    text = f"{purpose} It can be repeated, or be a list with commas."
    return click.option("-l", "--label", "labels", metavar="KEY=VALUE", multiple=True, callback=_labels, help=text)


class Duration(click.types.FloatParamType):
    """Seconds, or a span such as 10m or 1h30m."""

    name = "duration"

    def __init__(self, least: float, most: float = math.inf, *, whole: bool = False) -> None:
        self._least, self._most, self._whole = least, most, whole

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            seconds = _seconds(str(value))
        except ValueError as error:
            self.fail(f"{error}.", param, ctx)
        if seconds < self._least:
            self.fail(f"it must be at least {self._least:g} s.", param, ctx)
        if seconds > self._most:
            self.fail(f"it must be at most {display.duration(self._most)}.", param, ctx)
        if self._whole and seconds % 1:
            self.fail("it must be a whole number of seconds.", param, ctx)
        return int(seconds) if self._whole else seconds


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    return units.seconds(text)


name = click.argument("name", shell_complete=complete_name)
env = click.option(
    "-e", "--env", metavar="NAME[=VALUE]", multiple=True, callback=variables, help="A variable. It can be repeated."
)
timeout = click.option(
    "--timeout",
    "timeout_seconds",
    type=Duration(0.001, MAX_TIMEOUT_SECONDS),
    default="1h",
    show_default=True,
    help="Stop it after this long, such as 90s or 10m.",
)
snapshot_ttl = click.option(
    "--ttl", type=Duration(0, whole=True), help="Delete the snapshot after this long, such as 7d.  [default: never]"
)
cwd = click.option(
    "--cwd",
    metavar="FOLDER",
    help="Where to start. The default is the image's WORKDIR, or else /workspace (/home/NAME with `user`).",
)
venv = click.option("--venv", metavar="NAME", help="A Python environment to activate.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
