from pathlib import Path
from typing import NamedTuple

import pytest

from scmend._cli import main


class CommandResult(NamedTuple):
    status: int
    stdout: str
    stderr: str


@pytest.fixture
def run_command(capsys, tmp_path, monkeypatch):
    """Run a command line in a temporary directory. Paths, which may hold spaces, follow it."""
    monkeypatch.chdir(tmp_path)

    def run(command_line: str, *paths: Path) -> CommandResult:
        capsys.readouterr()
        with pytest.raises(SystemExit) as caught:
            main([*command_line.split(), *map(str, paths)])
        return CommandResult(caught.value.code or 0, *capsys.readouterr())

    return run
