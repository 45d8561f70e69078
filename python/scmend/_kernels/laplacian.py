"""Steps of the preconditioned conjugate gradient method for a graph Laplacian.

Dense matrices have shape (n_cells, n_classes), padded to a multiple of ``SIMD_WIDTH`` columns.
``preconditioner`` is a diagonal, of shape (n_cells,).
"""

from scmend._kernels.csr import CSRBlock, project_row
from scmend._kernels.jit import jit_kernel
from scmend._kernels.simd import SIMD_WIDTH, fma, lane_sum, load, store
from scmend._utils.types import FloatArray


@jit_kernel
def update_direction(
    direction: FloatArray, gradient: FloatArray, preconditioner: FloatArray, beta: float
) -> float:
    """Set ``direction`` to ``beta * direction - preconditioner * gradient``.

    Return the directional derivative, its inner product with ``gradient``.
    """
    assert direction.shape[1] % SIMD_WIDTH == 0
    slope = 0.0
    for i in range(len(preconditioner)):
        for j in range(0, direction.shape[1], SIMD_WIDTH):
            row_gradient = load(gradient, i, j)
            new_direction = load(direction, i, j) * beta - row_gradient * preconditioner[i]
            store(direction, i, j, new_direction)
            slope += lane_sum(new_direction * row_gradient)
    return slope


@jit_kernel
def multiply_laplacian(
    adjacency: CSRBlock, start: int, degree: FloatArray, values: FloatArray, out: FloatArray
) -> float:
    """Write rows of ``L @ values`` to ``out``, for the rows ``adjacency`` that begin at ``start``.

    Return the contribution of these rows to ``trace(values.T @ L @ values)``.
    """
    assert values.shape[1] % SIMD_WIDTH == 0
    trace = 0.0
    for row in range(len(adjacency.indptr) - 1):
        i = start + row
        entries = slice(adjacency.indptr[row], adjacency.indptr[row + 1])
        project_row(adjacency.indices[entries], adjacency.data[entries], values, out, i)
        for j in range(0, values.shape[1], SIMD_WIDTH):
            product = load(values, i, j) * degree[i] - load(out, i, j)
            store(out, i, j, product)
            trace += lane_sum(product * load(values, i, j))
    return trace


@jit_kernel
def take_step(
    values: FloatArray,
    gradient: FloatArray,
    direction: FloatArray,
    hessian_vector_product: FloatArray,
    preconditioner: FloatArray,
    step_size: float,
) -> tuple[float, float]:
    """Move ``values`` by ``step_size * direction``, and update ``gradient``, both in place.

    Return the preconditioned inner products of the new gradient with itself and with the old one.
    """
    assert values.shape[1] % SIMD_WIDTH == 0
    squared_norm = 0.0
    inner_product = 0.0
    for i in range(len(preconditioner)):
        for j in range(0, values.shape[1], SIMD_WIDTH):
            store(values, i, j, fma(load(direction, i, j), step_size, load(values, i, j)))
            old_gradient = load(gradient, i, j)
            new_gradient = fma(load(hessian_vector_product, i, j), step_size, old_gradient)
            store(gradient, i, j, new_gradient)
            squared_norm += preconditioner[i] * lane_sum(new_gradient * new_gradient)
            inner_product += preconditioner[i] * lane_sum(new_gradient * old_gradient)
    return squared_norm, inner_product
