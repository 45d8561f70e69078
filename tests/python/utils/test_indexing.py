"""Chunking and subsampling of an axis."""

import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scmend._utils.indexing import get_evenly_spaced_indices, get_stratified_indices, iter_slices


@given(size=st.integers(0, 50), chunk_size=st.integers(1, 60))
def test_iter_slices_matches_itertools_batched(size, chunk_size):
    actual = [tuple(range(chunk.start, chunk.stop)) for chunk in iter_slices(size, chunk_size)]
    assert actual == list(itertools.batched(range(size), chunk_size, strict=False))


def test_iter_slices_treats_zero_chunk_size_as_one():
    assert list(iter_slices(2, 0)) == [slice(0, 1), slice(1, 2)]


@given(size=st.integers(2, 200), max_count=st.integers(2, 200))
def test_evenly_spaced_indices_are_distinct_and_span_the_axis(size, max_count):
    indices = get_evenly_spaced_indices(size, max_count)
    assert len(indices) == min(size, max_count)
    assert (indices[0], indices[-1]) == (0, size - 1)
    assert np.diff(indices).min() >= (size - 1) // (len(indices) - 1)


@given(st.lists(st.integers(0, 40), min_size=1, max_size=8).filter(any), st.integers(8, 200))
def test_stratified_indices_cap_the_largest_labels_equally(sizes, max_count):
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    indices = get_stratified_indices(labels, max_count)
    cap = max(cap for cap in range(41) if np.minimum(sizes, cap).sum() <= max_count)
    assert len(set(indices)) == len(indices)
    counts = np.bincount(labels[indices], minlength=len(sizes))
    np.testing.assert_array_equal(counts, np.minimum(sizes, cap))
