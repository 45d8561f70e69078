"""Validate the arguments that several functions share."""

import math
from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from scmend._utils.errors import Field, Message, Parameter, PerInterface, Value
from scmend._utils.types import SeedLike

_MAX_LISTED_NAMES = 20


def format_names(names: Collection[object]) -> Message:
    """Format ``names`` as a comma-separated list of values, truncated if it is long."""
    if not len(names):
        return Message("none")
    first, *others = map(Value, islice(names, _MAX_LISTED_NAMES))
    template = t"{first}"
    for name in others:
        template += t", {name}"
    return Message(t"{template}, ..." if len(names) > _MAX_LISTED_NAMES else template)


def check_choice(
    parameter: str | Message,
    value: object,
    choices: Collection[object],
    error_type: Callable[[Message], Exception] = ValueError,
) -> None:
    """Raise ``error_type`` unless ``value`` is one of ``choices``, and suggest the closest one.

    ``parameter`` is the parameter's name, or a message that describes the value.
    """
    if any(isinstance(value, type(choice)) and value == choice for choice in choices):
        return
    choices_by_text = {str(choice): choice for choice in choices}
    text = t"Unknown {_to_subject(parameter)} {Value(value)}. Valid: {format_names(choices)}."
    if matches := get_close_matches(str(value), choices_by_text, n=1, cutoff=0.65):
        text += t" Did you mean {Value(choices_by_text[matches[0]])}?"
    raise error_type(Message(text))


def validate_columns(parameter: str, names: Any, available: Collection[object]) -> list[str]:
    """Return ``None``, one column name or several as a list of distinct names.

    Raise ``KeyError`` unless all of them are ``available``.
    """
    if names is None:
        return []
    is_single = isinstance(names, str) or not isinstance(names, Iterable)
    columns = [names] if is_single else list(names)
    for name in columns:
        check_choice(Message(t"{Parameter(parameter)} column"), name, available, KeyError)
    return list(dict.fromkeys(columns))


def check_number(
    parameter: str | Message,
    value: object,
    minimum: float,
    maximum: float = math.inf,
    *,
    integer: bool = False,
) -> None:
    """Raise ``ValueError`` unless ``value`` is a finite number from ``minimum`` to ``maximum``.

    With ``integer``, it must have no fractional part; a float is accepted, since R passes numbers
    as doubles. ``parameter`` is as in :func:`check_choice`.
    """
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    number = float(value) if is_number else math.nan  # type: ignore[arg-type]
    is_in_range = math.isfinite(number) and minimum <= number <= maximum
    if is_in_range and (number.is_integer() or not integer):
        return
    expected = "an integer" if integer else "a number"
    bounds = f"from {minimum:g} to {maximum:g}" if maximum < math.inf else f">= {minimum:g}"
    raise ValueError(
        Message(t"{_to_subject(parameter)} must be {expected} {bounds}; got {Value(value)}.")
    )


def _to_subject(parameter: str | Message) -> Field | Message:
    return parameter if isinstance(parameter, Message) else Parameter(parameter)


def create_rng(rng: SeedLike) -> np.random.Generator:
    """Return a NumPy generator for the seed ``rng``, or ``rng`` itself if it is a generator."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        alternatives = PerInterface(", a numpy.random.Generator or None", cli="", r=" or NULL")
        msg = Message(
            t"{Parameter('rng')} must be a non-negative integer{alternatives}; got {Value(rng)}."
        )
        raise type(error)(msg) from error
