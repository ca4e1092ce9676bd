"""`sandlot operator`."""

import socket

import click
import uvloop

from sandlot_cli.servers import collector, descriptors
from sandlot_cli.servers.logs import audit_to_stdout, log_to_stderr
from sandlot_cli.servers.metrics_port import metrics_port_option, with_metrics
from sandlot_core.config import Config
from sandlot_operator.controller.cluster import operate


@click.command("operator")
@click.option("--address", hidden=True, expose_value=False, help="It is accepted, and has no effect.")
@metrics_port_option
def command(metrics_port: int) -> None:
    """Run the operator, in a cluster. The chart does this."""
    log_to_stderr()
    audit_to_stdout()
    descriptors.raise_limit()
    collector.freeze()
    uvloop.run(with_metrics(metrics_port, operate(Config.load(), socket.gethostname())))
