"""``ExecutionContext`` shows each outermost pass from 0 to 100%."""

import io

import pytest
from tqdm import tqdm

from scmend._utils.context import ExecutionContext


@pytest.fixture
def context():
    with tqdm(total=1, file=io.StringIO()) as progress_bar:
        yield ExecutionContext(None, progress_bar, None)


def test_each_pass_restarts_and_nested_passes_do_not_move_the_bar(context):
    for _ in range(2):
        fractions = [
            context.progress_bar.n
            for _ in context.track_progress(range(4), 4)
            for _ in context.track_progress(range(2), 2)
        ]
        assert fractions == [0, 0, 0.25, 0.25, 0.5, 0.5, 0.75, 0.75]
        assert context.progress_bar.n == 1


def test_a_pass_that_stops_early_ends_complete(context):
    for _ in context.track_progress(range(100), 100):
        break
    assert context.progress_bar.n == 1
