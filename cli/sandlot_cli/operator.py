"""`sandlot operator`."""

import click
import uvloop

from sandlot_cli.logs import log_to_stderr
from sandlot_core.config import Config
from sandlot_operator.cluster import operate


@click.command("operator")
def command() -> None:
    """Run the operator, in a cluster. The chart does this."""
    log_to_stderr()
    uvloop.run(operate(Config.load()))
