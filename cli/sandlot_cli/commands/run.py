"""`sandlot run`: read the command line and the source as `python` does."""

import importlib.util
import json
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from sandlot.connection import checked
from sandlot.models.results import Result
from sandlot.models.work import PythonRequest
from sandlot_cli.commands.attached_run import exit_status, run_attached
from sandlot_cli.commands.image import pull_if_missing
from sandlot_cli.options import arguments, sandbox_options
from sandlot_cli.output import display


class _LikePython(click.Command):
    """After the code or the file, every argument but --input, --timeout and --json is the program's."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own: list[str] = []
        rest: list[str] = []
        options = [option for option in self.params if isinstance(option, click.Option) and not option.is_flag]
        with_value = {flag for option in options for flag in option.opts}
        has_source = False
        words = iter(args)
        for word in words:
            if word == "--":
                rest += words
            elif word in ("--input", "--timeout") or (word in with_value and not has_source):
                if (value := next(words, None)) is None:
                    ctx.fail(f"{word} needs a value.")
                own += [word, value]
                has_source |= word == "-c"
            elif word == "--json" or word.startswith(("--input=", "--timeout=")):
                own.append(word)
            elif word.startswith("-") and word != "-" and not has_source:
                own.append(word)
                has_source = word.startswith("-c")
            else:
                rest.append(word)
                has_source = True
        return super().parse_args(ctx, [*own, "--", *rest] if args else [])


def _variables(_: click.Context, __: click.Parameter, text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    try:
        variables = json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"it is not JSON: {error}") from None
    if not isinstance(variables, dict):
        raise click.BadParameter('it must be a JSON object, such as {"a": 2}')
    return variables


@click.command("run", cls=_LikePython, no_args_is_help=True)
@click.option("-c", "code", metavar="CODE", help="The program, as a string.")
@click.option(
    "--input", "variables", metavar="JSON", callback=_variables, help="An object whose keys become variables."
)
@arguments.timeout
@click.option("--json", "as_json", is_flag=True, help="Print the Result, with the `result` variable, not the output.")
@click.option(
    "--strict-result/--no-strict-result",
    default=None,
    help="With --json, whether a `result` that is not JSON is an error, or is left out.  [default: an error]",
)
@sandbox_options.isolation
@sandbox_options.settings
@sandbox_options.lifetime(default_ttl="2m past the timeout, or 11m with an image or a snapshot")
@click.argument("words", nargs=-1, metavar="(-c CODE | FILE | -) [ARGS]...")
def command(
    code: str | None,
    variables: dict[str, Any] | None,
    timeout_seconds: float,
    as_json: bool,
    strict_result: bool | None,
    words: Sequence[str],
    **options: Any,
) -> None:
    """Run Python in a fresh sandbox, as `python` would.

    The exit status is the code's own, 124 after a timeout, and 125 if Sandlot could not run it.
    The sandbox's options go before the code or the file. Arguments after -- always go to the program.
    """
    filename = None
    if code is None:
        if not words:
            raise click.UsageError("Give -c CODE, a FILE, or - to read the program from stdin.")
        path, *words = words
        code, filename = _read_source(path), "<stdin>" if path == "-" else path
    fields = {
        "python": code,
        "filename": filename,
        "args": list(words),
        "input": variables,
        "timeoutSeconds": timeout_seconds,
        "wantResult": as_json,
        "strictResult": strict_result,
        "keepStdinOpen": filename != "<stdin>" and sys.stdin is not None,
    }
    with checked():
        request = PythonRequest.model_validate(fields)
    pull_if_missing(options["image"])
    if options["isolation"] == "namespace":
        from sandlot_cli.commands.namespace_run import run_in_namespaces  # It would slow every other run's start.

        result = run_in_namespaces(request, show_output=not as_json, options=options)
    else:
        result = run_attached(request, show_output=not as_json, sandbox=sandbox_options.for_create(options))
    if as_json:
        click.echo(result.model_dump_json(ensure_ascii=True))
    elif cause := _cause_to_print(result):
        display.complain(cause)
    sys.exit(exit_status(result))


def _read_source(path: str) -> str:
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            return importlib.util.decode_source(file.read())
    except OSError as error:
        _stop(2, f"can't open file {path!r}: {error.strerror}")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        _stop(1, f"{path}: SyntaxError: line {line} is not {error.encoding}. Save it as UTF-8, or add a coding line.")
    except (SyntaxError, LookupError) as error:
        _stop(1, f"{path}: SyntaxError: {error}. Save it as UTF-8, or name its encoding in a coding line.")


def _stop(status: int, message: str) -> NoReturn:
    display.complain(message)
    sys.exit(status)


def _cause_to_print(result: Result) -> str | None:
    """Why it failed, unless the code's own traceback has said it all."""
    error = result.error
    if not error:
        return None
    if error.traceback and error.type != "DiskFull" and not error.reached_process_limit:
        return None
    return f"{error.type}: {error.message}"
