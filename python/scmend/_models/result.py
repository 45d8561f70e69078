"""The per-cell parameters of a fit, from which any block of the output can be computed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from scmend._matrix import (
    CountMatrix,
    Fingerprint,
    ImputedMatrix,
    Scale,
    ValidatedCounts,
    check_scale,
    compute_cell_median,
)
from scmend._utils.devices import resolve_device
from scmend._utils.parallel import limit_blas_threads
from scmend._utils.types import AxisIndexer, BoolArray, FloatArray

if TYPE_CHECKING:
    from scmend._models.base import Model


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Cells that a model has encoded, with their counts. :meth:`Model.apply` returns one."""

    model: Model
    counts: CountMatrix
    #: Each cell's total count over the genes, of shape (n_cells,).
    library_size: FloatArray
    #: The method's per-cell parameters.
    cell_parameters: Any
    #: Identifies the counts. Its indices refer to the encoded matrix, even in a subset.
    fingerprint: Fingerprint
    #: The number of nonzero counts, or 0 if it is unknown.
    nnz: int = 0

    @classmethod
    def from_counts(cls, model: Model, counts: ValidatedCounts, cell_parameters: Any) -> Result:
        """Create the result for validated counts and their per-cell parameters."""
        return cls(
            model,
            counts.counts,
            counts.library_size,
            cell_parameters,
            counts.fingerprint,
            counts.nnz,
        )

    @cached_property
    def latent(self) -> FloatArray:
        """The latent representation, of shape (n_cells, n_latent), for neighbor graphs."""
        with limit_blas_threads():
            return self.model.get_latent(self.cell_parameters)

    @cached_property
    def median_library_size(self) -> float:
        """The median library size without empty droplets, which is the default ``target_sum``."""
        return compute_cell_median(self.library_size, self.library_size)

    def create_snapshot(self) -> Result:
        """Return a result that is isolated from later changes to the counts, or detects them."""
        return replace(self, counts=self.counts.create_snapshot(self.fingerprint))

    def to_imputed_matrix(
        self,
        *,
        estimate: str | None = None,
        scale: str | Scale = "counts",
        target_sum: float | None = None,
        filled: BoolArray | None = None,
    ) -> ImputedMatrix:
        """Return the output without computing it. Columns outside ``filled`` stay observed."""
        return ImputedMatrix(
            counts=self.counts,
            model=self.model,
            model_columns=self.fingerprint.genes.indices,
            estimate=self.model.resolve_estimate(estimate),
            # The original indices seed the draws, so a subset gets the same values.
            cell_parameters=(self.cell_parameters, self.fingerprint.cells.indices),
            scale=self._resolve_scale(scale, target_sum),
            filled=filled,
        )

    def _resolve_scale(self, scale: str | Scale, target_sum: float | None) -> Scale:
        if isinstance(scale, Scale) and target_sum is None:
            return scale
        check_scale(scale, target_sum)
        if scale == "counts":
            return Scale()
        return Scale.log1p(self.library_size, target_sum or self.median_library_size)

    def block(
        self,
        cells: AxisIndexer = None,
        genes: AxisIndexer = None,
        *,
        estimate: str | None = None,
        scale: str | Scale = "counts",
        target_sum: float | None = None,
        out: FloatArray | None = None,
        device: str = "auto",
        n_jobs: int | None = None,
    ) -> FloatArray:
        """Compute a block of the output. It is bit-identical to that slice of the whole.

        Parameters
        ----------
        cells, genes
            A slice, integer indices or a boolean mask. ``None`` selects all.
        estimate
            ``"posterior"``, ``"smooth"`` or ``"draw"``. ``None`` is the method's default.
        scale
            ``"counts"``, ``"log1p"`` or a :class:`scmend.Scale`.
        target_sum
            The library size that ``scale="log1p"`` normalizes to. ``None`` is the median.
        out
            A C-contiguous float32 array of the block's shape, to reuse.
        device
            ``"cpu"``, ``"cuda"`` or ``"auto"``. The values are the same, and are computed on the
            CPU, which writes them faster than they can be copied from a GPU.
        n_jobs
            The number of threads. ``None`` is all the cores that the process may use.

        Returns
        -------
        A float32 array of shape (n_selected_cells, n_selected_genes).

        Raises
        ------
        IndexError
            If ``cells`` or ``genes`` is out of range.
        MemoryError
            If the block does not fit in memory.

        Examples
        --------
        >>> import numpy as np, scmend
        >>> counts = np.random.default_rng(0).poisson(2, (50, 40))
        >>> result = scmend.fit(counts).apply(counts)
        >>> result.block(slice(10), [3, 7], scale="log1p").shape
        (10, 2)
        """
        resolve_device(device)
        matrix = self.to_imputed_matrix(estimate=estimate, scale=scale, target_sum=target_sum)
        return matrix.compute_block(cells, genes, out=out, n_jobs=n_jobs)

    def __repr__(self) -> str:
        return "<Result of {:,} cells x {:,} genes>".format(*self.counts.shape)
