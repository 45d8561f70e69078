"""Resolve scanpy's keywords ``use``, ``out``, ``mask`` and ``batch``, and our names for them."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from anndata import AnnData
from anndata.acc import A, AdRef, GraphAcc, LayerAcc, MetaAcc, MultiAcc, RefAcc

from scmend._utils.errors import Message, Parameter, Value
from scmend._utils.types import BoolArray

type Columns = AdRef | str | Sequence[AdRef | str]
type GeneMask = AdRef | str | Sequence[str] | BoolArray
#: The name of a layer; ``A.X`` for X itself; or ``None`` for the function's default input.
type LayerKey = LayerAcc | str | None

#: scanpy's keywords, whose strings are always accessors, and their values if they are not passed.
_SCANPY_DEFAULTS = {"use": None, "out": False, "mask": None, "batch": "auto"}


def resolve_keyword(data: object, attribute: str, *, default: Any = None, **spellings: Any) -> Any:
    """Return the key in ``data.<attribute>`` that one of the ``spellings`` of an option refers to.

    ``spellings`` are arguments by parameter name: scanpy's, ours with its ``default``, or both.
    A list or tuple gives one of keys. ``use="X"`` gives ``A.X``, ``out=True`` gives ``default``,
    and a value that refers to nothing, such as a boolean mask, is returned unchanged.

    Raise ``TypeError`` if two spellings are passed, or an accessor refers to another attribute.
    """
    passed = {
        parameter: value
        for parameter, value in spellings.items()
        if not _is_same(value, _SCANPY_DEFAULTS.get(parameter, default))
    }
    if len(passed) > 1:
        first, second = map(Parameter, passed)
        raise TypeError(Message(t"Pass either {first} or {second}, not both."))
    if not passed or passed.get("out") is True:
        return default
    ((parameter, value),) = passed.items()
    if isinstance(value, list | tuple) and attribute != "var":
        return type(value)(_resolve_key(data, attribute, parameter, item) for item in value)
    return _resolve_key(data, attribute, parameter, value)


def _is_same(value: object, default: object) -> bool:
    return type(value) is type(default) and value == default


def _resolve_key(data: object, attribute: str, parameter: str, value: Any) -> Any:
    is_scanpy_keyword = parameter in _SCANPY_DEFAULTS
    accessor = value
    if isinstance(value, str):
        # Our own parameters take keys, which may contain a period.
        is_key = isinstance(data, AnnData) and value in getattr(data, attribute)
        if not is_scanpy_keyword and (is_key or not value.startswith(f"{attribute}.")):
            return value
        if value == "X" or value.startswith(f"{attribute}."):
            with suppress(ValueError):
                accessor = A.resolve(value)
    elif not isinstance(value, AdRef | RefAcc) and parameter not in ("use", "out"):
        return value
    match accessor:
        case LayerAcc(k=key, scope=None) if attribute == "layers":
            return _resolve_x(parameter) if key is None else key
        case MultiAcc(dim="obs", k=key, scope=None) if attribute == "obsm":
            return key
        case GraphAcc(dim="obs", k=key, scope=None) if attribute == "obsp":
            return key
        case AdRef(MetaAcc(dim=dim, scope=None), str(key)) if attribute == dim:
            return key
    name = value if isinstance(value, str) and value.isidentifier() and value != "X" else "name"
    actual = Value(value) if isinstance(value, str | AdRef | RefAcc) else type(value).__name__
    msg = (
        t"{Parameter(parameter)} must refer to an entry of {attribute}, as in "
        t"'{attribute}.{name}' or A.{attribute}[{name!r}]; got {actual}."
    )
    raise TypeError(Message(msg))


def _resolve_x(parameter: str) -> LayerAcc:
    if parameter in ("out", "key_added", "keys_added"):
        msg = (
            t"{Parameter(parameter)} cannot be X, which may hold the only copy of the counts. "
            t"Write to a layer, as in out='layers.name', and assign that to adata.X."
        )
        raise ValueError(Message(msg))
    return A.X


def get_layer_name(layer: LayerKey) -> str | None:
    """Return the name of a layer, or ``None`` for X and for the default input."""
    return None if isinstance(layer, LayerAcc) else layer
