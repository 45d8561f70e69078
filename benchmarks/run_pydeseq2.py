"""Test pseudobulk tables with PyDESeq2, in its own environment: ``run_pydeseq2.py DIRECTORY...``.

Each directory has counts.csv (units x genes) and design.csv, and gets pydeseq2.csv.
"""

import sys
import time
from pathlib import Path

import pandas as pd
from pydeseq2.dds import DeseqDataSet
from pydeseq2.ds import DeseqStats

for directory in map(Path, sys.argv[1:]):
    counts = pd.read_csv(directory / "counts.csv", index_col=0)
    design = pd.read_csv(directory / "design.csv", index_col=0)
    start = time.process_time()
    dataset = DeseqDataSet(
        counts=counts, metadata=design, design="~" + " + ".join(design), n_cpus=1, quiet=True
    )
    dataset.deseq2()
    statistics = DeseqStats(dataset, contrast=["arm", "b", "a"], n_cpus=1, quiet=True)
    statistics.summary()
    table = statistics.results_df.rename(columns={"padj": "pvals_adj", "pvalue": "pvals"})
    table.assign(seconds=time.process_time() - start).to_csv(directory / "pydeseq2.csv")
