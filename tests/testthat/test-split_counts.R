test_that("split_counts partitions the molecules of a matrix and of both containers", {
  parts <- split_counts(counts, keep = 0.8, seed = 0)
  expect_equal(as.matrix(parts$train + parts$test), counts)
  expect_equal(sum(parts$train) / sum(counts), 0.8, tolerance = 0.02)
  sce <- split_counts(split_counts(make_sce()), keep = 0.8, seed = 0)
  expect_equal(get_assay_matrix(sce, "test"), as.matrix(parts$test))
  for (object in make_seurat_variants()) {
    object <- split_counts(split_counts(object), keep = 0.8, seed = 0)
    expect_equal(get_layer_matrix(object, "counts", "test"), as.matrix(parts$test))
    imputed <- suppressMessages(RunImpute(object, assay = "train"))
    expect_identical(dim(posterior_sd(imputed, 1:2)), c(2L, 200L))
  }
})

test_that("split_counts rejects invalid arguments, and replaces no other data", {
  sce <- make_sce()
  SummarizedExperiment::assay(sce, "test") <- counts
  expect_error(split_counts(sce), "would be lost")
  expect_error(split_counts(make_seurat(), names = c("RNA", "test")), "overwrite the input")
  expect_error(split_counts(make_sce(), names = c("a", "a")), "two different names")
  expect_error(split_counts(counts, keep = 1), "keep.* must be a number")
})
