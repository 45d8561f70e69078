test_that("gene_correlation recovers a shared factor in a matrix and in both containers", {
  withr::local_seed(3)
  shared <- rgamma(200, 2, 0.5) * colSums(counts) / mean(colSums(counts))
  values <- rbind(counts, first = rpois(200, shared), second = rpois(200, shared))
  genes <- c("second", "gene100", "first")
  actual <- gene_correlation(values, genes, seed = 0)
  expect_identical(dimnames(actual), list(genes, genes))
  expect_gt(actual["first", "second"], 0.8)
  expect_lt(abs(actual["first", "gene100"]), 0.3)
  for (container in list(make_sce(values), make_seurat(as_sparse(values)))) {
    expect_equal(gene_correlation(container, genes, seed = 0), actual)
  }
  expect_error(gene_correlation(values, genes, method = "deepimpute"), "no posterior")
})
