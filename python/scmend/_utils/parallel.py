"""The thread pool, and thread limits for BLAS, OpenMP and torch.

The size of a task depends only on the data, and libraries run each task on one thread. Results are
merged in order, so they do not depend on the number of threads.
"""

import operator
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from numbers import Integral
from types import SimpleNamespace
from typing import Any, cast

from threadpoolctl import ThreadpoolController

from scmend._compat import reset_dask_thread_pools
from scmend._utils.cgroups import get_cpu_quota
from scmend._utils.errors import Message, Parameter, PerInterface, Value

# Every block of a lazy layer resolves the thread count.
_get_cached_cpu_quota = cache(get_cpu_quota)


def resolve_n_jobs(n_jobs: int | None) -> int:
    """Return the number of threads for ``n_jobs``; ``None`` and -1 mean all available cores."""
    if n_jobs is None or n_jobs == -1:
        return int(min(os.process_cpu_count() or 1, _get_cached_cpu_quota()))
    if not isinstance(n_jobs, Integral) or n_jobs < 1:
        all_cores = PerInterface("None or -1", cli="-1", r="NULL")
        msg = Message(
            t"{Parameter('n_jobs')} must be a positive integer, or {all_cores} for all cores; "
            t"got {Value(n_jobs)}."
        )
        raise ValueError(msg)
    return int(n_jobs)


class ThreadPool:
    """A thread pool context, which limits BLAS to one thread while it is open."""

    def __init__(self, n_jobs: int | None) -> None:
        self.n_threads = resolve_n_jobs(n_jobs)

    def __enter__(self) -> ThreadPool:
        self._stack = ExitStack()
        self._stack.enter_context(limit_blas_threads())
        self._thread_state = threading.local()
        self._pool = ThreadPoolExecutor(self.n_threads, "scmend", self._initialize_worker)
        self._stack.callback(self._pool.shutdown, cancel_futures=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def map[T](
        self, function: Callable[[Any], T], tasks: Iterable[Any], *, prefetch: int | None = None
    ) -> Iterator[T]:
        """Yield ``function(task)`` in order, with at most ``prefetch`` tasks submitted ahead.

        A task may call this too. Its subtasks are all submitted at once.
        """
        if self.n_threads == 1:
            yield from map(function, tasks)
        elif hasattr(self._thread_state, "is_worker"):
            yield from self._map_subtasks(function, list(tasks))
        else:
            yield from self._pool.map(function, tasks, buffersize=prefetch or self.n_threads + 1)

    def call_both[A, B](self, first: Callable[[], A], second: Callable[[], B]) -> tuple[A, B]:
        """Run two independent stages, so that the serial parts of one overlap with the other."""
        return cast("tuple[A, B]", tuple(self.map(operator.call, (first, second))))

    def _initialize_worker(self) -> None:
        self._thread_state.is_worker = True
        _limit_blas()

    def _map_subtasks[T](self, function: Callable[[Any], T], tasks: list[Any]) -> Iterator[T]:
        """Run each subtask that no other worker has started; waiting for it could deadlock."""
        futures = [self._pool.submit(function, task) for task in tasks]
        results = {k: function(tasks[k]) for k, future in enumerate(futures) if future.cancel()}
        for k, future in enumerate(futures):
            yield results.pop(k) if k in results else future.result()


class _SharedBLASLimit:
    """The process-wide BLAS thread limit, as a reference-counted context."""

    def __init__(self) -> None:
        self._reference_count = 0
        self._lock = threading.Lock()

    @contextmanager
    def acquire(self) -> Iterator[None]:
        with self._lock:
            if not self._reference_count:
                self._limiter = _call_in_temporary_thread(_limit_blas)
            self._reference_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._reference_count -= 1
                if not self._reference_count:
                    _call_in_temporary_thread(self._limiter.restore_original_limits)


def _call_in_temporary_thread[T](function: Callable[[], T]) -> T:
    """Change a process-wide limit without changing the state of the calling thread.

    Some builds have a thread-local limit. With the others, threadpoolctl accepts changes only from
    the first thread that set a limit, until that thread exits.
    """
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@cache
def _get_blas_controller() -> ThreadpoolController:
    # Only loaded libraries are found, and SciPy bundles another BLAS, which numba calls.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController().select(user_api="blas")


def _limit_blas() -> Any:
    return _get_blas_controller().limit(limits=1)


_shared_blas = _SharedBLASLimit()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread. An OpenMP build, as in conda, otherwise crashes after a fork."""
    # The limit is process-wide in some builds, and thread-local in others.
    with _shared_blas.acquire(), _limit_blas():
        yield


@contextmanager
def limit_openmp_threads() -> Iterator[None]:
    """Limit OpenMP, as in scikit-learn, to one thread in the calling thread.

    Its thread pool deadlocks in a forked process.
    """
    with ThreadpoolController().select(user_api="openmp").limit(limits=1):
        yield


@contextmanager
def limit_torch_threads() -> Iterator[None]:
    """Limit torch to one thread in the calling thread, and enable autograd."""
    import torch

    # The count is thread-local, but setting it also sets the default for new threads. The lock
    # prevents a concurrent caller from saving the temporary 1 as the user's setting.
    with _torch_state.lock, torch.inference_mode(mode=False):
        previous_count = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            _initialize_autograd()
            yield
        finally:
            torch.set_num_threads(previous_count)


def _initialize_autograd() -> None:
    """Initialize the autograd engine; after a fork, concurrent initialization crashes torch."""
    import torch

    torch.ones(1, requires_grad=True).square()


def _reset_after_fork() -> None:
    """Recreate the locks and dask's thread pools, whose threads do not exist after a fork."""
    _torch_state.lock = threading.Lock()
    _shared_blas._lock = threading.Lock()
    reset_dask_thread_pools()


_torch_state = SimpleNamespace(lock=threading.Lock())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
