"""`sandlot batch`: run each line of a file, and write a line for each Result."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from typing import Any

import click
from tqdm import tqdm

from sandlot import InvalidRequestError, Result, SandlotError
from sandlot.batches.batch import Batch
from sandlot.batches.options import Program, Settings
from sandlot.models.batches import MAX_CONCURRENCY, invalid_run
from sandlot.models.fields import MAX_TIMEOUT_SECONDS
from sandlot.threads import in_thread
from sandlot_cli.commands import batch_files
from sandlot_cli.commands.batch_files import Label, Line, Output
from sandlot_cli.commands.image import pull_if_missing
from sandlot_cli.options import arguments, sandbox_options
from sandlot_cli.output import display, signals
from sandlot_cli.output.standard_streams import write_all

_NAMED_BAD_LINES = 20


@click.command("batch", no_args_is_help=True)
@click.argument("path", metavar="(FILE.jsonl | -)", type=click.Path(allow_dash=True))
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    default="-",
    help="Add the results to this file, and skip the lines that it has results for.  [default: stdout]",
)
@sandbox_options.isolation
@click.option(
    "-j",
    "--concurrency",
    type=click.IntRange(1, MAX_CONCURRENCY),
    metavar="N",
    help="The most that run at one time.  [default: 4, or 16 in namespaces]",
)
@click.option(
    "--timeout",
    type=arguments.Duration(0.001, MAX_TIMEOUT_SECONDS),
    help="For each line that has no timeoutSeconds.  [default: 60s]",
)
@sandbox_options.run_settings
def command(path: str, output: str, concurrency: int | None, timeout: float | None, **options: Any) -> None:
    """Run each line of a file apart from the others, and write their Results as they end.

    A line is a JSON object, such as {"id": "a", "python": "print(1)"} or {"shell": "ls"}. To continue an interrupted
    batch, run the same command with the same -o FILE.

    The exit status is 0 if every run is ok, 1 if any is not, and 125 if Sandlot could not finish the batch.
    """
    settings = Settings(sandbox_options.for_run(options) | {"timeout": timeout})
    lines, results = batch_files.read_lines(path), Output(output)
    lines = results.unfinished(lines)
    pull_if_missing(options["image"])
    with _progress_bar(path, results.statuses.total()) as bar:
        asyncio.run(_FileBatch(lines, results, bar, settings, concurrency).run())
    sys.exit(int(results.statuses["ok"] < results.statuses.total()))


def _progress_bar(path: str, done: int) -> "tqdm[Any]":
    if not os.isatty(2):
        return tqdm(disable=True)
    total = sum(1 for _ in batch_files.read_lines(path)) if path != "-" and os.path.isfile(path) else None
    columns, rows = os.get_terminal_size(2)  # tqdm shows nothing on a terminal that has no size.
    return tqdm(total=total, initial=done, unit="run", ncols=(columns or 80) - 1, nrows=rows or 24)


class _FileBatch:
    def __init__(
        self, lines: Iterator[Line], output: Output, bar: "tqdm[Any]", settings: Settings, concurrency: int | None
    ) -> None:
        self._output = output
        self._bar = bar
        self._batch = Batch(self._programs(lines), settings, concurrency, in_order=False)
        self._labels: dict[int, Label] = {}
        self._writing = asyncio.Lock()
        self._earlier = output.statuses.total()
        self._bad_lines = 0
        self._ending: int | None = None

    async def run(self) -> None:
        signals.on_ending(self._on_signal)
        is_finished = False
        try:
            async with aclosing(self._batch.results()) as results:
                async for index, result in results:
                    await self._write(self._labels.pop(index), result)
            is_finished = not self._ending
        finally:
            self._summarise(is_finished)
        if self._ending:
            signals.die_of(self._ending)

    async def _programs(self, lines: Iterator[Line]) -> AsyncIterator[Program]:
        index = 0
        while not self._ending and (line := await in_thread(lambda: next(lines, None))):
            try:
                body = line.parse()
            except InvalidRequestError as error:
                await self._write(batch_files.label(line, {}), invalid_run(line.number, error))
                continue
            self._labels[index] = batch_files.label(line, body)
            index += 1
            yield body

    async def _write(self, label: Label, result: Result) -> None:
        try:
            async with self._writing:
                if is_beside_bar := os.isatty(self._output.fd):
                    self._bar.clear()
                await write_all(self._output.fd, batch_files.record(label, result))
        except BrokenPipeError:
            signals.die_of(signals.SIGPIPE)
        except OSError as error:
            raise SandlotError(f"Cannot write to {self._output.name}: {error.strerror}") from None
        self._output.statuses[result.status] += 1
        self._bar.update()
        if is_beside_bar:
            self._bar.refresh()
        # A program can raise an exception of that name too, but then it has an exit code.
        if result.error and result.error.type == "InvalidRequest" and result.exit_code is None:
            self._bad_lines += 1
            if self._bad_lines <= _NAMED_BAD_LINES:
                self._say(f"line {label['line']}: {result.error.message}")

    def _on_signal(self, number: int) -> None:
        if self._ending:
            signals.die_of(number)
        self._ending = number
        self._batch.stop()
        self._say("Waiting for the runs in progress. Press Ctrl-C again to leave without their results.")

    def _say(self, message: str) -> None:
        self._bar.clear()
        display.complain(message)
        self._bar.refresh()

    def _summarise(self, is_finished: bool) -> None:
        self._bar.close()
        statuses = self._output.statuses
        counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
        parts = [f"{statuses.total()} result{'s' * (statuses.total() != 1)}{counts and ': '}{counts}."]
        if self._earlier:
            parts.append(f"{self._earlier} of them were in {self._output.name} already.")
        if self._bad_lines > _NAMED_BAD_LINES:
            parts.append(f"{self._bad_lines} lines were not valid, and their results say why.")
        if not is_finished:
            parts.append(f"The batch is not finished.{' Run it again to continue.' * self._output.can_continue}")
        click.echo(display.plain(" ".join(parts)), err=True)
