"""The denoising autoencoder for tables, which corrects the Gaussian model's estimates."""

from itertools import pairwise
from typing import NamedTuple, override

import numpy as np

from scmend._kernels.gaussian import compute_class_probabilities
from scmend._missing.tabular.encoding import ColumnEncoder
from scmend._missing.training import Batch, Network, normalize_mask
from scmend._neural import Backward, Dropout, Layer, Linear, Sequential, SiLU
from scmend._utils.types import BoolArray, FloatArray

_MAX_Z_SCORE = 8.0
_MAX_LOG_VARIANCE_RATIO = 6


class Prediction(NamedTuple):
    """The conditional distribution of each row's unknown entries."""

    #: (n_rows, n_features)
    mean: FloatArray
    variance: FloatArray
    #: (n_rows, n_classes): zero for the columns that are known.
    class_probabilities: FloatArray


class Denoiser(Network):
    """Predicts a mean and a variance for each feature, and a probability for each class.

    Before training, it returns the Gaussian model's conditional moments, and class probabilities
    from linear discriminant analysis. Means are fitted by least squares, independently of the
    predicted variances. Variances and class probabilities are fitted by maximum likelihood.

    A batch has the arguments of :meth:`predict`, the mask of the targets (n_rows, n_columns), and
    their features and classes.
    """

    def __init__(
        self,
        encoder: ColumnEncoder,
        hidden_sizes: tuple[int, ...],
        dropout_rate: float,
        rng: np.random.Generator,
    ) -> None:
        layers: list[Layer] = []
        for sizes in pairwise((encoder.n_features + encoder.n_columns, *hidden_sizes)):
            layers += [Linear(*sizes, rng, is_first=not layers), SiLU(), Dropout(dropout_rate)]
        n_outputs = 2 * encoder.n_features + len(encoder.class_columns)
        self.layers = Sequential(
            *layers, Linear(hidden_sizes[-1], n_outputs, rng).zero_initialize()
        )

        features = encoder.class_features
        self._encoder = encoder
        self._is_numeric = np.isnan(encoder.one_hot_levels)
        feature_values = np.where(self._is_numeric[features], encoder.class_levels, 1)
        centered = feature_values - encoder.scaler.center[features]
        self._class_z_scores = centered / encoder.scaler.scale[features]
        self._log_priors = np.log(encoder.class_frequencies).astype(np.float32)
        self._class_offsets = np.searchsorted(encoder.class_columns, range(encoder.n_columns + 1))

    def predict(
        self, gaussian_mean: FloatArray, gaussian_variance: FloatArray, is_unknown: BoolArray
    ) -> Prediction:
        """Predict the entries under ``is_unknown`` (n_rows, n_columns): the missing and masked."""
        prediction, _, _ = self._run_forward(gaussian_mean, gaussian_variance, is_unknown)
        return prediction

    def _run_forward(
        self,
        gaussian_mean: FloatArray,
        gaussian_variance: FloatArray,
        is_unknown: BoolArray,
        rng: np.random.Generator | None = None,
    ) -> tuple[Prediction, BoolArray, Backward]:
        """Return the prediction, the mask of unclipped variances, and the layers' backward pass."""
        inputs = np.hstack([gaussian_mean.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE), is_unknown])
        outputs, backward = self.layers(inputs, rng)
        n_features = self._encoder.n_features
        mean_shift, log_variance_ratio, logits = np.split(outputs, [n_features, 2 * n_features], 1)
        clipped = log_variance_ratio.clip(-_MAX_LOG_VARIANCE_RATIO, _MAX_LOG_VARIANCE_RATIO)
        prediction = Prediction(
            gaussian_mean + mean_shift * np.sqrt(gaussian_variance),
            gaussian_variance * np.exp(clipped),
            compute_class_probabilities(
                logits + self._log_priors,
                gaussian_mean,
                gaussian_variance,
                np.ascontiguousarray(is_unknown),
                self._class_offsets,
                self._encoder.class_features,
                self._class_z_scores,
            ),
        )
        return prediction, clipped == log_variance_ratio, backward

    def _get_loss_weights(self, target_mask: BoolArray) -> tuple[FloatArray, FloatArray]:
        """Return the weights of the features and of the classes in a mean over ``target_mask``."""
        weights = normalize_mask(target_mask)
        feature_weights = weights.take(self._encoder.feature_columns, 1) * self._is_numeric
        return feature_weights, weights.take(self._encoder.class_columns, 1)

    @override
    def compute_gradients(self, batch: Batch, rng: np.random.Generator) -> None:
        gaussian_mean, gaussian_variance, is_unknown, target_mask, features, classes = batch
        prediction, is_unclipped, backward = self._run_forward(
            gaussian_mean, gaussian_variance, is_unknown, rng
        )
        feature_weights, class_weights = self._get_loss_weights(target_mask)
        errors = prediction.mean - features
        gradients = [
            2 * errors / np.sqrt(gaussian_variance) * feature_weights,
            (1 - errors**2 / prediction.variance) / 2 * is_unclipped * feature_weights,
            (prediction.class_probabilities - classes) * class_weights,
        ]
        backward(np.hstack(gradients))

    @override
    def compute_validation_loss(self, batch: Batch) -> float:
        gaussian_mean, gaussian_variance, is_unknown, target_mask, features, classes = batch
        mean, variance, probabilities = self.predict(gaussian_mean, gaussian_variance, is_unknown)
        feature_weights, class_weights = self._get_loss_weights(target_mask)
        squared_errors = (mean - features) ** 2
        losses = (
            squared_errors / gaussian_variance + (squared_errors / variance + np.log(variance)) / 2
        )
        is_target = classes & (class_weights > 0)
        log_likelihood = np.log(probabilities[is_target]) @ class_weights[is_target]
        return float((losses * feature_weights).sum() - log_likelihood)
