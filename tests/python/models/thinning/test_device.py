"""The torch path against the numba kernels: on a GPU if there is one, and on torch's CPU device."""

import numpy as np
import pytest
import torch

import scmend
from benchmarks import scores
from benchmarks.atlas_data import Atlas
from benchmarks.scenarios import compute_dropout_errors
from scmend._kernels import posterior
from scmend._matrix import device_counts, torch_margins
from scmend._matrix.torch_primitives import TorchBlock
from scmend._utils import devices
from support import assert_totals_kept, simulate_null_means

pytestmark = pytest.mark.slow


@pytest.fixture(params=["cpu", "cuda"])
def use_torch(request, monkeypatch):
    """Return a function that maps "cuda" to this device, and removes a numba kernel."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")

    def switch_device(*, has_dropout=False):
        monkeypatch.setattr(devices, "_get_cuda_device", lambda: request.param)
        monkeypatch.setattr(device_counts, "get_free_gpu_memory", lambda: 10**9)
        monkeypatch.setattr(torch_margins, "_TILE_SIZE", 5000)
        if not has_dropout:
            monkeypatch.delattr(posterior, "_compute_margins")

    return switch_device


def test_torch_output_matches_numba(adata, use_torch):
    groups = adata.obs["kind"]
    model = scmend.fit(adata.X, groups=groups)
    result = model.apply(adata.X, groups=groups)
    expected = {name: result.block(estimate=name) for name in ("posterior", "smooth")}
    use_torch()
    result = model.apply(adata.X, groups=groups, device="cuda")
    for name, values in expected.items():
        np.testing.assert_allclose(result.block(estimate=name, device="cuda"), values, rtol=1e-4)


def test_torch_fit_matches_held_out_gain_and_totals(adata, use_torch):
    split = scores.split_molecules(adata)
    expected = scores.compute_held_out_gain(scmend.pp.impute(split.train), split)
    use_torch()
    values = scmend.pp.impute(split.train, device="cuda", lazy=True).compute()
    assert scores.compute_held_out_gain(values, split) == pytest.approx(expected, rel=0.03)
    assert_totals_kept(values, split.train)


@pytest.mark.parametrize("estimate", ["posterior", "smooth", "draw"])
def test_torch_output_is_independent_of_n_jobs_and_block(adata, use_torch, estimate):
    use_torch()
    options = {"estimate": estimate, "device": "cuda"}
    full = scmend.pp.impute(adata.X, n_jobs=1, **options)
    np.testing.assert_array_equal(scmend.pp.impute(adata.X, n_jobs=4, **options), full)
    result = scmend.fit(adata.X, device="cuda").apply(adata.X, device="cuda")
    block = result.block(slice(7, 130), [250, 3, 41], **options)
    np.testing.assert_allclose(block, full[7:130, [250, 3, 41]], rtol=1e-5)


def test_torch_dropout_errors_match_numba(use_torch):
    splat = scmend.simulate(400, 600, depth=12_000, de_location=0.6, dropout=True)
    expected = compute_dropout_errors(scmend.pp.impute(splat.X), splat)
    use_torch(has_dropout=True)
    actual = compute_dropout_errors(scmend.pp.impute(splat.X, device="cuda"), splat)
    assert actual == pytest.approx(expected, rel=0.03)


def test_deepimpute_matches_cpu_and_is_deterministic(adata, use_torch):
    options = {"method": "deepimpute", "sub_outputdim": 32, "NN_lim": 96, "max_epochs": 4}
    expected = scmend.pp.impute(adata.X, **options)
    use_torch()
    values = scmend.pp.impute(adata.X, device="cuda", **options)
    np.testing.assert_allclose(values, expected, rtol=0.01)
    np.testing.assert_array_equal(scmend.pp.impute(adata.X, device="cuda", **options), values)


def test_torch_fit_handles_unstructured_counts(use_torch):
    counts = np.random.default_rng(0).poisson(simulate_null_means(60, 20))
    use_torch()
    assert_totals_kept(scmend.pp.impute(counts, device="cuda"), counts)


def test_counts_are_uploaded_once_if_they_fit_and_streamed_otherwise(adata, use_torch, monkeypatch):
    use_torch()
    uploaded_nnz = []
    upload = TorchBlock.from_block

    def record_upload(block, device):
        uploaded_nnz.append(len(block.data))
        return upload(block, device)

    monkeypatch.setattr(TorchBlock, "from_block", record_upload)
    resident = scmend.pp.impute(adata.X, device="cuda")
    assert sum(uploaded_nnz) == adata.X.nnz
    uploaded_nnz.clear()
    monkeypatch.setattr(device_counts, "get_free_gpu_memory", lambda: 0)
    np.testing.assert_array_equal(scmend.pp.impute(adata.X, device="cuda"), resident)
    assert sum(uploaded_nnz) >= 2 * adata.X.nnz


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_peak_gpu_memory_is_bounded_with_many_threads():
    counts = Atlas().sample_counts(100_000)
    torch.cuda.reset_peak_memory_stats()
    scmend.fit(counts, device="cuda", n_jobs=16)
    resident_bytes = 8 * counts.nnz
    assert torch.cuda.max_memory_allocated() < resident_bytes + 2e9


def test_device_is_validated_before_counts(adata, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    adata.X.data[0] = np.nan
    with pytest.raises(RuntimeError, match="device='cpu'"):
        scmend.pp.impute(adata, device="cuda")
    with pytest.raises(ValueError, match="Unknown device 'gpu'"):
        scmend.pp.impute(adata, device="gpu")
