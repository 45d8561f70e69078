"""Compute selected genes of the output, for any cells."""

from dataclasses import replace

import numpy as np

from scmend._kernels.csr import CSRBlock, cap_values, csr_to_dense
from scmend._kernels.dropout import sample_gamma_with_mean
from scmend._kernels.output import add_excess_counts, sample_posterior
from scmend._kernels.posterior import Runs, VariableGenes, write_values
from scmend._models.thinning.dropout import DropoutCorrection
from scmend._models.thinning.parameters import CellParameters, Parameters, create_posterior_terms
from scmend._utils.types import FloatArray, IntArray


class Predictor:
    """Holds only the parameters of the selected columns, so that few genes cost little."""

    def __init__(self, parameters: Parameters, columns: IntArray, estimate: str, seed: int) -> None:
        self.columns = columns
        self.seed = seed
        self.count_cap = parameters.count_cap[columns]
        self._estimate = estimate
        self._median_library_size = parameters.median_library_size
        self._dispersion = parameters.dispersion[columns].astype(np.float32)

        indices = np.full(len(parameters.count_cap), -1)
        indices[parameters.structured.columns] = np.arange(len(parameters.structured.columns))
        selected = np.flatnonzero(indices[columns] >= 0)
        genes = parameters.structured.select_genes(indices[columns[selected]])
        genes = replace(genes, columns=selected)
        unstructured = parameters.unstructured
        self._rates = unstructured.rate[columns]
        if estimate == "posterior":
            line = unstructured.intercept[columns], unstructured.slope[columns]
        else:
            line = self._rates, np.zeros(len(columns))
        if estimate == "smooth":
            # Without dispersion, the posterior mean is the expected count.
            genes = replace(
                genes,
                dispersion=np.zeros_like(genes.dispersion),
                raking_factors=np.ones_like(genes.raking_factors),
            )
        terms = create_posterior_terms(genes, self.count_cap, *line)
        self._terms = (
            genes.terms,
            VariableGenes.from_terms(genes.terms, selected, len(columns)),
            terms._replace(rounding_multiplier=1.0) if estimate == "smooth" else terms,
        )

    def __call__(
        self,
        rows: CSRBlock,
        cells: tuple[CellParameters, IntArray],
        multipliers: FloatArray,
        out: FloatArray,
    ) -> None:
        """Write the values times ``multipliers`` to ``out``, given the cells and their indices."""
        (terms, row_factors), cell_indices = cells
        is_draw = self._estimate == "draw"
        # A draw comes from the exact posterior, which needs no ties.
        runs = Runs.from_cells(terms, terms.library_size if is_draw else self._median_library_size)
        factors = row_factors[:, 0 if self._estimate == "smooth" else 1] * multipliers[:, None]
        write_values(rows, runs, *self._terms, factors, out)
        if is_draw:
            prior = self.count_cap, self._dispersion, self._rates, terms.library_size
            sample_posterior(out, rows, *prior, self.seed, cell_indices, self.columns)
        add_excess_counts(rows, self.count_cap, multipliers, out)


class DropoutPredictor:
    """Turns the expected observed counts into estimates of the values before dropout."""

    def __init__(self, smooth: Predictor, correction: DropoutCorrection, estimate: str) -> None:
        self._smooth = smooth
        self._correction = correction
        self._estimate = estimate

    def __call__(
        self,
        rows: CSRBlock,
        cells: tuple[CellParameters, IntArray],
        multipliers: FloatArray,
        out: FloatArray,
    ) -> None:
        """Write the values times ``multipliers`` to ``out``, given the cells and their indices."""
        model = self._correction.model
        columns = self._smooth.columns
        count_cap = self._smooth.count_cap
        capped = cap_values(rows, count_cap)
        self._smooth(capped, cells, np.ones(len(out)), out)
        if self._estimate == "smooth":
            values = model.correct_means(out, columns)
        elif self._estimate == "posterior" and self._correction.keeps_counts:
            values = model.correct_counts(out, csr_to_dense(capped, len(columns)), columns)
        else:
            counts = csr_to_dense(capped, len(columns))
            values, shape = model.compute_rate_posterior(out, counts, columns)
            if self._estimate == "draw":
                sample_gamma_with_mean(values, shape, self._smooth.seed, cells[1], columns)
        np.multiply(values, multipliers[:, None], out=out)
        add_excess_counts(rows, count_cap, multipliers, out)
