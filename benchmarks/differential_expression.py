"""The error rate, power and speed of ``tl.compare_groups``; see docs/differential-expression.md."""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData
from scipy import sparse, stats

import scmend
from benchmarks import datasets, peers
from benchmarks.tables import Rows, print_tables

FDR = 0.05
_DIRECTORY = Path(__file__).parent


class Experiment(NamedTuple):
    """Cells with the arms ``"a"`` and ``"b"`` in ``obs["arm"]``, and the genes that differ."""

    adata: AnnData
    changed_genes: pd.Index
    sample_key: str | None


def create_experiment(
    adata: AnnData,
    rng: np.random.Generator,
    *,
    units: str = "cells",
    fraction: float = 0.5,
    is_planted: bool = False,
    depth: float = 1,
) -> Experiment:
    """Assign a random ``fraction`` of the cells or donors to arm b, and thin the counts.

    With ``units="pairs"``, each donor's two conditions go to the arms in random order. Planting
    lowers a tenth of the genes 1.5 to 4 times, three quarters of them in arm a, which also changes
    the composition. ``depth`` scales all counts of arm b.
    """
    codes = np.arange(adata.n_obs) if units == "cells" else adata.obs["donor"].factorize()[0]
    is_b = (rng.permutation(codes.max() + 1) < fraction * (codes.max() + 1))[codes]
    if units == "pairs":
        is_b ^= adata.obs["condition"].factorize()[0] == 0
    probabilities = np.outer([1.0, depth], np.ones(adata.n_vars))
    genes = rng.permutation(adata.n_vars)[: adata.n_vars // 10 if is_planted else 0]
    arms = (rng.random(len(genes)) < 0.25).astype(int)
    probabilities[arms, genes] /= np.exp(rng.uniform(np.log(1.5), np.log(4), len(genes)))
    counts = sparse.csr_matrix(adata.X, copy=True)
    if is_planted or depth != 1:
        entry_arms = np.repeat(is_b.astype(int), np.diff(counts.indptr))
        counts.data[:] = rng.binomial(
            counts.data.astype(int), probabilities[entry_arms, counts.indices]
        )
    thinned = AnnData(counts, adata.obs.assign(arm=np.where(is_b, "b", "a")), adata.var[[]])
    return Experiment(thinned, adata.var_names[genes], None if units == "cells" else "donor")


def shuffle_genes(adata: AnnData, rng: np.random.Generator) -> Experiment:
    """Keep the real response of a fifth of the genes, in a quarter of kang_ifnb.

    The other genes are shuffled together between cells of one type, so they stay co-expressed.
    """
    adata = adata[rng.random(adata.n_obs) < 0.25, rng.permutation(adata.n_vars)]
    rows = np.arange(adata.n_obs)
    for indices in adata.obs.groupby("cell_type").indices.values():
        rows[indices] = rng.permutation(indices)
    n_kept = adata.n_vars // 5
    counts = sparse.hstack([adata.X[:, :n_kept], adata.X[rows, n_kept:]], format="csr")
    obs = adata.obs.assign(arm=np.where(adata.obs["condition"] == "control", "a", "b"))
    return Experiment(AnnData(counts, obs, adata.var[[]]), adata.var_names[:n_kept], None)


def run_experiment(experiment: Experiment, **options: Any) -> pd.DataFrame:
    """Return the result of arm b against arm a, indexed by gene."""
    return scmend.tl.compare_groups(
        experiment.adata,
        "arm",
        reference="a",
        sample_key=experiment.sample_key,
        key_added=None,
        n_jobs=1,
        **options,
    ).set_index("names")


def measure_error_rate(
    create: Callable[[np.random.Generator], Experiment], n_repeats: int
) -> tuple[float, float, float]:
    """Return the mean false discovery proportion in a cell type, its error, and the true genes."""
    scores = []
    for seed in range(n_repeats):
        experiment = create(np.random.default_rng(seed))
        results = run_experiment(experiment, within="cell_type")
        results["is_rejected"] = results["pvals_adj"] <= FDR
        results["is_true"] = results["is_rejected"] & results.index.isin(experiment.changed_genes)
        n_rejected, n_true = (
            results.groupby("within")[["is_rejected", "is_true"]].sum().to_numpy().T
        )
        scores.append([np.mean((n_rejected - n_true) / np.maximum(n_rejected, 1)), n_true.mean()])
    # Cell types share their donors, so only the repeats are independent.
    proportions, true_counts = np.transpose(scores)
    return proportions.mean(), stats.sem(proportions), true_counts.mean()


def generate_error_rows(n_repeats: int = 10) -> Rows:
    """Measure the false discovery rate in the cell types of kang_ifnb."""
    adata = datasets.load("kang_ifnb")
    controls = adata[adata.obs["condition"] == "control"].copy()
    settings: dict[str, dict[str, Any]] = {
        "random labels": {},
        "twofold depth": {"depth": 0.5},
        "planted": {"is_planted": True},
        "planted, twofold depth": {"is_planted": True, "depth": 0.5},
    }
    experiments = {
        (units, name): partial(create_experiment, controls, units=units, **options)
        for units in ("donors", "cells")
        for name, options in settings.items()
    }
    experiments["cells", "planted, 10% against 90% of the cells"] = partial(
        create_experiment, controls, is_planted=True, fraction=0.1
    )
    experiments["cells", "real response, 80% of the genes shuffled"] = partial(shuffle_genes, adata)
    for labels, create in experiments.items():
        rate, error, n_true = measure_error_rate(create, n_repeats)
        yield *labels, f"{rate:.1%} ± {error:.1%}", f"{n_true:.0f}"


def _compute_raw_changes(adata: AnnData) -> tuple[pd.Series, pd.Series]:
    """Return log2 fold changes with a pseudocount of 1/2, and the total counts."""
    is_control = (adata.obs["condition"] == "control").to_numpy()
    sums = np.array([adata.X[mask].sum(0).A1 for mask in (~is_control, is_control)])
    changes = np.log2((sums[0] + 0.5) / (sums[1] + 0.5))
    changes -= np.median(changes[sums.sum(0) >= 50])
    return pd.Series(changes, adata.var_names), pd.Series(sums.sum(0), adata.var_names)


def measure_cell_power(adata: AnnData, seed: int, *, is_alone: bool = False) -> pd.DataFrame:
    """Test a quarter of kang_ifnb in each cell type, and score it against the other cells.

    With ``is_alone``, each call gets the cells of one type only.
    """
    is_tested = np.random.default_rng(seed).random(adata.n_obs) < 0.25
    options: dict[str, Any] = {"reference": "control", "sample_key": None, "key_added": None}
    results = scmend.tl.compare_groups(adata[is_tested], "condition", within="cell_type", **options)
    rows = {}
    for cell_type, stratum in results.groupby("within"):
        is_type = (adata.obs["cell_type"] == cell_type).to_numpy()
        cells = adata[is_tested & is_type].copy()
        table = scmend.tl.compare_groups(cells, "condition", **options) if is_alone else stratum
        table = table.set_index("names").dropna()
        raw, totals = (values[table.index] for values in _compute_raw_changes(cells))
        truth = _compute_raw_changes(adata[~is_tested & is_type])[0][table.index]
        sc.pp.normalize_total(cells)
        sc.pp.log1p(cells)
        sc.tl.rank_genes_groups(cells, "condition", reference="control", method="wilcoxon")
        wilcoxon = sc.get.rank_genes_groups_df(cells, None).set_index("names").loc[table.index]
        row = {}
        for name, scores, adjusted in (
            ("weighted", table["scores"], table["pvals_adj"]),
            ("unweighted", table["scores"], stats.false_discovery_control(table["pvals"])),
            ("wilcoxon", wilcoxon["scores"], stats.false_discovery_control(wilcoxon["pvals"])),
        ):
            row[name] = (adjusted <= FDR).sum()
            row[f"{name}_wrong"] = ((adjusted <= FDR) & (scores * truth < 0)).sum()
        top_genes = table["pvals"].nsmallest(row["weighted"]).index
        row["matched_wrong"] = (table["scores"] * truth < 0)[top_genes].sum()
        errors = [((x - truth)[totals < 100] ** 2).mean() for x in (table["logfoldchanges"], raw)]
        rows[cell_type] = row | {"error_ratio": errors[0] / errors[1]}
    return pd.DataFrame(rows).T.assign(gain=lambda table: table["weighted"] / table["unweighted"])


def generate_cell_rows() -> Rows:
    """Compare the weighted test with the unweighted one and with scanpy's Wilcoxon test."""
    adata = datasets.load("kang_ifnb")
    for title, is_alone in (("`within`", False), ("one type alone", True)):
        table = pd.concat([measure_cell_power(adata, seed, is_alone=is_alone) for seed in range(3)])
        discoveries = [
            f"{table[name].mean():.0f} ({table[f'{name}_wrong'].sum() / table[name].sum():.1%})"
            for name in ("weighted", "unweighted", "wilcoxon")
        ]
        gain = table["gain"].median()
        matched = f"{table['matched_wrong'].sum() / table['weighted'].sum():.1%}"
        yield title, *discoveries, matched, f"{gain:.2f}", f"{table['error_ratio'].median():.2f}"


def _write_pseudobulk(experiment: Experiment, directory: Path, *, is_paired: bool) -> None:
    """Write the sums by donor and arm of the genes that scmend tests."""
    sums = sc.get.aggregate(experiment.adata, ["donor", "arm"], "sum")
    counts = sums.to_df("sum").astype(int)
    directory.mkdir()
    counts.loc[:, counts.sum() >= 10].to_csv(directory / "counts.csv")
    design = sums.obs.assign(donor="donor" + sums.obs["donor"].astype(str))
    design[["donor", "arm"] if is_paired else ["arm"]].to_csv(directory / "design.csv")


def _time_experiment(experiment: Experiment) -> pd.DataFrame:
    start = time.process_time()
    table = run_experiment(experiment)
    return table.assign(seconds=time.process_time() - start)


def run_peer(name: str, directories: list[Path]) -> list[pd.DataFrame]:
    """Run ``"edger"`` or ``"pydeseq2"`` on the pseudobulk tables in ``directories``."""
    if name == "edger":
        command = ["Rscript", _DIRECTORY / "run_edger.R"]
    else:
        command = [peers.get_interpreter(name), "-P", "-Wignore", _DIRECTORY / "run_pydeseq2.py"]
    subprocess.run([*command, *directories], check=True)
    return [pd.read_csv(directory / f"{name}.csv", index_col=0) for directory in directories]


def score_tables(tables: list[pd.DataFrame], experiments: list[Experiment]) -> dict[str, float]:
    """Pool the repeats, and count true genes at the threshold with a realized error rate of 5%."""
    pooled = pd.concat(
        table.assign(is_true=table.index.isin(experiment.changed_genes))
        for table, experiment in zip(tables, experiments, strict=True)
    ).sort_values(["pvals_adj", "pvals"])
    true_counts = pooled["is_true"].cumsum().to_numpy()
    is_controlled = true_counts >= (1 - FDR) * np.arange(1, len(pooled) + 1)
    is_true = pooled["is_true"][pooled["pvals_adj"] <= FDR]
    return {
        "matched": true_counts[is_controlled].max(initial=0) / len(tables),
        "nominal": is_true.sum() / len(tables),
        "error_rate": (~is_true).sum() / max(len(is_true), 1),
        "seconds": np.median([table["seconds"].iloc[0] for table in tables]),
    }


def iter_sample_experiments() -> Iterator[tuple[str, str, list[Experiment]]]:
    """Yield planted effects in random splits of donors, and in donors' pairs of conditions."""
    kang = datasets.load("kang_ifnb")
    kang = kang[kang.obs["cell_type"] == "CD4+ T cells"]
    zhao = datasets.load("zhao_glioblastoma")
    for name, adata, control, n_repeats in (
        ("kang_ifnb", kang, "control", 2),
        ("zhao_glioblastoma", zhao, "ctrl", 20),
    ):
        for units, cells in (
            ("donors", adata[adata.obs["condition"] == control]),
            ("pairs", adata),
        ):
            generators = map(np.random.default_rng, range(n_repeats))
            experiments = [
                create_experiment(cells, rng, units=units, is_planted=True) for rng in generators
            ]
            yield name, units, experiments


def generate_sample_rows() -> Rows:
    """Compare with edgeR and PyDESeq2, whose times exclude summing the cells."""
    for name, units, experiments in iter_sample_experiments():
        run_experiment(experiments[0])
        results = {"scmend": list(map(_time_experiment, experiments))}
        with tempfile.TemporaryDirectory() as root:
            directories = [Path(root, str(index)) for index in range(len(experiments))]
            for experiment, directory in zip(experiments, directories, strict=True):
                _write_pseudobulk(experiment, directory, is_paired=units == "pairs")
            results |= {peer: run_peer(peer, directories) for peer in ("edger", "pydeseq2")}
        for method, tables in results.items():
            scores = score_tables(tables, experiments)
            nominal = f"{scores['nominal']:.1f} ({scores['error_rate']:.1%})"
            yield (
                name,
                units,
                method,
                f"{scores['matched']:.1f}",
                nominal,
                f"{scores['seconds']:.3f}",
            )


if __name__ == "__main__":
    print_tables(
        {
            "errors": (generate_error_rows, ["Units", "Setting", "FDR", "True genes"]),
            "cells": (
                generate_cell_rows,
                [
                    "Call",
                    "Weighted",
                    "Unweighted",
                    "Wilcoxon",
                    "Matched",
                    "Gain",
                    "Fold change error",
                ],
            ),
            "samples": (
                generate_sample_rows,
                ["Data", "Design", "Method", "At 5% realized", "At 5% nominal", "CPU seconds"],
            ),
        }
    )
