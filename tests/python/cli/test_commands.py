"""``scmend impute``, ``evaluate`` and ``simulate``, from file to file."""

import gzip
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import anndata
import h5py
import loompy
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata.acc import A
from scipy import io

import scmend
from benchmarks import datasets
from scmend._io import stores
from support import get_layer_names, to_dense

COMMAND = Path(sys.executable).with_name("scmend")


def read_table(path, **options):
    return pd.read_csv(path, index_col=0, **options).astype(np.float32)


def write_tenx(adata, directory, prefix="", suffix=".gz"):
    Path(directory).mkdir(exist_ok=True)
    with (gzip.open if suffix else open)(f"{directory}/{prefix}matrix.mtx{suffix}", "wb") as file:
        io.mmwrite(file, adata.X.T.astype(int))
    features = pd.DataFrame({"id": "id", "name": adata.var_names, "type": "Gene Expression"})
    for name, labels in (("features", features), ("barcodes", adata.obs_names.to_frame())):
        labels.to_csv(
            f"{directory}/{prefix}{name}.tsv{suffix}", sep="\t", header=False, index=False
        )


def write_loom(adata, path):
    layers = {name: to_dense(adata.layers[name]).T for name in get_layer_names(adata)}
    names = {"var_names": list(adata.var_names)}, {"obs_names": list(adata.obs_names)}
    loompy.create(path, {"": to_dense(adata.X).T, **layers}, *names)


def read_with_loompy(path):
    with loompy.connect(path, "r", validate=False) as file:
        obs, var = pd.DataFrame(index=file.ca["CellID"]), pd.DataFrame(index=file.ra["Gene"])
        return anndata.AnnData(file[:, :].T, obs, var)


WRITERS = {
    "in.h5ad": lambda adata: adata.write_h5ad("in.h5ad"),
    "in.zarr": lambda adata: adata.write_zarr("in.zarr"),
    "in.loom": lambda adata: write_loom(adata, "in.loom"),
    "in.csv": lambda adata: adata.to_df().to_csv("in.csv"),
    "in.tsv.gz": lambda adata: adata.to_df().T.to_csv("in.tsv.gz", sep="\t"),
    "in.mtx --cell-axis columns": lambda adata: io.mmwrite("in.mtx", adata.X.T),
    "tenx": lambda adata: write_tenx(adata, "tenx"),
    "geo/GSM1_matrix.mtx": lambda adata: write_tenx(adata, "geo", "GSM1_", ""),
}


@pytest.mark.filterwarnings("ignore", "error::FutureWarning")
@pytest.mark.parametrize("source", WRITERS)
@pytest.mark.slow
def test_every_format_matches_python(run_command, adata, imputed, source):
    adata.var_names = ["NA", *adata.var_names[1:]]
    WRITERS[source](adata)
    status, _, stderr = run_command(f"impute {source} -o out.h5ad")
    assert status == 0, stderr
    assert "400 cells" in stderr
    actual = anndata.read_h5ad("out.h5ad")
    np.testing.assert_array_equal(actual.layers["imputed"], imputed)
    assert not (actual.X != adata.X).nnz
    assert "cell-axis" in source or actual.var_names.equals(adata.var_names)


@pytest.mark.parametrize("output", ["out.h5ad", "out.zarr"])
@pytest.mark.parametrize("max_in_memory_size", [10**9, 0])
@pytest.mark.slow
def test_annotations_are_preserved(run_command, adata, output, max_in_memory_size, monkeypatch):
    monkeypatch.setattr(stores, "_MAX_IN_MEMORY_SIZE", max_in_memory_size)
    adata.layers["counts"], adata.raw = adata.X.toarray(), adata
    adata.X = adata.X.log1p()
    adata.obsm["X_umap"], adata.uns["note"] = np.ones((400, 2)), {"by": "me"}
    adata.obsp["near"] = adata.X @ adata.X.T
    adata.write_h5ad("in.h5ad")
    flags = "--batch-key cohort --batch-key kind --scale log1p --seed 3 --threads 1 --key-added x"
    assert run_command(f"impute in.h5ad -o {output} {flags} -q") == (0, "", "")
    scmend.pp.impute(adata, batch_key=["cohort", "kind"], scale="log1p", rng=3, key_added="x")
    actual = (anndata.read_h5ad if "h5ad" in output else anndata.read_zarr)(output)
    np.testing.assert_array_equal(actual.layers["x"], adata.layers["x"])
    pd.testing.assert_frame_equal(actual.obs, adata.obs)
    assert actual.uns["note"] == {"by": "me"}
    assert (actual.obsm["X_umap"] == 1).all()
    pairs = (
        (actual.raw.X, adata.raw.X),
        (actual.obsp["near"], adata.obsp["near"]),
        (actual.X, adata.X),
    )
    assert not any((a != b).nnz for a, b in pairs)


@pytest.mark.parametrize(
    "command", ["impute -o out.h5ad", "impute -o out.zarr", "fill -o out.h5ad"]
)
@pytest.mark.slow
def test_slashes_in_keys_and_accessors_are_preserved(run_command, adata, command):
    adata = adata[:, :40].copy()
    adata.X = to_dense(adata.X)
    adata.obs["CD4/CD8"], adata.layers["new/old"] = np.arange(400), adata.X * 2
    adata.uns["plot"] = {"color": A.obs["kind"]}
    if "fill" in command:
        adata.X[0, 0] = np.nan
    adata.write_h5ad("in.h5ad", compat="0.14")
    status, _, stderr = run_command(f"{command} in.h5ad")
    assert status == 0, stderr
    actual = (anndata.read_h5ad if "h5ad" in command else anndata.read_zarr)(command.split()[-1])
    pd.testing.assert_frame_equal(actual.obs[adata.obs.columns], adata.obs)
    np.testing.assert_array_equal(actual.layers["new/old"], adata.layers["new/old"])
    assert actual.uns["plot"] == adata.uns["plot"]
    assert len(get_layer_names(actual)) > 1


def test_plain_keys_use_the_standard_layout(run_command, adata):
    adata.write_h5ad("in.h5ad", compat="0.14")
    assert run_command("impute in.h5ad -o out.h5ad").status == 0
    with h5py.File("out.h5ad") as file:
        assert all(name in file for name in ("obs/kind", "layers/imputed", "uns/imputed"))


def test_text_output_keeps_the_input_orientation(run_command, adata, imputed):
    adata.to_df().T.rename_axis("symbol").to_csv("in.csv")
    status, _, stderr = run_command("impute in.csv -o out.tsv.gz --quiet")
    assert "400 cells ('0', ...) x 300 genes ('gene0', ...)" in stderr
    expected = pd.DataFrame(imputed, adata.obs_names, adata.var_names)
    pd.testing.assert_frame_equal(
        read_table("out.tsv.gz", sep="\t"), expected.T.rename_axis("symbol")
    )
    adata.write_h5ad("in.h5ad")
    assert (status, run_command("impute in.h5ad -o few.csv --genes gene9,gene2").status) == (0, 0)
    np.testing.assert_array_equal(read_table("few.csv"), imputed[:, [9, 2]])


def test_raw_counts_with_a_model_and_compact_output(run_command, adata, imputed):
    scmend.fit(adata).save("model.npz")
    adata.raw = adata
    adata.X = adata.X.log1p()
    adata.write_h5ad("in.h5ad")
    assert run_command("impute in.h5ad -o out.h5ad --model model.npz --compact").status == 0
    actual = anndata.read_h5ad("out.h5ad")
    assert get_layer_names(actual) == {"raw"}
    assert not (actual.X != adata.X).nnz
    np.testing.assert_allclose(scmend.get.imputed(actual, adata.var_names), imputed, rtol=1e-5)


@pytest.mark.parametrize("max_in_memory_size", [10**9, 0])
def test_raw_with_more_genes(run_command, adata, imputed, max_in_memory_size, monkeypatch):
    monkeypatch.setattr(stores, "_MAX_IN_MEMORY_SIZE", max_in_memory_size)
    adata.raw = adata
    adata.X = adata.X.log1p()
    adata[:, :50].copy().write_h5ad("in.h5ad")
    status, _, stderr = run_command("impute in.h5ad -o out.h5ad")
    assert (status, "raw has other genes" in stderr) == (0, True), stderr
    np.testing.assert_array_equal(anndata.read_h5ad("out.h5ad").layers["imputed"], imputed)


@pytest.mark.filterwarnings("ignore", "error::FutureWarning")
def test_existing_layer_is_not_replaced(run_command, adata, imputed):
    adata.layers.update(spliced=adata.X / 2, imputed=adata.X * 2)
    write_loom(adata, "in.loom")
    assert "has its own 'imputed'" in run_command("impute in.loom -o out.h5ad").stderr
    assert run_command("impute in.loom -o out.csv").status == 0
    np.testing.assert_array_equal(read_table("out.csv"), imputed)


@pytest.mark.slow
def test_deepimpute_flags_match_python(run_command, adata):
    counts = adata.to_df().rename(columns=lambda name: name[::-1])
    counts.to_csv("in.csv")
    flags = (
        "--cores -1 --limit 64 --minVMR 0.5 --subset 200 --learning-rate 1e-3 --batch-size 32 "
        "--max-epochs 2 --hidden-neurons 20 --dropout-rate 0.1 --output-neurons 32 --n_pred 250 "
        "--policy max"
    )
    assert run_command(f"impute --method deepimpute in.csv {flags}").status == 0
    layers = [
        {"type": "dense", "neurons": 20, "activation": "relu"},
        {"type": "dropout", "rate": 0.1},
    ]
    options = {"NN_lim": 64, "cell_subset": 200, "learning_rate": 1e-3, "batch_size": 32}
    options |= {"max_epochs": 2, "sub_outputdim": 32, "n_pred": 250, "policy": "max"}
    expected = scmend.pp.impute(counts, method="deepimpute", architecture=layers, **options)
    np.testing.assert_array_equal(read_table("imputed.csv"), expected)


@pytest.mark.slow
def test_simulate_and_evaluate(run_command):
    assert (
        run_command("simulate -o a.h5ad --cells 200 --genes 150 --depth 300 --seed 2").status == 0
    )
    assert run_command("simulate -o a.csv --cells 200 --genes 150 --depth 300 --seed 2").status == 0
    expected = scmend.simulate(200, 150, depth=300, rng=2)
    pd.testing.assert_frame_equal(read_table("a.csv"), expected.to_df().sparse.to_dense())
    status, stdout, stderr = run_command("evaluate a.h5ad -o a.html --label-key group --dropout no")
    assert status == 0, stderr
    rows = [line.split("\t") for line in stdout.splitlines()]
    gain = scmend.tl.evaluate(expected)["held_out_gain"]["thinning"]
    assert (rows[2][0], float(rows[2][1])) == ("thinning", pytest.approx(gain, rel=1e-3))
    assert stderr.splitlines()[-1].split(". ", 1)[1] in Path("a.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("impute in.h5ad", "Name the output"),
        ("impute no.h5ad -o a.csv", "'no.h5ad' does not exist"),
        ("impute in.h5ad -o in.h5ad --force", "would overwrite the input"),
        ("impute in.h5ad -o link.h5ad --force", "would overwrite the input"),
        ("impute tenx -o tenx/features.tsv.gz --force", "would overwrite the input"),
        ("impute tenx/matrix.mtx.gz -o tenx/barcodes.tsv.gz --force", "would overwrite the input"),
        ("impute in.h5ad -o old.csv", "Pass --force"),
        ("impute in.h5ad -o directory.zarr --force", "is not zarr data"),
        ("impute in.h5ad -o nowhere/a.csv", "is missing or not writable"),
        ("impute in.h5ad -o a.xlsx", "must end in"),
        ("impute in.h5ad -o a.csv --limit 50", "--limit is an option of --method 'deepimpute'"),
        ("impute in.h5ad -o a.csv --method deepimpute --limit x", "--limit must be an integer"),
        ("impute in.h5ad -o a.csv --threads 0", "--threads must be"),
        ("impute in.h5ad -o a.csv --batch-key donr", "--batch-key column 'donr'"),
        ("impute in.h5ad -o a.csv --genes CD3E", "Unknown genes: 'CD3E'"),
        ("impute in.h5ad -o a.csv --sede 1", "--seed"),
        ("impute in.h5ad -o a.h5ad --cell-axis columns", "only applies to text"),
        ("impute in.h5ad -o a.csv --model old.csv", "not a valid scmend model"),
        ("impute cut.h5ad -o old.csv --force", "Cannot read cut.h5ad as h5ad"),
        ("impute cut.csv.gz -o a.csv", "Cannot read cut.csv.gz as a table"),
        ("impute directory.zarr -o a.csv", "Cannot read directory.zarr as zarr"),
        ("impute logs.csv -o a.csv", "pass --no-check-counts"),
        *((f"impute text{end} -o a.csv", "Cannot read") for end in (".h5", ".loom", ".mtx")),
        ("impute other.h5 -o a.csv", "must end in .h5ad"),
        ("impute text.xlsx -o a.csv", "no known type"),
        ("impute empty.h5ad -o a.csv", "is empty"),
        ("evaluate in.h5ad -o a.csv", "must end in .html"),
        ("simulate -o a.csv --cells 0", "--cells must be an integer >= 1"),
    ],
)
@pytest.mark.slow
def test_user_error_prints_one_line_and_changes_no_file(run_command, adata, line, message):
    adata = adata[:60].copy()
    adata.write_h5ad("in.h5ad")
    write_tenx(adata, "tenx")
    np.log1p(adata.to_df()).to_csv("logs.csv")
    Path("link.h5ad").symlink_to("in.h5ad")
    Path("directory.zarr").mkdir()
    shutil.copy("in.h5ad", "other.h5")
    Path("cut.h5ad").write_bytes(Path("in.h5ad").read_bytes()[:20_000])
    Path("cut.csv.gz").write_bytes(gzip.compress(adata.to_df().to_csv().encode())[:-500])
    Path("empty.h5ad").touch()
    for name in ("old.csv", "text.h5", "text.loom", "text.mtx", "text.xlsx"):
        Path(name).write_text("some text\n")

    def read_all_files():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    before = read_all_files()
    status, _, stderr = run_command(line)
    (last,) = (x for x in stderr.splitlines() if not x.startswith("scmend: read "))
    assert status
    assert last.startswith("scmend: error: ")
    assert message in last
    assert read_all_files() == before


@pytest.mark.slow
def test_help_does_not_import_numpy():
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    process = subprocess.run(
        [COMMAND, "impute", "--help"], capture_output=True, text=True, env=environment, check=True
    )
    assert "Examples:" in process.stdout
    assert "click" in process.stderr
    assert "numpy" not in process.stderr
    assert (
        subprocess.check_output([COMMAND, "--version"], text=True)
        == f"scmend {scmend.__version__}\n"
    )


@pytest.mark.slow
def test_sigterm_leaves_no_file(tmp_path):
    command = [COMMAND, "simulate", "--cells", "3000", "-o", tmp_path / "out.csv.gz"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not list(tmp_path.glob("*/new")) and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(signal.SIGTERM)
        assert process.communicate()[1].strip() == "scmend: interrupted; nothing was written."
    assert (process.returncode, list(tmp_path.iterdir())) == (130, [])


def read_with_scanpy(path):
    return (sc.io.read_10x_mtx if path.is_dir() else sc.io.read_10x_h5)(path)


def read_transposed_table(path):
    return anndata.AnnData(
        pd.read_csv(path, sep="\t" if path.suffix == ".txt" else ",", index_col=0).T
    )


@pytest.mark.filterwarnings("ignore", "error::FutureWarning")
@pytest.mark.usefixtures("load")
@pytest.mark.parametrize(
    ("name", "flags", "reader", "shape"),
    [
        ("10x_mtx_v2_chr21", "", read_with_scanpy, (12, 343)),
        ("10x_mtx_v2_pbmc", "", read_with_scanpy, (80, 240)),
        ("10x_mtx_v3", "", read_with_scanpy, (1107, 507)),
        ("10x_mtx_v3_antibody", "", read_with_scanpy, (1024, 100)),
        ("10x_v2.h5", "", read_with_scanpy, (12, 343)),
        ("10x_v3.h5", "", read_with_scanpy, (1107, 507)),
        (
            "10x_v2_multiple_genomes.h5",
            "--genome hg19_chr21",
            lambda x: sc.io.read_10x_h5(x, genome="hg19_chr21"),
            (12, 343),
        ),
        ("anndata_0.7.0.h5ad", "", anndata.read_h5ad, (30, 20)),
        ("anndata_0.7.8.h5ad", "", anndata.read_h5ad, (30, 20)),
        ("osmfish_cortex.loom", "", read_with_loompy, (6471, 33)),
        ("mixology_dropseq_genes_by_cells.csv.gz", "", read_transposed_table, (225, 15127)),
        ("pbmc_raw_genes_by_cells.txt", "", read_transposed_table, (80, 230)),
        ("GSE100866_excerpt.csv.gz", "", read_transposed_table, (50, 10)),
    ],
)
@pytest.mark.slow
def test_files_from_other_programs(run_command, name, flags, reader, shape):
    path = datasets.DATA_DIRECTORY / "formats" / name
    status, _, stderr = run_command(f"impute -o out.h5ad {flags}", path)
    assert status == 0, stderr
    actual, expected = anndata.read_h5ad("out.h5ad"), scmend.pp.impute(reader(path), copy=True)
    assert actual.shape == shape
    assert (list(actual.obs_names), list(actual.var_names)) == (
        list(expected.obs_names),
        list(expected.var_names),
    )
    np.testing.assert_array_equal(actual.layers["imputed"], expected.layers["imputed"])


@pytest.mark.usefixtures("load")
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("10x_v2_multiple_genomes.h5", "Choose one with --genome"),
        ("anndata_0.6_pbmc68k_reduced.h5ad", "negative values"),
    ],
)
def test_files_that_require_an_option(run_command, name, message):
    status, _, stderr = run_command(
        "impute -o out.h5ad", datasets.DATA_DIRECTORY / "formats" / name
    )
    assert status == 1
    assert message in stderr


def test_counts_in_raw_and_in_a_layer_require_a_choice(run_command, adata):
    adata.raw = adata
    adata.layers["spliced"] = adata.X
    adata.X = adata.X.log1p()
    adata.write_h5ad("in.h5ad")
    stderr = run_command("impute in.h5ad -o out.h5ad").stderr
    assert "--layer 'spliced'" in stderr
    assert "--layer 'raw'" in stderr
    assert run_command("impute in.h5ad -o out.h5ad --layer raw").status == 0


@pytest.mark.slow
@pytest.mark.parametrize("output", ["out.h5ad", "out.zarr", "out.csv"])
def test_failed_write_prints_one_line(adata, output, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    adata.write_h5ad(tmp_path / "in.h5ad")
    command = [COMMAND, "impute", "in.h5ad", "-q", "-o", output]
    options = {"cwd": tmp_path, "capture_output": True, "text": True}
    # The first run compiles the kernels, whose cache files exceed the limit.
    scmend.pp.impute(adata)
    process = subprocess.run(command, preexec_fn=limit_file_size, check=False, **options)
    expected = f"scmend: error: Cannot write {output}: File too large. Nothing was written.\n"
    assert (process.returncode, process.stderr) == (1, expected)
    assert [path.name for path in tmp_path.iterdir()] == ["in.h5ad"]
