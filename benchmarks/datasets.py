"""Load the public data sets, which are not in the repository. docs/benchmarks.md lists them."""

import os
from pathlib import Path

import anndata
import pandas as pd

DATA_DIRECTORY = Path(os.environ.get("SCMEND_DATA", Path(__file__).parents[2] / "shared" / "data"))
UMI_DATASETS = (
    "pbmc3k",
    "kang_ifnb",
    "zheng_sorted",
    "malt_citeseq",
    "han_bladder",
    "pancreas_endocrine",
    "mixology_rnamix",
)


def load(name: str) -> anndata.AnnData:
    """Load the raw counts in ``<name>.h5ad``."""
    return anndata.read_h5ad(DATA_DIRECTORY / f"{name}.h5ad")


def load_table(relative_path: str) -> pd.DataFrame:
    """Load a CSV file in ``DATA_DIRECTORY``, with its first column as the index."""
    return pd.read_csv(DATA_DIRECTORY / relative_path, index_col=0)
