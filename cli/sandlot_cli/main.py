"""The `sandlot` command. A subcommand's module is imported only when it is used, so that the rest start fast."""

import importlib
import io
import sys
from typing import Any

import click
from click.shell_completion import CompletionItem

import sandlot
from sandlot.endpoint import require_linux
from sandlot.models.spelling import suggestion
from sandlot_cli.output import display

COMMANDS = {
    "run": ("sandlot_cli.commands.run", "Run Python in a fresh sandbox."),
    "batch": ("sandlot_cli.commands.batch", "Run each line of a file apart from the others."),
    "create": ("sandlot_cli.commands.create", "Start a sandbox that stays."),
    "ls": ("sandlot_cli.commands.ls", "List sandboxes."),
    "rm": ("sandlot_cli.commands.rm", "Delete sandboxes."),
    "update": ("sandlot_cli.commands.update", "Change a sandbox's lifetime, network or labels."),
    "usage": ("sandlot_cli.commands.usage", "Show what a sandbox is using."),
    "pause": ("sandlot_cli.commands.pause", "Save a sandbox's files, and free its pod."),
    "resume": ("sandlot_cli.commands.resume", "Wake a paused sandbox."),
    "fork": ("sandlot_cli.commands.fork", "Start a sandbox with another's files."),
    "snapshot": ("sandlot_cli.commands.snapshot", "Take, list, decrypt and delete named snapshots."),
    "build": ("sandlot_cli.commands.build", "Run a Dockerfile, and save the result as a snapshot."),
    "exec": ("sandlot_cli.commands.exec", "Run a command in a sandbox."),
    "start": ("sandlot_cli.commands.start", "Start a command in the background, and wait for its port."),
    "shell": ("sandlot_cli.commands.shell", "Open a shell in a sandbox."),
    "cp": ("sandlot_cli.commands.cp", "Copy files into or out of a sandbox."),
    "watch": ("sandlot_cli.commands.watch", "Print the changes in a sandbox's folder as they happen."),
    "url": ("sandlot_cli.commands.url", "Print a URL for a sandbox's port, browser, screen, MCP or terminal."),
    "image": ("sandlot_cli.commands.image", "Pull, list and remove this machine's images."),
    "mcp": ("sandlot_cli.commands.mcp", "Serve MCP over stdio, for desktop clients."),
    "doctor": ("sandlot_cli.commands.doctor", "Try which isolation and limits really hold."),
    "serve": ("sandlot_cli.servers.serve", "Serve the HTTP API, with sandboxes on this machine."),
    "keys": ("sandlot_cli.commands.keys", "Manage a cluster's API keys and key ring."),
    "gateway": ("sandlot_cli.servers.gateway", "Run the gateway, in a cluster."),
    "operator": ("sandlot_cli.servers.operator", "Run the operator, in a cluster."),
    "proxy": ("sandlot_cli.servers.proxy", "Run the egress proxy, in a cluster."),
    "snapshot-store": ("sandlot_cli.servers.snapshot_store", "Serve the volume of snapshots, in a cluster."),
    "completion": ("sandlot_cli.commands.completion", "Print a shell's completion script."),
}
_SERVERS = ("serve", "gateway", "operator", "proxy", "snapshot-store")
# As with `env` and `docker run`, this tells Sandlot's own failure from the code's.
RUN_FAILED = 125


class _Commands(click.Group):
    def main(self, *args: Any, **options: Any) -> Any:
        # On Windows a pipe has a legacy encoding, which lacks most characters.
        if sys.platform == "win32" and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        # There, click would also expand the `*`, `~` and `$NAME` that are meant for a sandbox.
        return super().main(*args, windows_expand_args=False, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        if cmd_name in _SERVERS and sys.platform != "linux":
            if ctx.resilient_parsing:  # A shell's completion must print no error.
                return None
            require_linux(f"`sandlot {cmd_name}`")
        command: click.Command = importlib.import_module(COMMANDS[cmd_name][0]).command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """click looks for near names only among the commands that have been imported."""
        if args[0] not in COMMANDS and not ctx.resilient_parsing and (advice := suggestion(args[0], COMMANDS)):
            ctx.fail(f"No such command {args[0]!r}.{advice}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        """click's own would import every command."""
        found = [CompletionItem(name, help=text) for name, (_, text) in COMMANDS.items() if name.startswith(incomplete)]
        return found + click.Command.shell_complete(self, ctx, incomplete)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except sandlot.SandlotError as error:
            display.complain(error)
            ctx.exit(RUN_FAILED if ctx.invoked_subcommand in ("run", "batch", "exec", "shell") else 1)


@click.group("sandlot", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(sandlot.__version__, prog_name="sandlot", message="%(prog)s %(version)s")
def main() -> None:
    """Run untrusted code in gVisor sandboxes.

    With SANDLOT_URL and SANDLOT_API_KEY set, sandboxes come from that gateway. Otherwise they run on this machine.
    """
