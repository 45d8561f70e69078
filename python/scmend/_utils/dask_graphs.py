"""Run dask tasks on the workers of an active client, or else on threads. This imports dask."""

from collections.abc import Iterable
from typing import Any

import dask


class OpaqueValue:
    """A callable that returns ``value``, which dask neither tokenizes nor traverses."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> Any:
        """Return the value."""
        return self.value


def get_active_client() -> Any:
    """Return the dask.distributed client that is the current scheduler, or ``None``."""
    return getattr(dask.base.get_scheduler(), "__self__", None)


def compute_tasks(tasks: Iterable[Any], n_jobs: int) -> tuple[Any, ...]:
    """Compute ``tasks``, without the warning for large graphs.

    Graphs embed the model, because scattered data is lost if its worker dies.
    """
    # Without a client, restoring the option would delete the defaults that distributed adds when it
    # is imported during the computation.
    config = (
        {"distributed.admin.large-graph-warning-threshold": "1TB"} if get_active_client() else {}
    )
    with dask.config.set(config):
        return dask.compute(*tasks, num_workers=n_jobs)
