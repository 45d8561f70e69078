"""The torch back end of the primitive ``compute_margins``; see ``_kernels/posterior.py``."""

import numpy as np
import torch
from torch import Tensor

from scmend._kernels.glm import CellTerms, GeneTerms
from scmend._kernels.posterior import PosteriorTerms, Runs, VariableGenes, compute_row_factors
from scmend._kernels.simd_math import MAX_EXPONENT
from scmend._matrix.torch_primitives import (
    TorchBlock,
    add_to_host,
    register_primitive,
    sum_by_index,
    sum_segments,
)
from scmend._utils.indexing import iter_slices
from scmend._utils.tree_utils import tree_take
from scmend._utils.types import FloatArray, IntArray

#: The number of dense values in a tile. With smaller tiles, launch overhead slows a fit.
_TILE_SIZE = 2**27


class _MarginAccumulator:
    """The gene terms of some strata on the device, and the totals of the tiles so far."""

    def __init__(
        self,
        block: TorchBlock,
        strata: IntArray,
        genes: GeneTerms,
        variable: VariableGenes,
        terms: PosteriorTerms,
    ) -> None:
        upload = block.upload
        self._loadings = upload(genes.loadings)
        self._is_variable = upload(genes.is_variable)
        self._leaf_factors = upload(genes.leaf_factors)
        self._group_factors = upload(genes.group_factors[strata])
        self._raking_factors = upload(terms.raking_factors[strata])
        self._dispersion = upload(terms.dispersion)
        self._rounding_multiplier = terms.rounding_multiplier
        self._count_cap = upload(terms.count_cap)
        self._rate_indices = upload(variable.rate_indices.astype(np.int64))
        coefficients = terms.unstructured_coefficients
        n_padding = variable.offset - genes.loadings.shape[1] - coefficients.shape[1]
        self._unstructured_coefficients = upload(np.pad(coefficients, [(0, 0), (0, n_padding)]))
        self.totals = upload(np.zeros((len(strata), variable.offset)))

    def _compute_run_terms(
        self, leaf: Tensor, stratum: Tensor, reference_size: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return each run's mean factors, its sum of pooled means, and its rates and slopes."""
        factors = self._leaf_factors[leaf] * self._group_factors[stratum]
        means = factors * (1 - self._is_variable[leaf])
        odds = self._dispersion * means * reference_size
        rates = self._raking_factors[stratum] * means / (1 + odds)
        split = rates * self._rounding_multiplier
        rates = split - (split - rates)
        structured = torch.stack([rates, rates * self._dispersion * reference_size])
        unstructured = self._unstructured_coefficients[:, None].expand(-1, len(leaf), -1)
        return factors - means, means.sum(1), torch.cat([structured, unstructured], 2)

    def add_tile(
        self, rows: TorchBlock, cells: CellTerms, reference_size: float, max_row_factor: float
    ) -> FloatArray:
        """Add the cells to ``totals``, and return their row sums."""
        upload = rows.upload
        n_strata, width = self.totals.shape
        keys, run = map(
            upload, np.unique(cells.leaf * n_strata + cells.stratum, return_inverse=True)
        )
        stratum = upload(cells.stratum)
        factors, pooled_mean, (rates, slopes) = self._compute_run_terms(
            keys // n_strata, keys % n_strata, reference_size
        )
        values = (upload(cells.latent) @ self._loadings).clamp_(-MAX_EXPONENT, MAX_EXPONENT).exp_()
        values.mul_(upload(cells.exposure[:, None])).mul_(factors[run])
        variable_mean = values.sum(1)
        values.div_(torch.addcmul(values.new_ones(()), values, self._dispersion))
        values.mul_(self._raking_factors[stratum])

        cell = rows.get_row_indices()
        gene = self._rate_indices[rows.indices]
        counts = rows.data.minimum(self._count_cap[rows.indices])
        pooled_terms = slopes[run[cell], gene] * counts
        variable_terms = torch.zeros_like(counts)
        if n_structured := values.shape[1]:
            column = gene.clamp(max=n_structured - 1)
            variable_terms = values[cell, column] * self._dispersion[0, column] * counts
            variable_terms *= gene < n_structured
        library_size = upload(cells.library_size)
        sums = (
            variable_mean,
            pooled_mean[run] * library_size,
            values.sum(1) + sum_segments(rows.indptr, variable_terms),
            rates.sum(1)[run] * library_size + sum_segments(rows.indptr, pooled_terms),
        )
        row_sums = torch.stack(sums, 1).cpu().numpy()

        row_factors = compute_row_factors(
            cells.library_size, row_sums[:, 2], row_sums[:, 3], max_row_factor
        )
        variable_factor, pooled_factor = upload(np.minimum(row_factors, 1e30), torch.float32)
        indicators = stratum == upload(np.arange(n_strata)[:, None])
        self.totals[:, :n_structured] += (indicators * variable_factor) @ values
        run_weights = sum_by_index(run, pooled_factor * library_size, len(keys))
        self.totals.index_add_(0, keys % n_strata, rates * run_weights[:, None])
        increases = variable_terms * variable_factor[cell] + pooled_terms * pooled_factor[cell]
        self.totals.view(-1).index_add_(0, stratum[cell] * width + gene, increases.double())
        return row_sums.reshape(-1, 2, 2)


@register_primitive
def compute_margins(
    block: TorchBlock,
    runs: Runs,
    genes: GeneTerms,
    variable: VariableGenes,
    terms: PosteriorTerms,
    max_row_factor: float,
    labels: IntArray,
    totals: FloatArray,
) -> FloatArray:
    """Return the row sums, and add to ``totals``, for runs with one reference size."""
    cells = tree_take(runs.cells, np.argsort(runs.indices))
    accumulator = _MarginAccumulator(block, np.unique(cells.stratum), genes, variable, terms)
    cells = cells._replace(stratum=labels)
    row_sums = [
        accumulator.add_tile(
            block.slice_rows(rows.start, rows.stop),
            tree_take(cells, rows),
            float(runs.reference_size[0]),
            max_row_factor,
        )
        for rows in iter_slices(len(labels), _TILE_SIZE // max(variable.offset, len(totals)))
    ]
    add_to_host(totals, accumulator.totals)
    return np.concatenate(row_sums)
