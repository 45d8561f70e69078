# Computes the reference values with scanpy, in a separate Python process.
impute_with_scanpy <- function(x) {
  files <- file.path(withr::local_tempdir(), c("counts.mtx", "values.bin"))
  Matrix::writeMM(methods::as(Matrix::Matrix(x, sparse = TRUE), "generalMatrix"), files[1])
  program <- "import sys, scanpy as sc, scmend
adata = sc.io.read_mtx(sys.argv[1]).T
sc.pp.impute(adata, rng=7)
adata.layers['imputed'].tofile(sys.argv[2])"
  system2(reticulate::py_exe(), c("-c", shQuote(program), files), stderr = FALSE)
  values <- readBin(files[2], "double", prod(dim(x)), size = 4)
  matrix(values, nrow(x), dimnames = dimnames(x))
}

test_that("pbmc3k has the same values through scanpy, Bioconductor and Seurat", {
  path <- get_data_path("pbmc3k.h5ad")
  x <- reticulate::py_eval(sprintf("__import__('anndata').read_h5ad(r'%s').X.T", path))
  dimnames(x) <- list(paste0("gene", seq_len(nrow(x))), paste0("cell", seq_len(ncol(x))))
  expected <- impute_with_scanpy(x)
  sce <- SingleCellExperiment::SingleCellExperiment(list(counts = x))
  expect_true(identical(get_assay_matrix(suppressMessages(impute_sce(sce, seed = 7))), expected))
  object <- suppressMessages(
    RunImpute(SeuratObject::CreateSeuratObject(x), scale = "counts", seed.use = 7)
  )
  expect_true(identical(get_layer_matrix(object, "counts"), expected))
})

test_that("saved objects have the same values as through scanpy", {
  read <- function(name) readRDS(get_data_path("formats", paste0(name, ".rds")))
  sce <- read("sce_pbmc_small")
  expected <- impute_with_scanpy(SingleCellExperiment::counts(sce))
  expect_identical(get_assay_matrix(suppressMessages(impute_sce(sce, seed = 7))), expected)
  version5 <- if (has_seurat5()) c("seurat_v5_pbmc_small", "seurat_v5_split_layers")
  for (name in c("seurat_v4_pbmc_small", version5)) {
    object <- suppressMessages(RunImpute(read(name), scale = "counts", seed.use = 7))
    expect_identical(get_layer_matrix(object, "counts"), expected)
  }
  sce <- read("sce_small")
  expected <- impute_with_scanpy(SingleCellExperiment::counts(sce))
  expect_identical(get_assay_matrix(suppressMessages(impute_sce(sce, seed = 7))), expected)
})
