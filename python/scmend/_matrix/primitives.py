"""The operations that the passes of a fit apply to a block of counts, on the CPU or a device.

They default to the numba kernels, and ``torch_primitives`` registers them for a ``TorchBlock``.
Dense arguments and results are always NumPy arrays.
"""

from collections.abc import Callable
from functools import singledispatch

from scmend._kernels import csr, moments, posterior


def _create_primitive[T](kernel: Callable[..., T]) -> Callable[..., T]:
    primitive = singledispatch(kernel)
    # A task for a dask worker is pickled with a reference to this module's attribute.
    primitive.__module__ = __name__
    return primitive


add_factorial_moments = _create_primitive(moments.add_factorial_moments)
cap_values = _create_primitive(csr.cap_values)
compute_margins = _create_primitive(posterior.compute_margins)
log_normalize = _create_primitive(csr.log_normalize)
matmul = _create_primitive(csr.matmul)
matmul_transposed = _create_primitive(csr.matmul_transposed)
select_columns = _create_primitive(csr.select_columns)
sum_rows = _create_primitive(csr.sum_rows)
sum_rows_by_label = _create_primitive(csr.sum_rows_by_label)
