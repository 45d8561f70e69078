"""A convolutional autoencoder (Jang et al. 2020) for records, such as a day's activity counts."""

import math
from functools import partial
from itertools import pairwise
from typing import override

import numpy as np
from scipy import ndimage

from scmend._missing.base import Imputer
from scmend._missing.interpolation import compute_column_means, interpolate_rows
from scmend._missing.masking import sample_mask, sample_validation_rows
from scmend._missing.scaler import Scaler
from scmend._missing.time_series.windows import SlidingWindows
from scmend._missing.training import (
    Batch,
    Network,
    TrainingSchedule,
    normalize_mask,
    train_network,
)
from scmend._neural import Backward, Convolution, Linear, ReLU, Sequential, Upsampling
from scmend._utils.context import ExecutionContext
from scmend._utils.types import BoolArray, FloatArray, IntArray

#: The widths, in time points, of the moving averages that are interpolated across each gap.
_SMOOTHING_WIDTHS = (5, 17, 65)
_N_INPUT_CHANNELS = 6 + len(_SMOOTHING_WIDTHS)
_HIDDEN_CHANNELS = (16, 24, 32, 32, 32)
_KERNEL_SIZE = 5
_MAX_WINDOW_LENGTH = 720
_VALUES_PER_BATCH = 5760
_N_VALIDATION_BATCHES = 48
#: Patterns are combined until they mask about this fraction of a training window.
_MASKED_FRACTION = 0.2
_MAX_COMBINED_PATTERNS = 8
#: Adjacent records are often one person's days, so the validation split takes blocks of rows.
_VALIDATION_BLOCK_SIZE = 14
_SCHEDULE = TrainingSchedule(
    learning_rate=3e-3, weight_decay=0.1, steps_per_epoch=50, max_epochs=30, n_iter_no_change=5
)


def _create_channels(windows: FloatArray, is_known: BoolArray, profile: FloatArray) -> FloatArray:
    """Return the network's input (n_windows, length, n_channels), with the profile first."""
    mask = is_known.astype(np.float32)
    known = np.where(is_known, windows, 0)
    size_factor = (known.sum(1) + 1) / ((profile * mask).sum(1) + 1)
    channels = [profile, known, np.sqrt(known), known > 0, mask, size_factor[:, None]]
    for width in _SMOOTHING_WIDTHS:
        sums, weights = ndimage.uniform_filter1d([known, mask], width, mode="constant")
        channels.append(sums / np.maximum(weights, 1 / width))
    channels[6:] = interpolate_rows(np.stack(channels[6:]), is_known)
    return np.stack(np.broadcast_arrays(*channels), 2)


class _ConvAutoencoder(Network):
    """A one-dimensional U-Net that corrects the mean profile plus a regression on the channels.

    A batch has the channels, the values (n_windows, length), and the mask of the targets.
    """

    def __init__(self, rng: np.random.Generator) -> None:
        channel_pairs = list(pairwise((_N_INPUT_CHANNELS, *_HIDDEN_CHANNELS)))
        create_convolution = partial(Convolution, rng=rng, size=_KERNEL_SIZE)
        self.encoder = [
            Sequential(create_convolution(*pair, stride=2, is_first=level == 0), ReLU())
            for level, pair in enumerate(channel_pairs)
        ]
        n_latent = _HIDDEN_CHANNELS[-1]
        self.bottleneck = Sequential(create_convolution(n_latent, n_latent), ReLU())
        self.decoder = [Upsampling(n_inner, n_outer, rng) for n_outer, n_inner in channel_pairs[1:]]
        self.output_layer = Upsampling(_HIDDEN_CHANNELS[0], 1, rng)
        self.output_layer.convolution.linear.zero_initialize()
        self.regression = Linear(_N_INPUT_CHANNELS, 1, rng, is_first=True).zero_initialize()

    def predict(self, channels: FloatArray) -> tuple[FloatArray, Backward]:
        """Return the reconstruction, which is not yet clamped at zero, and its backward pass."""
        state, encoder_backward = self.encoder[0](channels)
        state, block_backward = self._apply_residual_block(state, 0)
        corrections, output_backward = self.output_layer(state, channels.shape[1])
        fitted, regression_backward = self.regression(channels)

        def backward(gradient: FloatArray) -> None:
            regression_backward(gradient[..., None])
            encoder_backward(block_backward(output_backward(gradient[..., None])))

        return channels[..., 0] + (fitted + corrections)[..., 0], backward

    def _apply_residual_block(self, state: FloatArray, level: int) -> tuple[FloatArray, Backward]:
        """Add the output of all coarser levels to ``state``, the output of ``encoder[level]``."""
        if level == len(self.decoder):
            update, bottleneck_backward = self.bottleneck(state)
            return state + update, lambda gradient: gradient + bottleneck_backward(gradient)
        inner, encoder_backward = self.encoder[level + 1](state)
        inner, block_backward = self._apply_residual_block(inner, level + 1)
        upsampled, decoder_backward = self.decoder[level](inner, state.shape[1])
        update, relu_backward = ReLU()(upsampled)

        def backward(gradient: FloatArray) -> FloatArray:
            inner_gradient = block_backward(decoder_backward(relu_backward(gradient)))
            return gradient + encoder_backward(inner_gradient)

        return state + update, backward

    def _compute_errors(self, batch: Batch) -> tuple[FloatArray, FloatArray, Backward]:
        """Return the errors, their weights in the mean squared error, and the backward pass."""
        channels, values, target_mask = batch
        predictions, backward = self.predict(channels)
        # A negative prediction of a zero is exact once the output is clamped.
        errors = (predictions - values) * ((values > 0) | (predictions > 0))
        return errors, normalize_mask(target_mask), backward

    @override
    def compute_gradients(self, batch: Batch, rng: np.random.Generator) -> None:
        errors, weights, backward = self._compute_errors(batch)
        backward(2 * errors * weights)

    @override
    def compute_validation_loss(self, batch: Batch) -> float:
        errors, weights, _ = self._compute_errors(batch)
        return float((errors**2 * weights).sum())


class RecordImputer(Imputer):
    """An autoencoder that was fitted to records (n_records, n_times) with a common unit."""

    def __init__(
        self,
        values: FloatArray,
        is_missing: BoolArray,
        rng: np.random.Generator,
        context: ExecutionContext,
    ) -> None:
        scaler = Scaler.from_values(values.reshape(-1, 1))
        self._scaler = scaler._replace(center=scaler.minimum)
        self._context = context
        self._windows = SlidingWindows(min(values.shape[1], _MAX_WINDOW_LENGTH), step_size=1)
        records = self._scale(values)
        profile = compute_column_means(records).astype(np.float32)
        self._profile_windows = self._windows.create_view(profile[None], 0)[0]
        patterns = self._windows.sample_patterns(is_missing, rng)
        is_validation = sample_validation_rows(len(records), _VALIDATION_BLOCK_SIZE, rng)
        validation_rows = np.flatnonzero(is_validation)
        view = self._windows.create_view(records, np.nan)
        sample_batch = partial(self._sample_batch, view, patterns)
        batch_size = math.ceil(_VALUES_PER_BATCH / self._windows.length)
        self._network = train_network(
            _ConvAutoencoder(rng),
            partial(sample_batch, np.flatnonzero(~is_validation), batch_size),
            [sample_batch(validation_rows, batch_size, rng) for _ in range(_N_VALIDATION_BATCHES)],
            _SCHEDULE,
            rng,
            context,
        )

    @override
    def fill(self, values: FloatArray) -> FloatArray:
        def predict_windows(windows: FloatArray, indices: IntArray) -> FloatArray:
            profiles = self._profile_windows[indices[:, 1]]
            channels = _create_channels(windows, ~np.isnan(windows), profiles)
            predictions, _ = self._network.predict(channels)
            return predictions

        filled = self._windows.fill_by_overlap_add(
            self._scale(values), predict_windows, self._context
        )
        return self._scaler.inverse_transform(filled.reshape(-1, 1)).reshape(values.shape)

    def _scale(self, values: FloatArray) -> FloatArray:
        """Return the excess over the training minimum, in standard deviations."""
        return np.maximum(self._scaler.transform(values.reshape(-1, 1)), 0).reshape(values.shape)

    def _sample_batch(
        self,
        view: FloatArray,
        patterns: BoolArray,
        candidate_rows: IntArray,
        batch_size: int,
        rng: np.random.Generator,
    ) -> Batch:
        """Return a batch of randomly masked windows of ``view``."""
        starts = rng.integers(view.shape[1], size=batch_size)
        windows = view[rng.choice(candidate_rows, batch_size), starts]
        n_patterns = np.clip(_MASKED_FRACTION / patterns[:64].mean(), 1, _MAX_COMBINED_PATTERNS)
        combined_patterns = rng.choice(patterns, (int(n_patterns), batch_size)).any(0)
        is_observed = ~np.isnan(windows)
        target_mask = sample_mask(is_observed, combined_patterns, rng)
        is_known = is_observed & ~target_mask
        channels = _create_channels(windows, is_known, self._profile_windows[starts])
        return channels, np.nan_to_num(windows), target_mask
