"""`sandlot mcp`: read the command line, and serve until the client leaves."""

import asyncio
from typing import Any

import click

from sandlot.connection import checked
from sandlot.models.sandboxes import CreateSandbox
from sandlot_cli.options import sandbox_options


@click.command("mcp")
@sandbox_options.settings
@click.option("--sandbox", metavar="NAME", help="Use this sandbox as the default, and leave it running.")
def command(sandbox: str | None, **options: Any) -> None:
    """Serve MCP on stdin and stdout, for a desktop client.

    A tool that names no sandbox uses a default one, which is made at its first use and deleted at exit.
    The options describe that one.
    """
    settings = sandbox_options.for_create(options)
    if sandbox is not None and settings:
        raise click.UsageError("--sandbox names one that exists, so it takes no --template, --allow or other setting.")
    with checked():
        wanted = CreateSandbox(name=sandbox, **settings)
    # The MCP SDK is slow to import, and neither --help nor a shell's completion needs it.
    from sandlot_cli.commands.mcp_bridge import serve

    asyncio.run(serve(wanted))
