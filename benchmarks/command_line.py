"""Time start-up, compilation and file I/O in new processes: ``make bench-cli``."""

import argparse
import gzip
import json
import os
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from statistics import median

import pandas as pd
from scipy import sparse

from benchmarks import datasets, peers, run_reader
from benchmarks.atlas_data import Atlas
from benchmarks.measuring import measure_seconds
from benchmarks.tables import print_table
from scmend import _io

_CHECKOUT = Path(__file__).resolve().parents[1]
_PBMC3K_PATH = datasets.DATA_DIRECTORY / "pbmc3k.h5ad"
_REPEAT_COUNT = 3
# DeepImpute's entry point, with the Keras optimizer that accepts its learning rate.
_DEEPIMPUTE_SCRIPT = (
    "from tensorflow import keras; keras.optimizers.Adam = keras.optimizers.legacy.Adam; "
    "from deepimpute.deepImpute import deepImpute; deepImpute()"
)
_COMPILATION_SCRIPT = """
import sys, time, anndata
from scmend.pp import impute
seconds = []
for _ in range(2):
    adata = anndata.read_h5ad(sys.argv[1])
    start = time.perf_counter()
    impute(adata)
    seconds.append(time.perf_counter() - start)
print(seconds[0] - seconds[1])
"""
#: The dtype, cell axis and suffix of each table. Every pair of values occurs once.
_TABLE_VARIANTS = (
    ("int32", "rows", ".csv"),
    ("float32", "columns", ".csv"),
    ("int32", "columns", ".csv.gz"),
    ("float32", "rows", ".csv.gz"),
)


def _run_process(*command: object, **variables: object) -> str:
    """Run ``command`` with additional environment ``variables``, and return its output."""
    # An installed package has cached bytecode.
    variables["PYTHONDONTWRITEBYTECODE"] = ""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    process = subprocess.run(
        list(map(str, command)), check=False, capture_output=True, text=True, env=environment
    )
    if process.returncode:
        msg = f"{command} failed with exit status {process.returncode}.\n{process.stderr}"
        raise RuntimeError(msg)
    return process.stdout


def _time_command(checkout: Path, *arguments: object) -> float:
    project = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]
    module, function = project["scripts"]["scmend"].split(":")
    command = sys.executable, "-c", f"from {module} import {function}; {function}()", *arguments
    run = partial(_run_process, *command, PYTHONPATH=checkout / "python")
    with tempfile.TemporaryDirectory() as output_directory, chdir(output_directory):
        return measure_seconds(run)


def _time_compilation(checkout: Path) -> float:
    with tempfile.TemporaryDirectory() as cache_directory:
        variables = {"PYTHONPATH": checkout / "python", "NUMBA_CACHE_DIR": cache_directory}
        command = sys.executable, "-c", _COMPILATION_SCRIPT, _PBMC3K_PATH
        return float(_run_process(*command, **variables))


def _format_comparison(title: str, repeats: list[list[float]]) -> list[str]:
    """Format the median seconds of each checkout, and the ratio to a baseline."""
    seconds, *baseline = map(median, zip(*repeats, strict=True))
    row = [title, f"{seconds:.2f}"]
    return [*row, f"{baseline[0]:.2f}", f"{seconds / baseline[0]:.2f}"] if baseline else row


def _compare_command(title: str, checkouts: list[Path], *arguments: object) -> list[str]:
    # The checkouts alternate, so that both meet the same load. The first round fills the caches.
    repeats = [[_time_command(x, *arguments) for x in checkouts] for _ in range(_REPEAT_COUNT + 1)]
    return _format_comparison(title, repeats[1:])


def _generate_compilation_rows(checkouts: list[Path]) -> Iterator[list[str]]:
    repeats = [list(map(_time_compilation, checkouts)) for _ in range(_REPEAT_COUNT)]
    yield _format_comparison("pbmc3k, the first `pp.impute` minus the second", repeats)


def _generate_h5ad_rows(checkouts: list[Path]) -> Iterator[list[str]]:
    yield _compare_command("`scmend --help`", checkouts, "--help")
    for name in ("pbmc3k", "kang_ifnb"):
        paths = datasets.DATA_DIRECTORY.resolve() / f"{name}.h5ad", "-o", "imputed.h5ad"
        yield _compare_command(f"{name}, h5ad to h5ad", checkouts, "impute", *paths)


def _generate_csv_rows(directory: Path) -> Iterator[list[str]]:
    table_path = directory / "pbmc3k.csv"
    datasets.load("pbmc3k").to_df().sparse.to_dense().astype(int).to_csv(table_path)
    arguments = "impute", table_path, "-o", "imputed.csv"
    yield _compare_command("`scmend impute`", [_CHECKOUT], *arguments)
    yield _compare_command(
        "With `--method deepimpute`", [_CHECKOUT], *arguments, "--method=deepimpute"
    )
    paths = table_path, "-o", directory / "imputed.csv"
    command = peers.get_interpreter("deepimpute"), "-c", _DEEPIMPUTE_SCRIPT, *paths
    seconds = measure_seconds(partial(_run_process, *command, OPENBLAS_CORETYPE="Haswell"))
    yield ["`deepImpute`", f"{seconds:.2f}"]


def _write_counts(path: Path, counts: sparse.csr_matrix, dtype: str) -> None:
    decimal_path = path.with_name("decimals.csv")
    names = (pd.RangeIndex(size).map("n{}".format) for size in counts.shape)
    _io.write_table(decimal_path, lambda rows: counts[rows].toarray(), *names, "name")
    open_output = partial(gzip.open, compresslevel=4) if path.suffix == ".gz" else open
    with decimal_path.open("rb") as lines, open_output(path, "wb") as file:
        file.writelines(line.replace(b".0", b"") if dtype == "int32" else line for line in lines)
    decimal_path.unlink()


def _generate_reading_rows(cell_count: int, directory: Path) -> Iterator[list[str]]:
    counts = Atlas().sample_counts(cell_count)
    expected_sum = counts.data.sum(dtype=float)
    for dtype, cell_axis, suffix in _TABLE_VARIANTS:
        path = directory / f"counts{suffix}"
        oriented = counts if cell_axis == "rows" else counts.T.tocsr()
        _write_counts(path, oriented, dtype)
        row_count, column_count = oriented.shape
        row = [f"{row_count:,} x {column_count:,}, {dtype}, cells in {cell_axis}, {suffix}"]
        durations = []
        for reader in run_reader.LOADERS:
            python = peers.get_interpreter("scmend" if reader == "scmend" else "readers")
            command = python, "-P", run_reader.__file__, reader, path, dtype, cell_axis
            if reader == "scmend":
                # Fills the kernel cache.
                _run_process(*command)
            seconds, peak_bytes, actual_sum = json.loads(_run_process(*command))
            if actual_sum != expected_sum:
                msg = f"{reader} read a sum of {actual_sum}; expected {expected_sum}."
                raise RuntimeError(msg)
            row.append(f"{seconds:.1f} ({peak_bytes / 1e9:.2f})")
            durations.append(seconds)
        yield [*row, f"{durations[0] / min(durations[1:]):.2f}"]


def main() -> None:
    """Print the tables that are named on the command line, or all."""
    names = ["compilation", "h5ad", "reading", "csv"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", choices=names, help="default: all")
    parser.add_argument("--baseline", type=Path, help="a checkout, for compilation and h5ad")
    parser.add_argument("--cells", type=int, default=30_000, help="the cell count, for reading")
    options = parser.parse_args()
    checkouts = [_CHECKOUT, options.baseline.resolve()] if options.baseline else [_CHECKOUT]
    header = ["Run", "Seconds", "Baseline", "Ratio"] if options.baseline else ["Run", "Seconds"]
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        tables = {
            "compilation": ("Compilation", header, _generate_compilation_rows(checkouts)),
            "h5ad": ("Whole processes", header, _generate_h5ad_rows(checkouts)),
            "reading": (
                "Reading a table: seconds (peak GB)",
                ["Table", *run_reader.LOADERS, "Ratio to the fastest peer"],
                _generate_reading_rows(options.cells, directory),
            ),
            "csv": ("pbmc3k, CSV to CSV", header[:2], _generate_csv_rows(directory)),
        }
        for name in options.tables or names:
            print_table(*tables[name])


if __name__ == "__main__":
    main()
