"""Recover the expression behind single-cell RNA counts.

Attributes are imported on first use, so that importing the package is fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from scmend._scanpy_hook import register_with_scanpy
from scmend._utils.version import VERSION

if TYPE_CHECKING:
    from scmend import get, pl, pp, r, tl
    from scmend._fit import fit
    from scmend._io.writing import write
    from scmend._matrix import ChangedCountsError, NotCountsError, Scale
    from scmend._models import Model, Result, load
    from scmend._report import report
    from scmend._simulate import simulate

__version__ = VERSION
__all__ = [
    "ChangedCountsError",
    "Model",
    "NotCountsError",
    "Result",
    "Scale",
    "fit",
    "get",
    "load",
    "pl",
    "pp",
    "r",
    "report",
    "simulate",
    "tl",
    "write",
]

_MODULE_BY_NAME = {
    "ChangedCountsError": "_matrix",
    "Model": "_models",
    "NotCountsError": "_matrix",
    "Result": "_models",
    "Scale": "_matrix",
    "fit": "_fit",
    "load": "_models",
    "report": "_report",
    "simulate": "_simulate",
    "write": "_io.writing",
}


def __getattr__(name: str) -> Any:
    if name in _MODULE_BY_NAME:
        return getattr(import_module(f"scmend.{_MODULE_BY_NAME[name]}"), name)
    if name in __all__:
        return import_module(f"scmend.{name}")
    msg = f"module 'scmend' has no attribute {name!r}"
    raise AttributeError(msg)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


register_with_scanpy()
