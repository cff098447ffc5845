"""`ctxvet completion`."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command("completion")
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion_command(context: click.Context, shell: str) -> None:
    """Print a script that completes commands, options and session ids.

    \b
    bash, in ~/.bashrc:  eval "$(ctxvet completion bash)"
    zsh, in ~/.zshrc:    eval "$(ctxvet completion zsh)"
    fish:                ctxvet completion fish | source
    """
    click.echo(_SHELLS[shell](context.find_root().command, {}, "ctxvet", "_CTXVET_COMPLETE").source())
