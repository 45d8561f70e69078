"""The fitted parameters of the genes and of the cells."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scmend._kernels.glm import CellTerms, GeneTerms
from scmend._kernels.posterior import ROUNDING_MULTIPLIER, PosteriorTerms
from scmend._kernels.simd import pad_columns
from scmend._models.thinning.cell_encoder import CellEncoder
from scmend._models.thinning.dropout import DropoutCorrection
from scmend._models.thinning.encoder import compute_retained_fraction
from scmend._utils.types import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class StructuredGenes:
    """The genes that differ between cells or groups. Arrays have padded columns."""

    columns: IntArray
    differs_by_group: BoolArray
    terms: GeneTerms
    dispersion: FloatArray
    #: Shape (n_strata, n_genes). They multiply the posterior, so that the genes keep their totals.
    raking_factors: FloatArray

    def select_genes(self, indices: IntArray) -> StructuredGenes:
        """Return the genes at ``indices``."""

        def select(array: FloatArray) -> FloatArray:
            return pad_columns(array.take(indices, -1))

        return StructuredGenes(
            self.columns[indices],
            self.differs_by_group[indices],
            GeneTerms(*map(select, self.terms)),
            select(self.dispersion),
            select(self.raking_factors),
        )


@dataclass(frozen=True)
class UnstructuredGenes:
    """The genes that are pooled at the root. Arrays cover all columns, with rate 0 elsewhere.

    They need no dense arithmetic: the posterior is ``intercept * library_size + slope * count``.
    """

    rate: FloatArray
    dispersion: FloatArray
    #: The weight of the cell's own count in the posterior mean.
    count_weight: FloatArray
    raking_factors: FloatArray

    @cached_property
    def slope(self) -> FloatArray:
        """The coefficient of the count."""
        return self.count_weight * self.raking_factors

    @cached_property
    def intercept(self) -> FloatArray:
        """The coefficient of the library size, rounded to 8 bits as for any pooled gene."""
        mantissa, exponent = np.frexp(self.rate * (1 - self.count_weight) * self.raking_factors)
        return np.ldexp(np.rint(mantissa * 256) / 256, exponent)


def create_posterior_terms(
    genes: StructuredGenes, count_cap: FloatArray, intercept: FloatArray, slope: FloatArray
) -> PosteriorTerms:
    """Return the kernels' terms, given each column's cap and unstructured coefficients."""
    coefficients = np.delete([intercept, slope], genes.columns, 1).astype(np.float32, "C")
    return PosteriorTerms(
        genes.dispersion[None], genes.raking_factors, coefficients, count_cap, ROUNDING_MULTIPLIER
    )


@dataclass(frozen=True)
class Parameters:
    """Everything that a fit estimates, except the parameters of the training cells."""

    count_cap: FloatArray
    cell_encoder: CellEncoder
    #: Each leaf's first stratum, to which a cell's group is added. A population's last stratum
    #: is for groups that the fit did not see.
    stratum_offsets: IntArray
    structured: StructuredGenes
    unstructured: UnstructuredGenes
    #: Each column's mean count at the median library size.
    typical_count: FloatArray
    dropout_correction: DropoutCorrection | None = None

    @property
    def median_library_size(self) -> FloatArray:
        """The library size at which pooled genes are shrunk."""
        return self.typical_count.sum(keepdims=True)

    @property
    def dispersion(self) -> FloatArray:
        """Each column's dispersion around its expected counts."""
        dispersion = self.unstructured.dispersion.copy()
        columns = self.structured.columns
        dispersion[columns] = self.structured.dispersion[: len(columns)]
        return dispersion

    def reindex_genes(self, model_columns: IntArray) -> Parameters:
        """Return the parameters for other columns, given each one's column here or -1."""
        is_known = model_columns >= 0
        new_columns = np.full(len(self.count_cap), -1)
        new_columns[model_columns[is_known]] = np.flatnonzero(is_known)

        def reindex(values: FloatArray, fill_value: float = 0) -> FloatArray:
            return np.where(is_known, values[model_columns], fill_value).astype(values.dtype)

        # Library sizes now exclude the missing genes, so rates per molecule increase.
        scale = 1 / compute_retained_fraction(self.typical_count, new_columns >= 0)
        genes = self.structured
        genes = genes.select_genes(np.flatnonzero(new_columns[genes.columns] >= 0))
        genes.terms.leaf_factors[genes.terms.is_variable == 0] *= scale
        correction = self.dropout_correction
        return replace(
            self,
            count_cap=reindex(self.count_cap),
            cell_encoder=self.cell_encoder.reindex_genes(
                model_columns, new_columns, self.typical_count
            ),
            structured=replace(genes, columns=new_columns[genes.columns]),
            unstructured=UnstructuredGenes(
                reindex(self.unstructured.rate) * scale,
                reindex(self.unstructured.dispersion),
                reindex(self.unstructured.count_weight),
                reindex(self.unstructured.raking_factors, 1),
            ),
            typical_count=reindex(self.typical_count),
            dropout_correction=correction and correction.reindex_genes(model_columns),
        )


class CellParameters(NamedTuple):
    """What the output needs to know about each cell, besides its counts."""

    terms: CellTerms
    #: Shape (n_cells, 2, 2): for the smooth and the posterior estimate, the factors of the
    #: variable and the pooled genes that preserve the library size.
    row_factors: FloatArray
