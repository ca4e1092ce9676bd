"""`sandlot completion`: print the script that makes a shell complete commands, options and sandboxes' names."""

import click
from click.shell_completion import get_completion_class

from sandlot_cli.main import main


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str) -> None:
    """Print a shell's completion script. In ~/.bashrc: eval "$(sandlot completion bash)"."""
    completion = get_completion_class(shell)
    assert completion
    click.echo(completion(main, {}, "sandlot", "_SANDLOT_COMPLETE").source())
