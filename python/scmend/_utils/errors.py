"""Structured text for errors and log records, which each interface renders in its own terms.

Code raises a built-in exception, or logs, with a :class:`Message`::

    raise ValueError(Message(t"{Parameter('target_sum')} requires {Argument('scale', 'log1p')}."))

A message is a ``str`` with the Python wording. It also keeps its fields, so the command line and R
can substitute their own parameter names, syntax and index convention. Any other interpolated value,
such as a path or a gene name, is formatted as in an f-string and never rewritten.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from string.templatelib import Template, convert
from typing import Literal, Self

import numpy as np


@dataclass(frozen=True)
class Interface:
    """The names and conventions of one user interface. The defaults are Python's.

    A name that is absent from a table is rendered unchanged.
    """

    name: Literal["python", "cli", "r"] = "python"
    #: Python parameter name to this interface's, such as ``"n_jobs": "--threads"``.
    parameters: Mapping[str, str] = field(default_factory=dict)
    #: Arguments with a form of their own, such as ``("check_counts", False): "--no-check-counts"``.
    arguments: Mapping[tuple[str, object], str] = field(default_factory=dict)
    #: Public function name to this interface's, such as ``"scmend.pp.impute": "scmend impute"``.
    functions: Mapping[str, str] = field(default_factory=dict)
    #: The text between a parameter and its value.
    assignment: str = "="
    #: Formats ``None``, a bool, a number or a string as a literal.
    format_value: Callable[[object], str] = repr
    #: The index of the first row or column.
    first_index: int = 0
    #: Whether matrices are genes x cells.
    is_transposed: bool = False


PYTHON = Interface()


class Field(ABC):
    """A part of a message whose text depends on the interface."""

    @abstractmethod
    def render(self, interface: Interface) -> str:
        """Return the text of this field for ``interface``."""


class Message(str):
    """The text of an error or log record, built from a template string or from plain text.

    It can be pickled, and interpolated into another message. String operations such as ``+`` and
    f-strings return the Python wording without the fields, so combine messages in a template.
    """

    _parts: tuple[str | Field, ...]

    def __new__(cls, template: Template | str) -> Self:
        """Format the values of ``template`` now, and keep its fields for :meth:`render`."""
        parts = tuple(_iter_parts(template))
        message = super().__new__(cls, _render_parts(parts, PYTHON))
        message._parts = parts
        return message

    def render(self, interface: Interface) -> str:
        """Return the text in the names and conventions of ``interface``."""
        return _render_parts(self._parts, interface)


def _iter_parts(value: object) -> Iterator[str | Field]:
    if isinstance(value, Message):
        yield from value._parts
    elif isinstance(value, Template):
        for item in value:
            if isinstance(item, str):
                yield item
            elif item.conversion or item.format_spec:
                yield format(convert(item.value, item.conversion), item.format_spec)
            else:
                yield from _iter_parts(item.value)
    else:
        yield value if isinstance(value, Field) else format(value)


def _render_parts(parts: tuple[str | Field, ...], interface: Interface) -> str:
    return "".join(part if isinstance(part, str) else part.render(interface) for part in parts)


def format_error(error: BaseException, interface: Interface) -> str | None:
    """Return the text that ``interface`` shows for ``error``, or ``None`` for a programming error.

    An error is the user's to fix if its first argument is a :class:`Message`, or if the operating
    system reported it, as for a full disk. The caller re-raises any other with its traceback.
    """
    if error.args and isinstance(error.args[0], Message):
        return error.args[0].render(interface)
    if isinstance(error, OSError | MemoryError):
        return str(error) or type(error).__name__
    return None


@dataclass(frozen=True)
class Parameter(Field):
    """A parameter, by its name in the Python API: ``n_jobs``, ``--threads`` or ``num.threads``."""

    name: str

    def render(self, interface: Interface) -> str:
        """Return the interface's name for the parameter."""
        return interface.parameters.get(self.name, self.name)


class Value(Field):
    """A value that a parameter can take: ``None`` or ``NULL``, ``'cpu'`` or ``"cpu"``."""

    def __init__(self, value: object) -> None:
        value = value.item() if isinstance(value, np.generic) else value
        self.is_literal = type(value) in (type(None), bool, int, float, str)
        # Other objects may be large, mutable or impossible to pickle.
        self.value = value if self.is_literal else repr(value)

    def render(self, interface: Interface) -> str:
        """Return the value as a literal of the interface, or else its ``repr``."""
        return interface.format_value(self.value) if self.is_literal else str(self.value)


class Argument(Field):
    """A parameter with its value: ``scale='log1p'``, ``--scale log1p`` or ``scale = "log1p"``."""

    def __init__(self, name: str, value: object) -> None:
        self.parameter = Parameter(name)
        self.value = Value(value)

    def render(self, interface: Interface) -> str:
        """Return the argument as the user of the interface would type it."""
        if (key := (self.parameter.name, self.value.value)) in interface.arguments:
            return interface.arguments[key]
        name = self.parameter.render(interface)
        return f"{name}{interface.assignment}{self.value.render(interface)}"


@dataclass(frozen=True)
class Function(Field):
    """A public function, by its full Python name, such as ``scmend.pp.fill_missing``."""

    name: str

    def render(self, interface: Interface) -> str:
        """Return the interface's name for the function."""
        return interface.functions.get(self.name, self.name)


@dataclass(frozen=True)
class MatrixIndex(Field):
    """A row, a column or an entry of a cells x genes matrix, by zero-based indices."""

    row: int | np.integer | None = None
    column: int | np.integer | None = None

    def render(self, interface: Interface) -> str:
        """Return text such as ``row 2, column 7``, in the interface's orientation and numbering."""
        indices = (self.column, self.row) if interface.is_transposed else (self.row, self.column)
        return ", ".join(
            f"{axis} {int(index) + interface.first_index}"
            for axis, index in zip(("row", "column"), indices, strict=True)
            if index is not None
        )


@dataclass(frozen=True)
class Shape(Field):
    """The orientation of a matrix, with its size if that is given: ``1,200 cells x 30 genes``.

    Do not use it for data frames, which have the same orientation in every interface.
    """

    shape: tuple[int, int] | None = None
    axes: tuple[str, str] = ("cells", "genes")

    def render(self, interface: Interface) -> str:
        """Return the axes in the interface's order."""
        axes = list(self.axes)
        if self.shape is not None:
            axes = [f"{size:,} {axis}" for size, axis in zip(self.shape, axes, strict=True)]
        return " x ".join(reversed(axes) if interface.is_transposed else axes)


class PerInterface(Field):
    """Text that differs between interfaces in more than names, such as advice with Python code.

    The text for ``cli`` and ``r`` defaults to that for ``python``.
    """

    def __init__(
        self,
        python: Template | str,
        *,
        cli: Template | str | None = None,
        r: Template | str | None = None,
    ) -> None:
        self.messages = {
            name: Message(python if text is None else text)
            for name, text in (("python", python), ("cli", cli), ("r", r))
        }

    def render(self, interface: Interface) -> str:
        """Return the interface's own text."""
        return self.messages[interface.name].render(interface)
