"""Run cleanup code before a signal terminates the process."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

#: Windows has no SIGHUP.
TERMINATION_SIGNALS = [
    number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")
]
_DEFAULT_HANDLERS = signal.SIG_DFL, signal.default_int_handler


class DeferredSignals:
    """A context that delivers termination signals only when it exits.

    Ignored signals and custom handlers are unchanged. Python allows handlers only in the main
    thread, so the context has no effect in other threads.
    """

    def __enter__(self) -> Self:
        self._pending: list[int] = []
        self._is_interruptible = False
        is_main_thread = threading.current_thread() is threading.main_thread()
        self._previous_handlers: dict[int, Any] = {
            number: signal.signal(number, self._handle_signal)
            for number in TERMINATION_SIGNALS
            if is_main_thread and signal.getsignal(number) in _DEFAULT_HANDLERS
        }
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)
        for number in self._pending:
            is_fatal = self._previous_handlers[number] is signal.SIG_DFL
            if is_fatal or not isinstance(error, KeyboardInterrupt):
                signal.raise_signal(number)

    @contextmanager
    def allow_interrupt(self) -> Iterator[None]:
        """Raise ``KeyboardInterrupt`` in this context for the first signal, and defer the rest."""
        self._is_interruptible = True
        try:
            if self._pending:
                raise KeyboardInterrupt
            yield
        finally:
            self._is_interruptible = False

    def _handle_signal(self, number: int, _frame: object) -> None:
        self._pending.append(number)
        if self._is_interruptible:
            self._is_interruptible = False
            raise KeyboardInterrupt
