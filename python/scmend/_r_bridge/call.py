"""The single entry point from R.

Python never calls R, because reticulate can lose an interrupt that arrives while both are on the
stack. A remote function runs in a worker thread, and R polls for its events.
"""

import io
import threading
from contextlib import nullcontext, redirect_stderr
from contextvars import ContextVar
from dataclasses import replace
from queue import Empty, SimpleQueue
from typing import Any

from scmend._matrix import NotCountsError
from scmend._r_bridge.interface import R_INTERFACE
from scmend._r_bridge.registry import REMOTE_FUNCTIONS
from scmend._utils.context import cancel_event
from scmend._utils.errors import format_error
from scmend._utils.logging import suppress_info_logs, use_interface
from scmend._utils.types import IntArray

type _EventQueue = SimpleQueue[dict[str, Any] | BaseException]

#: R checks for an interrupt between events.
_POLL_TIMEOUT_SECONDS = 0.1
#: A handle outlives the call that created it, and reads its counts through the active call.
_active_call: ContextVar[Call] = ContextVar("active_call")


class Call:
    """One call of a function in ``REMOTE_FUNCTIONS``, which starts on the first poll."""

    def __init__(
        self,
        function_name: str,
        arguments: dict[str, Any],
        *,
        is_terminal: bool = False,
        is_verbose: bool = True,
    ) -> None:
        self._function = REMOTE_FUNCTIONS[function_name]
        # This reference ensures that R's arrays are released in R's thread.
        self._arguments = arguments
        self._events: _EventQueue = SimpleQueue()
        self._blocks: SimpleQueue[Any] = SimpleQueue()
        self._is_verbose = is_verbose
        # Only a terminal gets a progress bar.
        self._stderr = _EventStream(self._events, is_terminal=is_terminal and is_verbose)
        self._cancel_event = threading.Event()
        self._thread = threading.Thread(target=self._run, name="scmend_r")

    def poll_event(self, block: Any = None) -> dict[str, Any]:
        """Return the next event, as a dict with one key.

        - ``pending``: no event arrived before the timeout.
        - ``message``: a log record or a state of the progress bar.
        - ``read``: indices of cells, whose counts the next poll must pass as ``block``.
        - ``missing``: a module that is not installed. R provides it, and repeats the call.
        - ``error``: the text of an error that the user can fix.
        - ``value``: the function's return value.

        A programming error is raised with its traceback.
        """
        if self._thread.ident is None:
            self._thread.start()
        if block is not None:
            self._blocks.put(block.copy())
        try:
            event = self._events.get(timeout=_POLL_TIMEOUT_SECONDS)
        except Empty:
            return {"pending": True}
        if isinstance(event, BaseException):
            raise event
        return event

    def close(self) -> None:
        """Cancel the function at its next block if it is still running, and join its thread."""
        self._cancel_event.set()
        self._blocks.put(None)
        if self._thread.ident is not None:
            self._thread.join()
        self._arguments = {}

    def read_cells(self, cell_indices: IntArray) -> Any:
        """Request the counts of ``cell_indices`` from R, and return them as cells x genes."""
        self._events.put({"read": cell_indices + 1.0})
        if (block := self._blocks.get()) is None:
            raise KeyboardInterrupt
        return block.T

    def _run(self) -> None:
        cancel_event.set(self._cancel_event)
        _active_call.set(self)
        try:
            with (
                use_interface(R_INTERFACE),
                redirect_stderr(self._stderr),
                nullcontext() if self._is_verbose else suppress_info_logs(),
            ):
                value = self._call_function()
        except ModuleNotFoundError as error:
            self._events.put(error if error.name is None else {"missing": error.name})
        except BaseException as error:
            text = format_error(error, R_INTERFACE)
            self._events.put(error if text is None else {"error": text})
        else:
            self._events.put({"value": value})

    def _call_function(self) -> Any:
        arguments = dict(self._arguments)
        # For counts that are not in memory, R sends only the shape.
        if isinstance(shape := arguments.get("counts"), dict):
            arguments["counts"] = (_read_from_active_call, (shape["n_cells"], shape["n_genes"]))
        try:
            return self._function(**arguments)
        except NotCountsError as error:
            raise replace(error, subject=arguments["source"]) from error


def _read_from_active_call(cell_indices: IntArray) -> Any:
    return _active_call.get().read_cells(cell_indices)


class _EventStream(io.TextIOBase):
    """A text stream that emits a ``message`` event for each line or explicit flush."""

    def __init__(self, events: _EventQueue, *, is_terminal: bool) -> None:
        self._events = events
        self._is_terminal = is_terminal
        self._buffer = ""

    def write(self, text: str) -> int:
        self._buffer += text
        if text.endswith("\n"):
            self.flush()
        return len(text)

    def flush(self) -> None:
        if text := self._buffer:
            self._buffer = ""
            self._events.put({"message": text})

    def isatty(self) -> bool:
        return self._is_terminal
