"""The conditional model of a table's rows that MIDAS and iterative imputation share."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from scmend._missing.masking import get_missingness_patterns, sample_mask
from scmend._missing.tabular.denoiser import Denoiser, Prediction
from scmend._missing.tabular.encoding import ColumnEncoder
from scmend._missing.tabular.gaussian import GaussianModel, is_conditioning_tractable
from scmend._missing.training import Batch, TrainingSchedule, train_network
from scmend._utils.context import ExecutionContext
from scmend._utils.indexing import iter_slices
from scmend._utils.types import BoolArray, FloatArray, IntArray

_BATCH_SIZE = 256
_MAX_BACKGROUND_PROBABILITY = 0.3
_MAX_VALIDATION_VALUES = 2**21
_MAX_VALIDATION_ROWS = 4096
_MASKS_PER_VALIDATION_ROW = 16
_VALUE_CHUNK_SIZE = 2**19
_MAX_EM_VALUES = 2**21
_N_EM_ITERATIONS = 30
_N_BOOTSTRAP_EM_ITERATIONS = 6


@dataclass(frozen=True, eq=False)
class RowModel:
    """Predicts any entries of a row from the others, by a Gaussian model and a residual network."""

    encoder: ColumnEncoder
    gaussian: GaussianModel
    network: Denoiser
    #: (n_patterns, n_columns): the missingness patterns that training imitates.
    patterns: BoolArray

    @classmethod
    def from_values(
        cls,
        values: FloatArray,
        is_missing: BoolArray,
        kinds: list[str],
        hidden_sizes: tuple[int, ...],
        dropout_rate: float,
        rng: np.random.Generator,
        context: ExecutionContext,
    ) -> Self:
        """Fit the encoder and the Gaussian model, and create an untrained network."""
        encoder = ColumnEncoder.from_values(values, kinds)
        gaussian = GaussianModel(np.zeros(encoder.n_features, np.float32))
        features, is_unknown = _sample_em_rows(encoder, values, rng)
        if is_conditioning_tractable(is_unknown):
            gaussian = gaussian.fit_stochastic_em(
                features, is_unknown, _N_EM_ITERATIONS, rng, context
            )
        network = Denoiser(encoder, hidden_sizes, dropout_rate, rng)
        return cls(encoder, gaussian, network, get_missingness_patterns(is_missing))

    def train(
        self,
        values: FloatArray,
        is_target: BoolArray,
        is_validation: BoolArray,
        schedule: TrainingSchedule,
        rng: np.random.Generator,
        context: ExecutionContext,
    ) -> Self:
        """Return the model after training it to reconstruct the entries under ``is_target``.

        The rows under ``is_validation`` (n_rows,) are used for early stopping only.
        """
        sample_batch = partial(self._sample_batch, values, is_target)
        validation_rows = np.flatnonzero(is_validation)
        validation_size = min(
            _MAX_VALIDATION_VALUES // self.encoder.n_features + 1,
            _MAX_VALIDATION_ROWS,
            _MASKS_PER_VALIDATION_ROW * len(validation_rows),
        )
        n_batches = math.ceil(validation_size / _BATCH_SIZE)
        validation_batches = [
            sample_batch(validation_rows, math.ceil(validation_size / n_batches), rng)
            for _ in range(n_batches)
        ]
        # An improvement within the validation noise is overfitting, and would bias the draws.
        validation_noise = max(int(is_target[is_validation].sum()), 1) ** -0.5
        network = train_network(
            self.network,
            partial(sample_batch, np.flatnonzero(~is_validation), _BATCH_SIZE),
            validation_batches,
            schedule._replace(min_improvement=validation_noise),
            rng,
            context,
        )
        return replace(self, network=network)

    def bootstrap_gaussian(
        self, values: FloatArray, rng: np.random.Generator, context: ExecutionContext
    ) -> Self:
        """Refit the Gaussian model on a Bayesian bootstrap, to propagate its uncertainty."""
        if self.gaussian.precision is None:
            return self
        features, is_unknown = _sample_em_rows(self.encoder, values, rng)
        row_weights = rng.exponential(size=len(features))
        gaussian = self.gaussian.fit_stochastic_em(
            features, is_unknown, _N_BOOTSTRAP_EM_ITERATIONS, rng, context, row_weights
        )
        return replace(self, gaussian=gaussian)

    def fill(
        self,
        values: FloatArray,
        context: ExecutionContext,
        rng: np.random.Generator | None = None,
        *,
        use_mode: bool = False,
    ) -> FloatArray:
        """Replace each NaN with a point estimate, or with an independent draw if ``rng`` is set.

        With ``use_mode``, the point estimate of an ordinal value is its most probable level.
        """
        filled = values.copy()
        incomplete_rows = np.flatnonzero(np.isnan(values).any(1))
        chunk_size = _VALUE_CHUNK_SIZE // max(self.encoder.n_features, 128)
        blocks = [incomplete_rows[chunk] for chunk in iter_slices(len(incomplete_rows), chunk_size)]

        def predict_block(rows: IntArray) -> Prediction:
            block = values[rows]
            inputs = self._create_inputs(self.encoder.encode_features(block), np.isnan(block))
            return self.network.predict(*inputs)

        for rows, prediction in zip(blocks, context.map_tasks(predict_block, blocks), strict=True):
            features, variance, probabilities = prediction
            is_missing = np.isnan(values[rows])
            uniform_draws = None
            if rng is not None:
                noise = rng.standard_normal(features.shape, np.float32)
                features = features + np.sqrt(variance) * noise
                uniform_draws = rng.random(is_missing.shape, np.float32)
            estimates = self.encoder.decode_predictions(
                features, probabilities, uniform_draws, use_mode=use_mode
            )
            filled[rows] = np.where(is_missing, estimates, values[rows])
        return filled

    def _create_inputs(self, features: FloatArray, is_unknown: BoolArray) -> Batch:
        """Return the arguments of ``Denoiser.predict``."""
        mean, variance = self.gaussian.compute_conditional_moments(
            features, self.encoder.expand_mask(is_unknown)
        )
        return mean, variance, is_unknown

    def _sample_batch(
        self,
        values: FloatArray,
        is_target: BoolArray,
        candidate_rows: IntArray,
        batch_size: int,
        rng: np.random.Generator,
    ) -> Batch:
        """Return a batch of randomly masked rows for the ``Denoiser``."""
        rows = rng.choice(candidate_rows, batch_size)
        patterns = self.patterns[rng.integers(len(self.patterns), size=batch_size)]
        background_probability = rng.uniform(0, _MAX_BACKGROUND_PROBABILITY, batch_size)
        # Half of the rows get a partial pattern, as in the later steps of a draw.
        pattern_probability = np.clip(rng.uniform(0, 2, batch_size), background_probability, 1)
        target_mask = sample_mask(
            is_target[rows], patterns, rng, pattern_probability, background_probability
        )
        block = values[rows]
        features = self.encoder.encode_features(block)
        inputs = self._create_inputs(features, target_mask | np.isnan(block))
        return *inputs, target_mask, features, self.encoder.encode_classes(block)


def _sample_em_rows(
    encoder: ColumnEncoder, values: FloatArray, rng: np.random.Generator
) -> tuple[FloatArray, BoolArray]:
    """Return the features of a random subset of rows, and the mask of the missing features."""
    sample = values[rng.permutation(len(values))[: _MAX_EM_VALUES // encoder.n_features + 1]]
    return encoder.encode_features(sample), encoder.expand_mask(np.isnan(sample))
