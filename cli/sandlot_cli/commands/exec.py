"""`sandlot exec`: run a command in a sandbox, as if it ran here."""

import sys
from collections.abc import Sequence

import click

from sandlot.connection import checked
from sandlot.models.work import ExecRequest
from sandlot_cli.commands.attached_run import exit_status, run_attached
from sandlot_cli.options import arguments
from sandlot_cli.output import display


class OptionsBeforeCommand(click.Command):
    """Its own options may come on either side of the name. From the command's first word on, all is the command's."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [option for option in self.params if isinstance(option, click.Option) and not option.is_flag]
        with_value = {flag for option in options for flag in option.opts}
        has_name = False
        words = enumerate(args)
        for place, word in words:
            if word == "--":
                break
            if word in with_value:
                next(words, None)
            elif not word.startswith("-"):
                if has_name:
                    return super().parse_args(ctx, [*args[:place], "--", *args[place:]])
                has_name = True
        return super().parse_args(ctx, args)


def placement(command: arguments.F) -> arguments.F:
    """The sandbox, the command, and where and as whom it runs."""
    options = [
        arguments.name,
        click.argument("words", nargs=-1, required=True, metavar="COMMAND [ARGS]..."),
        arguments.env,
        arguments.cwd,
        arguments.venv,
        click.option("--session", metavar="NAME", help="A shell session, which keeps its folder and variables."),
        click.option("-u", "--user", metavar="USER[:GROUP]", help="In a sandbox with root, the user to run as."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command("exec", cls=OptionsBeforeCommand, no_args_is_help=True)
@placement
@arguments.timeout
@click.option("--json", "as_json", is_flag=True, help="Print the Result, not the output.")
def command(name: str, words: Sequence[str], as_json: bool, **options: object) -> None:
    """Run a command in a sandbox. A single word is a script for bash; several are a program and its arguments.

    The exit status is the command's own, 124 after a timeout, and 125 if Sandlot could not run it.
    """
    what = {"shell": words[0]} if len(words) == 1 else {"command": list(words)}
    with checked():
        request = ExecRequest.model_validate({**what, **options, "keepStdinOpen": sys.stdin is not None})
    result = run_attached(request, show_output=not as_json, sandbox=name)
    if as_json:
        click.echo(result.model_dump_json(ensure_ascii=True))
    elif result.error:
        display.complain(f"{result.error.type}: {result.error.message}")
    sys.exit(exit_status(result))
