"""Report user errors as one line, and let termination signals run cleanup code."""

import errno
import logging
import os
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from scmend._utils.errors import Interface, format_error
from scmend._utils.logging import logger, use_interface
from scmend._utils.signals import TERMINATION_SIGNALS

#: A full disk, an exceeded quota and an exceeded limit on file size.
_STORAGE_ERROR_NUMBERS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def handle_cli_errors(
    interface: Interface, *, quiet: bool, output: Path | None = None
) -> Iterator[None]:
    """Render messages for ``interface``, and convert user errors to ``click.ClickException``.

    A programming error propagates with its traceback.
    """
    previous_level = logger.level
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        # Library warnings address programmers, not users of the command.
        with (
            _interrupt_on_signals(),
            use_interface(interface),
            warnings.catch_warnings(action="ignore"),
        ):
            yield
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _STORAGE_ERROR_NUMBERS:
            reason = os.strerror(error.errno)
            msg = f"Cannot write {output or 'the output'}: {reason}. Nothing was written."
            raise click.ClickException(msg) from error
        if (text := format_error(error, interface)) is None:
            raise
        raise click.ClickException(text) from error
    finally:
        logger.setLevel(previous_level)


@contextmanager
def _interrupt_on_signals() -> Iterator[None]:
    """Raise ``KeyboardInterrupt`` on SIGTERM and SIGHUP, so that partial outputs are removed."""
    previous_handlers = {
        number: signal.signal(number, signal.default_int_handler)
        for number in TERMINATION_SIGNALS
        # Under nohup, SIGHUP is ignored and must remain so.
        if signal.getsignal(number) is signal.SIG_DFL
    }
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
