"""The trained network that maps a cell's counts to its latent vector."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scmend._kernels.csr import CSRBlock, take_rows
from scmend._kernels.glm import LogLinearLayer, sum_padded_rows
from scmend._kernels.moments import compute_log_moments
from scmend._kernels.neural import compute_silu
from scmend._kernels.simd import pad_columns
from scmend._matrix.primitives import log_normalize, matmul
from scmend._models.thinning.hyperparameters import HYPERPARAMETERS as HP
from scmend._utils.indexing import get_evenly_spaced_indices
from scmend._utils.types import BoolArray, FloatArray, IntArray

_N_MISSING_GENE_ITERATIONS = 4
_N_JACOBIAN_CELLS = 100


def build_features(components: FloatArray, library_size: FloatArray) -> FloatArray:
    """Return the network's input before standardization: components and log library size."""
    return np.column_stack([components, np.log1p(library_size)]).astype(np.float32)


def compute_retained_fraction(abundance: FloatArray, is_retained: BoolArray) -> float:
    """Return the fraction of ``abundance`` in the retained genes; exactly 1 if all are."""
    return 1 - float(abundance[~is_retained].sum() / max(float(abundance.sum()), 1e-300))


def compute_loading_covariance(decoder_weights: FloatArray) -> FloatArray:
    """Return the covariance (k, k) of the decoder weights across genes."""
    return np.atleast_2d(np.cov(decoder_weights, bias=True, dtype=np.float64))


@dataclass(frozen=True)
class Encoder:
    """A network with one hidden SiLU layer on principal components, and its softmax decoder."""

    #: The columns of the input genes; -1 for those that the counts lack.
    columns: IntArray
    target_sum: float
    basis: FloatArray
    feature_mean: FloatArray
    feature_std: FloatArray
    hidden_weights: FloatArray
    hidden_bias: FloatArray
    latent_weights: FloatArray
    #: Shape (k, n_input_genes + 1). The last column is the sum of all other genes.
    decoder_weights: FloatArray
    decoder_bias: FloatArray
    #: Maps latent vectors to the embedding.
    metric: FloatArray
    #: The fraction of the other genes' counts that is in the columns of the counts.
    other_coverage: float = 1.0

    @classmethod
    def create_constant(cls) -> Encoder:
        """Return the encoder without input genes, which maps every cell to the origin."""
        vector = np.zeros(1, np.float32)
        matrix = np.zeros((1, 1), np.float32)
        return cls(
            columns=np.zeros(0, np.int64),
            target_sum=1.0,
            basis=matrix[:0, :0],
            feature_mean=vector,
            feature_std=vector + 1,
            hidden_weights=matrix,
            hidden_bias=vector,
            latent_weights=matrix,
            decoder_weights=matrix,
            decoder_bias=vector,
            metric=matrix,
        )

    def reindex_genes(self, new_columns: IntArray, abundance: FloatArray) -> Encoder:
        """Return the encoder for counts that have gene j in ``new_columns[j]``, or lack it (-1)."""
        is_other = ~np.isin(np.arange(len(new_columns)), self.columns)
        coverage = compute_retained_fraction(abundance[is_other], new_columns[is_other] >= 0)
        columns = np.where(self.columns < 0, -1, new_columns[self.columns])
        return replace(self, columns=columns, other_coverage=self.other_coverage * coverage)

    def encode(self, rows: CSRBlock, library_size: FloatArray) -> FloatArray:
        """Return the latent vectors (n_cells, k) of the counts of the input genes.

        Missing genes are not zeros: they iteratively get the values that the decoder predicts.
        """
        if self._coverage is None:
            return self._forward(self._project(rows, library_size), library_size)
        missing = np.flatnonzero(self.columns < 0)
        latent = np.zeros((len(library_size), len(self.decoder_weights)), np.float32)
        for _ in range(_N_MISSING_GENE_ITERATIONS):
            exposure, rates = self._compute_rates(latent, library_size)
            full_size = exposure * sum_padded_rows(rates)
            mean = rates[:, missing] * exposure[:, None]
            # The mean log of a Poisson count, with a positive count at its conditional mean.
            detection = -np.expm1(-mean)
            scale = self.target_sum / np.maximum(full_size, 1)[:, None]
            logs = detection * np.log1p(scale * mean / np.maximum(detection, 1e-30))
            components = self._project(rows, full_size) + logs @ self.basis[missing]
            latent = self._forward(components, full_size)
        return latent

    def compute_exposure(self, latent: FloatArray, library_size: FloatArray) -> FloatArray:
        """Return each cell's library size over its softmax denominator."""
        return self._compute_rates(latent, library_size)[0]

    def decode(self, latent: FloatArray, library_size: FloatArray, out: FloatArray) -> None:
        """Write the expected counts of the input genes to ``out``."""
        exposure, rates = self._compute_rates(latent, library_size)
        np.multiply(rates[:, : len(self.columns)], exposure[:, None], out=out)

    def compute_self_covariance(self, rows: CSRBlock, library_size: FloatArray) -> FloatArray:
        """Return the sampling covariance (n_input_genes, k) of counts and latent vectors.

        It is summed over the cells, which must be similar. For a Poisson count y,
        cov(y, f(y)) = E[y (f(y) - f(y - 1))], and the network is linearized.
        """
        scale = self.target_sum / np.maximum(library_size, 1)
        sums = compute_log_moments(rows, scale, len(self.columns))[:, -1]
        cells = get_evenly_spaced_indices(len(library_size), _N_JACOBIAN_CELLS)
        components = self._project(take_rows(rows, cells), library_size[cells])
        slopes = self._compute_hidden_units(components, library_size[cells])[1]
        slope = slopes.sum(0) / max(len(cells), 1)
        jacobian = (self.hidden_weights / self.feature_std[:, None] * slope) @ self.latent_weights
        return sums[:, None].astype(np.float32) * (self.basis @ jacobian[:-1])

    def _project(self, rows: CSRBlock, library_size: FloatArray) -> FloatArray:
        logs = log_normalize(rows, self.target_sum / np.maximum(library_size, 1))
        return matmul(logs, self.basis)

    def _compute_hidden_units(
        self, components: FloatArray, library_size: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the activations of the hidden layer, and their derivatives."""
        features = (build_features(components, library_size) - self.feature_mean) / self.feature_std
        # Barcodes that are shallower than any training cell are shrunk to the mean cell.
        min_library_size = self.target_sum * HP.min_relative_library_size
        features *= np.minimum(library_size / min_library_size, 1)[:, None] ** 2
        inputs = features @ self.hidden_weights
        inputs += self.hidden_bias
        return compute_silu(inputs)

    def _forward(self, components: FloatArray, library_size: FloatArray) -> FloatArray:
        return self._compute_hidden_units(components, library_size)[0] @ self.latent_weights

    def _compute_rates(
        self, latent: FloatArray, library_size: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the exposures, and the softmax numerators."""
        rates = self._decoder.predict(latent)
        covered = rates if self._coverage is None else rates * self._coverage
        return (library_size / sum_padded_rows(covered)).astype(np.float32), rates

    @cached_property
    def _coverage(self) -> FloatArray | None:
        """The fraction of each decoder output that is in the counts; ``None`` if all are 1."""
        coverage = np.append(self.columns >= 0, self.other_coverage)
        return None if (coverage == 1).all() else pad_columns(coverage)

    @cached_property
    def _decoder(self) -> LogLinearLayer:
        return LogLinearLayer(self.decoder_weights, self.decoder_bias)
