# Run once, with commit 8f84b56 installed in R 4.2. Later versions must read what it saved.
library(scmend)
set.seed(1)
block <- rep(c("a", "b"), each = 60)
profiles <- matrix(rlnorm(80, 0.5, 1), 40, 2)
rates <- profiles[, rep(1:2, 60)]
rates[1:4, block == "b"] <- 5 * rates[1:4, block == "b"]
gene_and_cell_names <- list(paste0("gene", 1:40), paste0("cell", 1:120))
counts <- matrix(as.double(rpois(length(rates), rates)), 40, dimnames = gene_and_cell_names)
sparse <- methods::as(Matrix::Matrix(counts, sparse = TRUE), "generalMatrix")

models <- list(
  thinning = fit_model(counts, block = block, seed = 0),
  deepimpute = fit_model(
    counts,
    method = "deepimpute", genes_to_impute = paste0("gene", 1:10), max_epochs = 3, seed = 0,
    architecture = list(list(type = "dense", neurons = 8, activation = "relu"))
  )
)
for (name in names(models)) {
  model_block <- if (name == "thinning") block
  model <- models[[name]]
  expected <- impute_matrix(counts, block = model_block, model = model, seed = 0)
  fixture <- list(model = model, counts = counts, block = model_block, expected = expected)
  saveRDS(fixture, paste0("model-", name, ".rds"), compress = "xz")
}

lazy_matrices <- list(
  groups = impute_matrix(sparse, block = block, lazy = TRUE, seed = 0),
  log = impute_matrix(counts, scale = "log", size.factors = 120:239, lazy = TRUE, seed = 0),
  deepimpute = impute_matrix(sparse, model = models$deepimpute, lazy = TRUE, seed = 0)
)
for (name in names(lazy_matrices)) {
  lazy <- lazy_matrices[[name]]
  fixture <- list(lazy = lazy, expected = DelayedArray::as.matrix(lazy))
  saveRDS(fixture, paste0("lazy-", name, ".rds"), compress = "xz")
}

sce <- SingleCellExperiment::SingleCellExperiment(list(counts = sparse))
saveRDS(impute_sce(sce, genes = 1:2, seed = 0), "imputed-sce.rds", compress = "xz")
object <- RunImpute(SeuratObject::CreateSeuratObject(sparse), features = 1:2, seed = 0)
saveRDS(object, "imputed-seurat.rds", compress = "xz")
