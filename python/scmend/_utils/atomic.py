"""Replace a file or directory atomically."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from scmend._utils.errors import Message
from scmend._utils.signals import DeferredSignals

_ZARR_TIMEOUT_SECONDS = 60


@contextmanager
def write_atomically(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, and rename it to ``path`` if no exception is raised."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        msg = Message(t"Cannot write {target.name}: the directory {target.parent} does not exist.")
        raise FileNotFoundError(msg)
    # In the target's directory, because a rename is atomic only within one file system.
    with (
        DeferredSignals() as signals,
        TemporaryDirectory(prefix=".scmend-", dir=target.parent) as directory,
    ):
        temporary_path = Path(directory, "new")
        backup_path = Path(directory, "old")
        try:
            with signals.allow_interrupt():
                yield temporary_path
        except BaseException:
            if Path(path).suffix == ".zarr":
                _wait_for_zarr_tasks()
            raise
        if target.exists():
            shutil.copymode(target, temporary_path)
        try:
            # A directory cannot be renamed over another.
            if temporary_path.is_dir() and target.is_dir():
                target.rename(backup_path)
            temporary_path.replace(target)
        except BaseException:
            if backup_path.exists() and not target.exists():
                backup_path.rename(target)
            raise


def _wait_for_zarr_tasks() -> None:
    """Wait for the tasks in zarr's I/O thread.

    They continue after their caller is interrupted, and would recreate a deleted directory.
    """
    import asyncio

    from zarr.core.sync import sync

    async def wait_for_other_tasks() -> None:
        if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(tasks)

    with suppress(TimeoutError):
        sync(wait_for_other_tasks(), timeout=_ZARR_TIMEOUT_SECONDS)
