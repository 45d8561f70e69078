"""Numba kernels.

Each kernel is serial and releases the GIL. Callers run them on row blocks in a thread pool, so
they are safe in any thread and no result depends on the number of threads.

Kernels do not check bounds. A padded matrix is float32 and C-contiguous, with a multiple of
``SIMD_WIDTH`` columns; see ``simd.pad_columns``.
"""
