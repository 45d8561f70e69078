"""The thread pool."""

import threading

import pytest

from scmend._utils.parallel import ThreadPool


@pytest.mark.parametrize("n_jobs", [1, 2, 5])
def test_nested_maps_return_results_in_order(n_jobs):
    with ThreadPool(n_jobs) as pool:

        def compute_row(i):
            return list(pool.map(lambda j: sum(pool.map(lambda k: i * j * k, range(3))), range(7)))

        table = list(pool.map(compute_row, range(9)))
    assert table == [[3 * i * j for j in range(7)] for i in range(9)]


def test_an_idle_worker_takes_subtasks():
    barrier = threading.Barrier(2, timeout=30)
    with ThreadPool(2) as pool:
        _, indices = pool.call_both(list, lambda: list(pool.map(lambda _: barrier.wait(), "ab")))
    assert sorted(indices) == [0, 1]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_error_in_a_subtask_reaches_the_caller(n_jobs):
    with ThreadPool(n_jobs) as pool, pytest.raises(ZeroDivisionError):
        pool.call_both(list, lambda: list(pool.map(lambda x: 1 / x, [2, 1, 0, 3])))
