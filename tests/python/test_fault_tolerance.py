"""Interrupts, exhausted memory or disk, threads and forks cause no data loss or deadlock."""

import itertools
import multiprocessing
import os
import resource
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import anndata
import dask.array as da
import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from threadpoolctl import threadpool_info

import scmend
from scmend._cli import main
from scmend._utils.parallel import ThreadPool, limit_blas_threads, limit_torch_threads
from support import assert_totals_kept, to_dense

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork:DeprecationWarning")


def store_gene_correlation(adata):
    adata.uns["r"] = scmend.tl.gene_correlation(adata, adata.var_names).to_numpy()


def fill_missing_once(adata):
    scmend.pp.fill_missing(adata, layer="incomplete", n_draws=1)


#: Each function, and the attribute and key of its result.
CALLS = {
    "impute": (scmend.pp.impute, "layers", "imputed"),
    "lazy": (lambda x: scmend.pp.impute(x, lazy=True), "obsm", "imputed_cells"),
    "deepimpute": (
        lambda x: scmend.pp.impute(x, method="deepimpute", max_epochs=1, sub_outputdim=16),
        "layers",
        "imputed",
    ),
    "split_counts": (scmend.pp.split_counts, "layers", "train"),
    "gene_correlation": (store_gene_correlation, "uns", "r"),
    "rspr": (scmend.pp.rspr, "layers", "rspr"),
    "fill_missing": (fill_missing_once, "layers", "filled_0"),
    "consensus": (lambda x: scmend.tl.consensus_clusters(x, ["kind"]), "obs", "consensus"),
    "cluster_fit": (scmend.tl.cluster_fit, "obsm", "X_cluster_fit"),
}


@pytest.fixture
def small_adata(adata, monkeypatch):
    from scmend._missing.tabular import midas

    schedule = midas._SCHEDULE._replace(steps_per_epoch=2, max_epochs=2)
    monkeypatch.setattr(midas, "_SCHEDULE", schedule)
    subset = adata[:100, :120].copy()
    subset.obsm["X_pca"] = np.log1p(to_dense(subset.X)[:, :10])
    subset.layers["incomplete"] = np.where(np.eye(100, 120), np.nan, to_dense(subset.X))
    return subset


def get_state(adata):
    attributes = "obs", "var", "uns", "obsm", "varm", "layers"
    return to_dense(adata.X).tobytes(), [
        list(getattr(adata, attribute).keys()) for attribute in attributes
    ]


def compute_result(name, adata):
    call, attribute, key = CALLS[name]
    call(adata := adata.copy())
    return to_dense(getattr(adata, attribute)[key])


def run_in_fork(function):
    """Return the result or the exception of ``function`` in a forked process."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run():
        try:
            sender.send(function())
        except BaseException as error:
            sender.send(error)

    with receiver, sender:
        (child := context.Process(target=run)).start()
        sender.close()
        try:
            assert receiver.poll(60), "The forked process timed out after 60 s."
            return receiver.recv()
        finally:
            child.kill()
            child.join()


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.slow
def test_interrupt_or_memory_error_leaves_adata_unchanged(name, small_adata, monkeypatch):
    before = get_state(small_adata)
    original_map = ThreadPool.map
    pass_counter = itertools.count()

    def map_then_raise(self, *args, **kwargs):
        should_raise = next(pass_counter) == failing_pass
        yield from original_map(self, *args, **kwargs)
        if should_raise:
            raise error_type

    monkeypatch.setattr(ThreadPool, "map", map_then_raise)
    failing_pass = error_type = None
    CALLS[name][0](small_adata.copy())
    n_passes = next(pass_counter)
    assert n_passes
    pass_indices = np.unique(np.linspace(0, n_passes - 1, 25).astype(int))
    error_types = itertools.cycle([KeyboardInterrupt, MemoryError])
    for failing_pass, error_type in zip(pass_indices, error_types, strict=False):  # noqa: B007
        pass_counter = itertools.count()
        with pytest.raises(error_type):
            CALLS[name][0](small_adata)
        assert get_state(small_adata) == before
        assert not [t for t in threading.enumerate() if t.name.startswith("scmend")]


@pytest.mark.parametrize("output", ["a.h5ad", "a.csv", "a.csv.gz", "a.npz", "a.html", "a.zarr"])
@pytest.mark.slow
def test_full_disk_preserves_existing_file(output, small_adata, tmp_path):
    small_adata.write_h5ad(source := tmp_path / "counts.h5ad")
    path = tmp_path / output
    model = scmend.fit(small_adata)

    def write():
        if output == "a.npz":
            return model.save(path)
        command = "evaluate" if output == "a.html" else "impute"
        with pytest.raises(SystemExit) as exit_info:
            main([command, str(source), "-o", str(path), "--force"])
        return exit_info.value.code or None

    def read_files():
        return {x: x.is_file() and x.read_bytes() for x in tmp_path.rglob("*")}

    assert write() is None
    before = read_files()
    largest = max(len(data or b"") for x, data in before.items() if x != source)
    for fraction in (0, 0.4, 0.8):

        def write_with_size_limit(limit=int(fraction * largest)):
            # LLVM's OpenMP creates a file at startup, and aborts if that fails.
            scmend.fit(small_adata)
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
            return write()

        outcome = run_in_fork(write_with_size_limit)
        assert outcome == 1 or isinstance(outcome, OSError)
        assert read_files() == before


@pytest.mark.slow
def test_memory_limit_error_suggests_lazy():
    counts = sparse.random(20_000, 20_000, 1e-4, "csr", np.float32, np.random.default_rng(0)).ceil()

    def impute_with_memory_limit():
        limit = psutil.Process().memory_info().vms + 2**30
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        return scmend.pp.impute(counts)

    with pytest.raises(MemoryError, match=r"needs 1\.6 GB, and 1\.\d GB is available.*lazy=True"):
        raise run_in_fork(impute_with_memory_limit)


@pytest.mark.slow
def test_results_are_identical_in_threads_and_forks(small_adata):
    expected = [compute_result(name, small_adata) for name in CALLS]
    scores = scmend.tl.evaluate(small_adata, label_key="kind").drop(columns="seconds")
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(
            list(pool.map(compute_result, CALLS, itertools.repeat(small_adata))), expected
        )
    np.testing.assert_equal(
        run_in_fork(lambda: [compute_result(name, small_adata) for name in CALLS]), expected
    )
    forked = run_in_fork(lambda: scmend.tl.evaluate(small_adata, label_key="kind"))
    np.testing.assert_allclose(forked[scores.columns], scores, rtol=1e-5)


@pytest.mark.parametrize("mode", ["inference_mode", "no_grad"])
@pytest.mark.parametrize("cpu_count", [1, 2])
@pytest.mark.slow
def test_training_ignores_the_callers_autograd_mode(mode, cpu_count, small_adata, monkeypatch):
    import torch

    # Autograd modes are thread-local, and a pool of one runs its tasks in the calling thread.
    monkeypatch.setattr(os, "process_cpu_count", lambda: cpu_count)
    expected = compute_result("deepimpute", small_adata)
    with getattr(torch, mode)():
        np.testing.assert_array_equal(compute_result("deepimpute", small_adata), expected)
        assert not torch.is_grad_enabled()


@pytest.mark.slow
def test_multithreaded_training_is_fork_safe(small_adata):
    def train():
        options = {"max_epochs": 1, "sub_outputdim": 16, "n_jobs": 4}
        return scmend.pp.impute(small_adata.X, method="deepimpute", **options)

    expected = train()
    # The threads race only at their first step, so one fork rarely triggers it.
    for _ in range(30):
        np.testing.assert_array_equal(run_in_fork(train), expected)


@pytest.mark.slow
def test_fork_does_not_inherit_thread_limit_locks(adata, imputed):
    has_lock = threading.Event()
    done = threading.Event()

    def hold_limits():
        with limit_blas_threads(), limit_torch_threads():
            has_lock.set()
            done.wait()

    def train():
        return scmend.pp.impute(adata.X, method="deepimpute", max_epochs=1, sub_outputdim=16)

    trained = train()
    (thread := threading.Thread(target=hold_limits)).start()
    try:
        has_lock.wait()
        np.testing.assert_array_equal(run_in_fork(lambda: scmend.pp.impute(adata.X)), imputed)
        # Only this method takes torch's lock.
        np.testing.assert_array_equal(run_in_fork(train), trained)
    finally:
        done.set()
        thread.join()


@settings(max_examples=30)
@given(
    st.tuples(st.integers(1, 150), st.integers(1, 60)),
    st.sampled_from([0.02, 0.5, 20]),
    st.sampled_from(["u1", "i2", "i8", "u8", "f4", "f8"]),
    st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_matrix, sparse.csc_array]),
    st.none() | st.tuples(st.integers(20, 150), st.integers(15, 60)),
    st.booleans(),
)
@pytest.mark.slow
def test_result_is_independent_of_dtype_layout_and_chunks(
    shape, mean, dtype, convert, chunks, lazy
):
    rng = np.random.default_rng(shape)
    profiles = mean * rng.lognormal(0, 0.7, (2, shape[1]))
    counts = rng.poisson(profiles[rng.integers(2, size=shape[0])]).clip(0, 200)
    counts[0, 0] += 1
    matrix = counts.astype(dtype)
    matrix = (
        convert(matrix) if chunks is None else da.from_array(matrix, chunks).map_blocks(convert)
    )
    scmend.pp.impute(adata := anndata.AnnData(matrix), lazy=lazy)
    values = np.asarray(adata.layers["imputed"])
    np.testing.assert_array_equal(values, scmend.pp.impute(counts))
    np.testing.assert_array_equal(
        to_dense(adata.X if chunks is None else adata.X.compute()), counts
    )
    assert_totals_kept(values, counts)


def get_blas_thread_counts(_=None):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.slow
def test_blas_is_serial_in_every_worker_of_every_caller():
    def call():
        with ThreadPool(2) as workers:
            return set().union(
                get_blas_thread_counts(), *workers.map(get_blas_thread_counts, range(4))
            )

    with ThreadPoolExecutor(1) as other:
        assert [call(), other.submit(call).result(), call()] == [{1}] * 3


@pytest.mark.slow
def test_last_exiting_thread_restores_blas_limit():
    before = get_blas_thread_counts()
    other_limit = limit_blas_threads()
    with ThreadPoolExecutor(1) as other:
        with limit_blas_threads():
            other.submit(other_limit.__enter__).result()
        assert other.submit(get_blas_thread_counts).result() == {1}
        other.submit(other_limit.__exit__, None, None, None).result()
        assert get_blas_thread_counts() == before


@pytest.mark.slow
def test_blas_limit_covers_libraries_loaded_later():
    program = """
from threadpoolctl import threadpool_info, threadpool_limits
from scmend._utils.parallel import limit_blas_threads
with limit_blas_threads():
    pass
import scipy.linalg, sklearn.cluster
with threadpool_limits(2), limit_blas_threads():
    assert {x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"} == {1}
"""
    subprocess.run([sys.executable, "-c", program], check=True)
