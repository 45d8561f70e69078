"""The thread pool, device and progress bar of one call."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from tqdm import tqdm

from scmend._utils.devices import Device, resolve_device
from scmend._utils.logging import create_progress_bar
from scmend._utils.parallel import ThreadPool

#: Setting this event raises ``KeyboardInterrupt`` in a thread that receives no signals.
cancel_event: ContextVar[threading.Event | None] = ContextVar("cancel_event", default=None)


@dataclass(eq=False)
class ExecutionContext:
    """Runs the passes of one call, and shows the progress of each from 0 to 100%.

    A pass is one :meth:`map_tasks` or :meth:`track_progress`. A pass that starts inside another
    does not move the bar, so wrap a loop in ``track_progress`` to show it as a single pass.
    """

    pool: ThreadPool
    progress_bar: tqdm
    device: Device
    _pass_count: int = field(default=0, init=False)
    _progress_lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    def map_tasks[Task, T](
        self, function: Callable[[Task], T], tasks: Sequence[Task], *, prefetch: int | None = None
    ) -> Iterator[T]:
        """Yield ``function(task)`` for each task, in order, computed on the thread pool."""
        return self.track_progress(self.pool.map(function, tasks, prefetch=prefetch), len(tasks))

    def track_progress[T](self, results: Iterable[T], n_results: int) -> Iterator[T]:
        """Yield the at most ``n_results`` results of a pass, and check for cancellation."""
        is_outermost = self._progress_lock.acquire(blocking=False)
        try:
            if is_outermost:
                self._pass_count += 1
                self.progress_bar.set_postfix_str(f"pass {self._pass_count}", refresh=False)
                self._set_progress(0)
            for count, result in enumerate(results, 1):
                if (event := cancel_event.get()) is not None and event.is_set():
                    raise KeyboardInterrupt
                yield result
                if is_outermost:
                    self._set_progress(min(count / n_results, 1))
        finally:
            if is_outermost:
                # A loop that converges stops before n_results.
                self._set_progress(1)
                self._progress_lock.release()

    def _set_progress(self, fraction: float) -> None:
        self.progress_bar.update(fraction - self.progress_bar.n)


@contextmanager
def open_context(
    description: str, *, n_jobs: int | None, device: str = "cpu"
) -> Iterator[ExecutionContext]:
    """Open a thread pool, and a progress bar that is labeled with ``description``."""
    resolved_device = resolve_device(device)
    # Passes reuse one bar, so that its delay counts from the start of the call.
    with ThreadPool(n_jobs) as pool, create_progress_bar(description, 1) as progress_bar:
        yield ExecutionContext(pool, progress_bar, resolved_device)
