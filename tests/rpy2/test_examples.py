"""Run the examples in the README and the manual that require R."""

import subprocess

import rpy2.robjects

from tests.python.support import read_doc_examples

SETUP_SCRIPT = """
set.seed(1)
genes <- c("CD4", "FOXP3", paste0("g", 3:60))
counts <- matrix(rpois(6000, 2), 60, dimnames = list(genes, paste0("c", 1:100)))
cells <- data.frame(donor = rep(c("a", "b"), 50), row.names = colnames(counts))
sce <- SingleCellExperiment::SingleCellExperiment(list(counts = counts), colData = cells)
"""


def test_r_examples_run(tmp_path):
    seurat = (
        "library(scmend); seurat <- SeuratObject::CreateSeuratObject(counts, meta.data = cells)"
    )
    check = "stopifnot(c('imputed' %in% names(sce@assays), 'imputed' %in% names(seurat)))"
    script = tmp_path / "examples.R"
    script.write_text("\n".join([SETUP_SCRIPT, seurat, *read_doc_examples("r").values(), check]))
    subprocess.run(["Rscript", script], check=True)


def test_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rpy2.robjects.r(SETUP_SCRIPT + "saveRDS(sce, 'object.rds')")
    exec(read_doc_examples("python")["r.md"], names := {})
    assert names["adata"].shape == (100, 60)
    assert "imputed" in rpy2.robjects.r("SummarizedExperiment::assayNames")(names["imputed"])
