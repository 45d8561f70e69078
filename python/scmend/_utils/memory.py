"""Check that a result fits in memory before it is computed, and preallocate it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import psutil

from scmend._utils.cgroups import get_cgroup_available_memory
from scmend._utils.errors import PYTHON, Argument, Message, Shape
from scmend._utils.indexing import iter_slices
from scmend._utils.parallel import resolve_n_jobs
from scmend._utils.types import FloatArray

_VALUES_PER_PAGE = 1024
_PAGE_CHUNK_SIZE = 8192
_DEFAULT_ADVICE = Message(
    t"Impute with {Argument('lazy', value=True)}, which computes values on demand, or select fewer "
    t"genes or cells."
)


def get_available_memory() -> int:
    """Return the bytes available under the system, cgroup and address space limits."""
    available = int(min(psutil.virtual_memory().available, get_cgroup_available_memory()))
    process = psutil.Process()
    # As set by ulimit -v and by some schedulers; psutil reads it on Linux and FreeBSD.
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        available = min(available, limit - process.memory_info().vms)
    return available


def check_memory(
    shape: tuple[int, int],
    n_bytes: int | None = None,
    advice: str = _DEFAULT_ADVICE,
    axes: tuple[str, str] = ("cells", "genes"),
) -> None:
    """Raise ``MemoryError`` unless ``n_bytes`` are available; the default is dense float32."""
    n_bytes = 4 * shape[0] * shape[1] if n_bytes is None else n_bytes
    if n_bytes > (available := get_available_memory()):
        size = Shape(shape, axes)
        # Tables, unlike expression matrices, have the same orientation in every interface.
        description = size if "genes" in axes else size.render(PYTHON)
        msg = Message(
            t"The result for {description} needs "
            t"{n_bytes / 1e9:.1f} GB, and {available / 1e9:.1f} GB is available. {advice}"
        )
        raise MemoryError(msg)


@contextmanager
def preallocate_output(shape: tuple[int, int], n_jobs: int | None) -> Iterator[FloatArray]:
    """Yield an uninitialized float32 array, which must not be written until the context exits.

    A page fault costs more than computing the values of that page, so a background thread
    prefaults the pages while the fit leaves a core idle.
    """
    check_memory(shape)
    out = np.empty(shape, np.float32)
    stop_event = threading.Event()
    pages = out.ravel()[::_VALUES_PER_PAGE] if resolve_n_jobs(n_jobs) > 1 else np.empty(0)

    def prefault_pages() -> None:
        for chunk in iter_slices(len(pages), _PAGE_CHUNK_SIZE):
            if not stop_event.is_set():
                pages[chunk] = 0

    thread = threading.Thread(target=prefault_pages, name="scmend_pages")
    thread.start()
    try:
        yield out
    finally:
        stop_event.set()
        thread.join()
