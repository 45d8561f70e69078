"""The ``scmend`` command. Nothing heavy is imported until a command runs, so help is instant."""

from scmend._cli.commands import main

__all__ = ["main"]
