"""Measure Sandlot beside the alternatives. A missed target is reported; a wrong answer is an error."""

import argparse
import gc
import os
import signal
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import chart, growth, machine, report, results
from benchmarks.api import Json
from benchmarks.environment import Environment, open_environment
from benchmarks.rows import ROWS
from benchmarks.trial import Trial

GROWTH = "growth"
# The short form's times mean nothing, so its rows may overlap while each waits for pods.
_SHORT_ROWS_AT_ONCE = 5


def _options() -> argparse.Namespace:
    names = [*ROWS, GROWTH]
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument("--short", action="store_true", help="check the answers only: its times mean nothing")
    parser.add_argument(
        "--only",
        nargs="+",
        choices=names,
        metavar="ROW",
        help=f"measure these rows, and keep the others that results.json has: {', '.join(names)}",
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path(__file__).with_name("out"),
        metavar="DIR",
        help="the folder for results.json and chart.svg (default: benchmarks/out)",
    )
    parser.add_argument("--check-arguments", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


class _Run:
    """Saves and prints each row as it ends. One that fails does not cost the others."""

    def __init__(self, document: Json, folder: Path) -> None:
        self.document = document
        self.folder = folder
        self.failed: list[str] = []

    def measure(self, environment: Environment, names: list[str]) -> None:
        if not environment.short:
            for name in names:
                self._record(name, _measure(environment, name))
            environment.wait_for_pods()
            return
        threads = ThreadPoolExecutor(_SHORT_ROWS_AT_ONCE)
        try:
            # The slowest rows are late in the table, and should not be left to run alone.
            rows = {name: threads.submit(_measure, environment, name) for name in reversed(names)}
            for name in names:
                self._record(name, rows[name].result())
        finally:
            threads.shutdown(cancel_futures=True)

    def measure_growth(self, short: bool) -> None:
        try:
            row = self.document["rows"][GROWTH] = growth.run(short)
        except Exception:
            traceback.print_exc()
            self._record(GROWTH, None)
        else:
            print(growth.render(row), end="\n\n", flush=True)
            self._save()

    def _record(self, name: str, row: Json | None) -> None:
        if row:
            self.document["rows"][name] = row
            print(report.of_row(name, row, judge=not self.document["short"]), end="\n\n", flush=True)
        else:
            self.document["rows"].pop(name, None)
            self.failed.append(name)
        self._save()

    def _save(self) -> None:
        results.save(self.document, self.folder)
        (self.folder / "chart.svg").write_text(chart.draw(self.document))


def _measure(environment: Environment, name: str) -> Json | None:
    started = time.monotonic()
    try:
        with Trial(environment) as trial:
            figures = ROWS[name](trial)
    except Exception:
        print(f'The row "{name}" failed:\n{traceback.format_exc()}', file=sys.stderr)
        return None
    return results.row(figures, trial.answers, trial.noisy_turns, time.monotonic() - started)


def main() -> None:
    options = _options()
    if options.check_arguments:
        return
    if missing := [name for name in ("KUBECONFIG", "SANDLOT_URL", "SANDLOT_API_KEY") if not os.environ.get(name)]:
        sys.exit(f"{', '.join(missing)} must be set. benchmarks/run sets them.")
    # Unwinding deletes what the run has made.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A full collection over the Kubernetes client's classes would be charged to whichever call it interrupted.
    gc.freeze()

    chosen = options.only or [*ROWS, GROWTH]
    names = [name for name in ROWS if name in chosen]
    options.out.mkdir(parents=True, exist_ok=True)
    with open_environment(options.short) as environment:
        document = results.new(options.short, machine.size(), machine.versions(environment))
        if options.only:
            document["rows"] = results.earlier_rows(options.out, document)
        print(report.heading(document), end="\n\n", flush=True)
        run = _Run(document, options.out)
        run.measure(environment, names)
    if GROWTH in chosen:
        run.measure_growth(options.short)

    if not options.short:
        print(report.summary({name: document["rows"][name] for name in names if name not in run.failed}))
    print(f"Wrote results.json and chart.svg in {options.out}")
    if run.failed:
        sys.exit(f"These rows failed: {', '.join(run.failed)}")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
