"""Select the compute device, and import torch."""

import ctypes
import os
import sys
from importlib import import_module
from typing import Any

from scmend._utils.errors import Argument, Message
from scmend._utils.validation import check_choice

#: The torch device for dense operations, or ``None`` for the numba kernels.
type Device = str | None


def resolve_device(device: str) -> Device:
    """Validate ``device``, and return the torch device, or ``None`` for the CPU."""
    check_choice("device", device, ("auto", "cpu", "cuda"))
    # "auto" stays on the CPU: no gain is measured, and results would depend on the machine.
    return _get_cuda_device() if device == "cuda" else None


def import_torch() -> Any:
    """Import torch so that it binds to its own BLAS. The import takes about a second.

    Inside R on Linux it would bind to R's, which rounds differently and can be ten times slower.
    """
    has_global_blas = hasattr(os, "RTLD_DEEPBIND") and hasattr(ctypes.CDLL(None), "sgemm_")
    if not has_global_blas or "torch" in sys.modules:
        return import_module("torch")
    flags = sys.getdlopenflags()
    sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
    try:
        return import_module("torch")
    finally:
        sys.setdlopenflags(flags)


def get_free_gpu_memory() -> int:
    """Return the bytes that torch can still allocate on the GPU."""
    cuda = import_torch().cuda
    return cuda.mem_get_info()[0] + cuda.memory_reserved() - cuda.memory_allocated()


def _get_cuda_device() -> str:
    torch = import_torch()
    if not torch.cuda.is_available():
        msg = Message(
            t"{Argument('device', 'cuda')} requires an NVIDIA GPU, and torch {torch.__version__} "
            t"finds none. Install a CUDA build of torch, or pass {Argument('device', 'cpu')}."
        )
        raise RuntimeError(msg)
    return "cuda"
