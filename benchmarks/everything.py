"""Time every public function through each interface, on a small and a ten times larger input.

``make bench-everything``. Name a size (small, large), interfaces (python, r, cli) or functions to
run only those, as in ``make bench-everything ARGS="small cli"``.
"""

import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import scmend
from benchmarks.measuring import measure_seconds, run_in_new_process
from benchmarks.run_method import read_memory_bytes
from benchmarks.tables import print_table

_ROOT = Path(__file__).parents[1]
#: The factor on the number of rows.
_SIZES = {"small": 1, "large": 10}
_PLOT_OPTIONS = {"return_fig": True}
#: Each takes an ``Inputs``.
_PYTHON_CALLS: dict[str, Callable[[Any], Any]] = {
    "pp.impute": lambda x: scmend.pp.impute(x.adata),
    "pp.impute, lazy": lambda x: scmend.pp.impute(x.adata, lazy=True),
    "pp.impute, draw": lambda x: scmend.pp.impute(x.adata, estimate="draw"),
    "pp.impute, deepimpute": lambda x: scmend.pp.impute(x.adata, method="deepimpute"),
    "fit, Model.save": lambda x: scmend.fit(x.adata).save(x.directory / "new.npz"),
    "load, Model.apply, Result.block": lambda x: (
        scmend.load(x.directory / "model.npz").apply(x.adata.X).block()
    ),
    "get.imputed": lambda x: scmend.get.imputed(x.adata, x.genes),
    "get.lazy_layer": lambda x: scmend.get.lazy_layer(x.adata).compute(),
    "get.posterior_sd": lambda x: scmend.get.posterior_sd(x.adata, x.genes),
    "get.posterior_interval": lambda x: scmend.get.posterior_interval(x.adata, x.genes),
    "get.expression_probability": lambda x: scmend.get.expression_probability(x.adata, x.genes, 1),
    "write": lambda x: scmend.write(x.directory / "new.h5ad", x.adata),
    "pp.split_counts": lambda x: scmend.pp.split_counts(x.adata),
    "pp.mask_counts": lambda x: scmend.pp.mask_counts(x.adata),
    "pp.rspr": lambda x: scmend.pp.rspr(x.tables["bulk"].T),
    "pp.fill_missing": lambda x: scmend.pp.fill_missing(x.tables["table"]),
    "pp.fill_missing, 10 draws": lambda x: scmend.pp.fill_missing(x.tables["table"], n_draws=10),
    **{
        f"pp.fill_missing, {method}": lambda x, method=method, name=name: scmend.pp.fill_missing(
            x.tables[name], method
        )
        for method, name in (
            *(("iterative", "table"), ("bilstm", "series"), ("brits", "series")),
            ("conv_autoencoder", "records"),
        )
    },
    "tl.pool_estimates": lambda x: scmend.tl.pool_estimates(
        x.tables["bulk"].T, x.tables["bulk"].T.abs() + 1
    ),
    "tl.evaluate, pl.evaluation": lambda x: scmend.pl.evaluation(
        scmend.tl.evaluate(x.adata, label_key="group"), **_PLOT_OPTIONS
    ),
    "tl.audit": lambda x: scmend.tl.audit(x.adata, "group"),
    "tl.compare_groups": lambda x: scmend.tl.compare_groups(x.adata, "group"),
    "tl.compare_groups, samples, pl.volcano": lambda x: scmend.pl.volcano(
        scmend.tl.compare_groups(x.adata, "arm", reference="control", sample_key="unit"),
        **_PLOT_OPTIONS,
    ),
    "tl.gene_correlation": lambda x: scmend.tl.gene_correlation(x.adata, x.genes),
    "tl.consensus_clusters": lambda x: scmend.tl.consensus_clusters(x.adata, ["group", "rough"]),
    "tl.project_reference": lambda x: scmend.tl.project_reference(
        x.adata, x.adata[:500], reference_key="group"
    ),
    "tl.spread_labels": lambda x: scmend.tl.spread_labels(x.adata, "few"),
    "tl.cluster_fit": lambda x: scmend.tl.cluster_fit(x.adata, "X_imputed_latent"),
    "pl.compare": lambda x: scmend.pl.compare(
        x.adata, x.genes[:3], groupby="group", **_PLOT_OPTIONS
    ),
    "pl.fit": lambda x: scmend.pl.fit(x.adata, **_PLOT_OPTIONS),
    "pl.consensus": lambda x: scmend.pl.consensus(x.adata, **_PLOT_OPTIONS),
    "report": lambda x: scmend.report(x.adata, x.directory / "new.html", label_key="group"),
    "simulate": lambda x: scmend.simulate(*x.adata.shape, depth=2500),
}
_R_FUNCTIONS = (
    *("impute_matrix", "impute_sce", "impute_sce, draw", "RunImpute", "fit_model, save_model"),
    *("load_model", "posterior_sd", "posterior_interval", "expression_probability", "split_counts"),
    *("compare_groups", "compare_groups, samples", "gene_correlation", "evaluate_imputation"),
    *("report", "rspr", "fill_missing", "pool_estimates", "consensus_clusters"),
    *("project_reference", "spread_labels", "cluster_fit"),
)
_CLI_ARGUMENTS = {
    "impute": "impute counts.h5ad -o new.h5ad",
    "impute, draw": "impute counts.h5ad -o new.h5ad --estimate draw",
    "evaluate": "evaluate counts.h5ad -o new.html",
    "compare": "compare counts.h5ad -o new.csv --groupby group",
    "compare, samples": "compare counts.h5ad -o new.csv --groupby arm --reference control "
    "--sample-key unit",
    "fill": "fill table.csv -o new.csv",
    "simulate": "simulate -o new.h5ad --cells {cells} --genes 3000 --depth 2500",
}


class _Measurement(NamedTuple):
    """The result of one new process."""

    first_seconds: float
    #: The time of a second call, which a command does not have.
    warm_seconds: float | None
    peak_bytes: float


def _write_inputs(directory: Path) -> None:
    from benchmarks.everything_data import write_inputs

    write_inputs(directory, _SIZES[directory.name])


def _measure_python(name: str, directory: Path) -> _Measurement:
    from benchmarks.everything_data import Inputs

    logging.getLogger("scmend").setLevel(logging.ERROR)
    call = partial(_PYTHON_CALLS[name], Inputs.from_directory(directory))
    return _Measurement(measure_seconds(call), measure_seconds(call), read_memory_bytes("VmHWM"))


def _measure_r(name: str, directory: Path) -> _Measurement:
    command = [_ROOT / "tools/r-lane", "new", "Rscript", Path(__file__).with_suffix(".R"), name]
    output = subprocess.check_output([*command, directory], text=True)
    return _Measurement(*map(float, output.split()))


def _measure_cli(name: str, directory: Path) -> _Measurement:
    from benchmarks.everything_data import N_CELLS

    arguments = _CLI_ARGUMENTS[name].format(cells=N_CELLS * _SIZES[directory.name]).split()
    start = time.perf_counter()
    command = [Path(sys.executable).with_name("scmend"), *arguments, "--force", "-q"]
    process = subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return _Measurement(time.perf_counter() - start, None, 1024 * usage.ru_maxrss)


_INTERFACES = {
    "python": (_measure_python, _PYTHON_CALLS),
    "r": (_measure_r, _R_FUNCTIONS),
    "cli": (_measure_cli, _CLI_ARGUMENTS),
}


def _measure_row(interface: str, name: str, directory: Path) -> list[str]:
    measure, _ = _INTERFACES[interface]
    first_seconds, warm_seconds, peak_bytes = run_in_new_process(measure, name, directory)
    warm = "" if warm_seconds is None else f"{warm_seconds:.2f}"
    return [f"`{name}`", f"{first_seconds:.1f}", warm, f"{peak_bytes / 1e9:.1f}"]


def main() -> None:
    """Print a table for each size and interface."""
    sizes = [size for size in _SIZES if size in sys.argv[1:]] or _SIZES
    requested = set(sys.argv[1:]) - set(_SIZES)
    header = "Function", "First call", "Warm", "Peak GB"
    for size in sizes:
        with tempfile.TemporaryDirectory() as root:
            directory = Path(root, size)
            run_in_new_process(_write_inputs, directory)
            for interface, (_, names) in _INTERFACES.items():
                selected = [x for x in names if not requested or {x, interface} & requested]
                if selected:
                    rows = (_measure_row(interface, name, directory) for name in selected)
                    print_table(f"{interface}, {size} input", header, rows)


if __name__ == "__main__":
    main()
