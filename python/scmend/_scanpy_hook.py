"""Register ``scanpy.pp.impute`` in either import order, since scanpy has no plug-in hook."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_SCANPY_MODULE = "scanpy.preprocessing"


def register_with_scanpy() -> None:
    """Add ``impute`` to scanpy now if it is loaded, or else when it is."""
    if _SCANPY_MODULE in sys.modules:
        _add_impute(sys.modules[_SCANPY_MODULE])
    else:
        sys.meta_path.insert(0, _PostImportFinder())


def _add_impute(namespace: ModuleType) -> None:
    if not hasattr(namespace, "impute"):
        from scmend.pp import impute

        namespace.impute = impute  # type: ignore[attr-defined]


class _PostImportFinder:
    """A finder that loads ``scanpy.pp`` as usual, adds ``impute``, and then removes itself."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == _SCANPY_MODULE else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_add(module: ModuleType) -> None:
            execute(module)
            if self in sys.meta_path:
                # A new list, since an import in another thread may be iterating over the old one.
                sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
            _add_impute(module)

        spec.loader.exec_module = execute_and_add  # type: ignore[method-assign]
        return spec
