"""The ``scmend`` logger and progress bars, which write to standard error or to a notebook."""

import copy
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TextIO

from tqdm.std import TqdmDefaultWriteLock, tqdm

from scmend._utils.errors import PYTHON, Interface, Message

#: A progress bar appears only after this many seconds.
PROGRESS_DELAY_SECONDS = 2.0

_interface = ContextVar("interface", default=PYTHON)
_is_info_suppressed = ContextVar("is_info_suppressed", default=False)


class _ProgressBar(tqdm):
    """A text bar, which needs no ipywidgets in a notebook, and ends complete unless work fails."""

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        if error_type is None:
            self.n = self.total
        super().__exit__(error_type, *details)


# tqdm's multiprocessing lock fixes the start method, and starts a process that warns when R exits.
_ProgressBar.set_lock(TqdmDefaultWriteLock.th_lock)


def _is_notebook() -> bool:
    return type(sys.stderr).__module__ == "ipykernel.iostream"


def _get_stream(level: int) -> TextIO:
    """Return the stream for a log level. Notebooks show standard error on a red background."""
    return sys.stdout if _is_notebook() and level <= logging.INFO else sys.stderr


class _StreamHandler(logging.Handler):
    """Renders records for the active interface.

    It looks up the stream for each record, since notebooks and R replace it.
    """

    def emit(self, record: logging.LogRecord) -> None:
        if isinstance(message := record.msg, Message):
            # Other handlers receive the same record.
            record = copy.copy(record)
            record.msg = message.render(_interface.get())
        _ProgressBar.write(f"scmend: {self.format(record)}", file=_get_stream(record.levelno))


logger = logging.getLogger("scmend")
logger.addHandler(_StreamHandler())
logger.addFilter(lambda record: record.levelno > logging.INFO or not _is_info_suppressed.get())
logger.propagate = False
if logger.level == logging.NOTSET:
    logger.setLevel(logging.INFO)


@contextmanager
def use_interface(interface: Interface) -> Iterator[None]:
    """Render the log messages of the calling thread for ``interface``."""
    with _interface.set(interface):
        yield


@contextmanager
def suppress_info_logs() -> Iterator[None]:
    """Drop the calling thread's INFO records, for internal calls of public functions."""
    with _is_info_suppressed.set(True):
        yield


def create_progress_bar(description: str, total: float) -> tqdm:
    """Create a bar for terminals and notebooks. A log level above INFO disables it."""
    # None disables the bar unless the stream is a terminal, which a notebook's is not.
    disable = False if _is_notebook() else None
    return _ProgressBar(
        desc=f"scmend: {description}",
        total=total,
        delay=PROGRESS_DELAY_SECONDS,
        file=_get_stream(logging.INFO),
        leave=_is_notebook(),
        # The default adapts to the largest steps, and would hide the progress of slower passes.
        miniters=0,
        disable=disable if logger.isEnabledFor(logging.INFO) else True,
        bar_format="{l_bar}{bar}| {elapsed}{postfix}",
    )
