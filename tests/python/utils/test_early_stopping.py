import math

import pytest

from scmend._utils.context import open_context
from scmend._utils.early_stopping import train_with_early_stopping


@pytest.mark.parametrize(
    ("losses", "options", "best_epoch", "n_epochs"),
    [
        pytest.param([5, 4, 3, 2], {}, 4, 4, id="max_epochs"),
        pytest.param([5, 4, 4, 6, 1], {}, 2, 4, id="no-improvement"),
        pytest.param([5, 6, 4, 6, 6, 1], {}, 3, 5, id="improvement-resets-the-count"),
        pytest.param([100, 99, 98, 1], {"rtol": 0.1}, 3, 3, id="rtol-keeps-the-minimum"),
        pytest.param([100, 94, 88, 87, 86, 1], {"rtol": 0.1}, 5, 5, id="rtol-is-cumulative"),
        pytest.param([-100, -101, -102, -500], {"rtol": 0.1}, 3, 3, id="negative-loss"),
        pytest.param([5, 4, 1], {"initial_loss": 3}, None, 2, id="initial_loss"),
        pytest.param([math.nan, math.inf, 1], {}, None, 2, id="never-finite"),
        pytest.param([5, math.nan, math.nan, 1], {}, 1, 3, id="divergence"),
        pytest.param([], {}, None, 0, id="no-epochs"),
    ],
)
def test_early_stopping_returns_best_checkpoint_and_epoch_count(
    losses, options, best_epoch, n_epochs
):
    remaining = list(losses)
    with open_context("training", n_jobs=1) as context:
        result = train_with_early_stopping(
            lambda: remaining.pop(0),
            lambda: len(losses) - len(remaining),
            context,
            max_epochs=len(losses),
            n_iter_no_change=2,
            **options,
        )
    assert result == (best_epoch, n_epochs)
    assert remaining == losses[n_epochs:]
