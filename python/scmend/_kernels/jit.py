"""Decorators that set numba's compilation and cache options for all kernels."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from scmend._kernels.compiler import KernelCompiler

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": KernelCompiler}


def _hash_kernel_sources() -> str:
    """Return a digest of numba's version and of every source file in this package."""
    digest = hashlib.sha256(numba.__version__.encode())
    for path in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


_SOURCE_DIGEST = _hash_kernel_sources()


class _KernelCacheImpl(CompileResultCacheImpl):
    """Keys the cache on all kernel sources; numba ignores helpers in other files."""

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        # numba writes its index before the machine code. With the digest only in the index, a
        # failed write would leave a valid index that refers to stale code.
        return super().get_filename_base(f"{fullname}-{_SOURCE_DIGEST}", abiflags)


class _KernelCache(FunctionCache):
    """Treats an I/O error, such as an exceeded quota, as a cache miss."""

    _impl_class = _KernelCacheImpl

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # numba would also import all its implementations, which only a compilation needs.
        rtsys.initialize(target_context)
        with suppress(OSError):
            return self._load_overload(signature, target_context)
        return None

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compile_result)


def jit_kernel[F: Callable[..., object]](function: F) -> F:
    """Compile a function that Python calls, and cache it on disk if that is possible.

    ``fastmath`` is off, so that a value does not depend on its index in a vectorized loop.
    """
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)  # noqa: TID251
    # numba raises RuntimeError if none of its cache directories is writable.
    with suppress(RuntimeError):
        dispatcher._cache = _KernelCache(function)
    return cast("F", dispatcher)


def jit_inline[F: Callable[..., object]](function: F) -> F:
    """Compile a small function into each kernel that calls it. Python calls it uncompiled."""
    return cast("F", register_jitable(forceinline=True, **_OPTIONS)(function))
