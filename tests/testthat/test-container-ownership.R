# Runs the statements that the error of writer(x) lists, as a user would.
apply_deletions <- function(x, writer) {
  error <- testthat::expect_error(writer(x), "would be lost")
  environment <- list2env(list(x = x), parent = asNamespace("SingleCellExperiment"))
  eval(parse(text = strsplit(conditionMessage(error), "\n")[[1L]][-1L]), environment)
  environment$x
}

test_that("no field of a user's SingleCellExperiment is replaced", {
  sce <- make_sce()
  SummarizedExperiment::assay(sce, "logcounts") <- log1p(counts)
  expect_error(impute_sce(sce, name = "logcounts"), "assay(x, \"logcounts\") <- NULL", fixed = TRUE)
  expect_error(rspr(sce, "counts", name = "logcounts"), "would be lost")
  expect_error(fill_missing(sce, name = "logcounts"), "would be lost")
  conflicts <- rep(list(sce), 4)
  SummarizedExperiment::assay(conflicts[[1]], "imputed") <- counts
  SingleCellExperiment::reducedDim(conflicts[[2]], "imputed_latent") <- t(counts)
  SummarizedExperiment::rowData(conflicts[[3]])$imputed_filled <- "user"
  S4Vectors::metadata(conflicts[[4]])$imputed <- list(params = "user")
  for (x in conflicts) {
    x <- apply_deletions(x, impute_sce)
    expect_identical(get_assay_matrix(suppressMessages(impute_sce(x, seed = 0))), imputed_counts)
  }
})

test_that("another function's result is replaced with all its fields", {
  sce <- make_sce()[, 1:20]
  SummarizedExperiment::assay(sce, "logcounts") <- log1p(counts[, 1:20])
  denoise <- function(x) suppressMessages(rspr(x, name = "imputed", seed = 0))
  impute <- function(x) suppressMessages(impute_sce(x, seed = 0))
  expect_identical(get_existing_fields(denoise(impute(sce))), get_existing_fields(denoise(sce)))
  expect_identical(impute(denoise(sce)), impute(sce))
  denoised <- denoise(sce)
  SingleCellExperiment::reducedDim(denoised, "imputed_latent") <- t(counts[, 1:20])
  expect_error(impute(denoised), "reducedDim(x, \"imputed_latent\")", fixed = TRUE)
})

test_that("ownership survives cbind", {
  sce <- suppressMessages(impute_sce(make_sce(), seed = 1))
  combined <- SingleCellExperiment::cbind(sce[, 1:100], sce[, 101:200])
  actual <- suppressMessages(impute_sce(combined, seed = 0))
  expect_identical(get_assay_matrix(actual), imputed_counts)
  expect_named(S4Vectors::metadata(actual), "imputed")
})

test_that("after merge, the error lists the fields to delete", {
  for (object in make_seurat_variants()) {
    object <- suppressMessages(RunImpute(object, seed.use = 0))
    merged <- suppressWarnings(suppressMessages(merge(object[, 1:100], object[, 101:200])))
    actual <- suppressMessages(RunImpute(apply_deletions(merged, RunImpute), seed.use = 0))
    expect_equal(
      get_layer_matrix(actual, "data"), log_normalize(imputed_counts, 1e4), tolerance = 1e-6
    )
  }
})

test_that("each imputation of a Seurat object keeps its own reduction", {
  first <- suppressMessages(RunImpute(make_seurat(), seed.use = 0))
  object <- first
  for (seed in 1:2) {
    object <- suppressWarnings(
      suppressMessages(RunImpute(object, new.assay.name = "second", seed.use = seed))
    )
    expect_identical(SeuratObject::Reductions(object), c("latent", "second.latent"))
    expect_identical(object[["latent"]], first[["latent"]])
  }
  expect_error(RunImpute(first, NULL, "second", "latent"), "would be lost")
  expect_error(cluster_fit(first, "latent", name = "latent"), "overwrite the input")
  expect_error(cluster_fit(first, name = "latent"), "would be lost")
})

test_that("functions that label cells replace only their own results", {
  for (x in make_labeled_objects()) {
    expect_error(consensus_clusters(x, "one", name = "two"), "would be lost")
    expect_error(project_reference(x, x, "cell_type", name = "two"), "would be lost")
    clustered <- suppressMessages(consensus_clusters(x, c("one", "two")))
    actual <- suppressMessages(project_reference(clustered, x, "cell_type", name = "consensus"))
    fresh <- suppressMessages(project_reference(x, x, "cell_type", name = "consensus"))
    expect_identical(get_existing_fields(actual), get_existing_fields(fresh))
    x <- add_embedding(x, "clusterfit", matrix(1, 300, 2), "RNA")
    if (is_seurat(x)) x@reductions$clusterfit@misc <- list()
    expect_error(cluster_fit(x), "would be lost")
  }
})
