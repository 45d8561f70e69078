genes <- c("gene7", "gene2", "gene90")
delayedAssign("imputed_sce", suppressMessages(impute_sce(make_sce(), seed = 0)))

test_that("the summaries are those of a gamma distribution around the imputed value", {
  mean <- get_assay_matrix(imputed_sce)[genes, ]
  sd <- posterior_sd(imputed_sce, genes)
  expect_identical(dimnames(sd), dimnames(mean))
  shape <- (mean / sd)^2
  bounds <- posterior_interval(imputed_sce, genes, level = 0.8)
  expect_equal(c(bounds$lower), c(qgamma(0.1, shape, shape / mean)), tolerance = 1e-5)
  expect_equal(c(bounds$upper), c(qgamma(0.9, shape, shape / mean)), tolerance = 1e-5)
  expected <- pgamma(1, shape, shape / mean, lower.tail = FALSE)
  expect_equal(c(expression_probability(imputed_sce, genes, 1)), c(expected), tolerance = 1e-4)
})

test_that("intervals are on the log scale of each container, also in a subset", {
  upper <- posterior_interval(imputed_sce, genes)$upper
  cells <- c(9, 4, 150)
  sce <- suppressMessages(impute_sce(make_sce(), scale = "log", lazy = TRUE, seed = 0))
  expected <- log_normalize(upper, mean(colSums(counts))) / log(2)
  actual <- posterior_interval(sce[100:1, cells], genes)$upper
  expect_equal(actual, expected[, cells], tolerance = 1e-5)
  for (object in make_seurat_variants()) {
    object <- RunImpute(object, seed.use = 0, verbose = FALSE)
    object <- subset(object, cells = colnames(counts)[cells])
    expected <- log_normalize(upper, 1e4)[, colnames(object)]
    expect_equal(posterior_interval(object, genes)$upper, expected, tolerance = 1e-5)
  }
})

test_that("an object without names is matched by position", {
  unnamed <- imputed_sce
  dimnames(unnamed) <- NULL
  expect_equal(c(posterior_sd(unnamed, 7)), c(posterior_sd(imputed_sce, "gene7")))
  expect_error(posterior_sd(unnamed[, 1:5], 7), "cannot be matched by name")
  expect_error(posterior_sd(unnamed[, 200:1], 7), "counts have changed")
})

test_that("invalid arguments are errors", {
  expect_error(posterior_sd(make_sce(), genes), "no imputation \"imputed\"")
  expect_error(posterior_sd(make_seurat(), genes), "no imputation \"imputed\"")
  expect_error(posterior_sd(imputed_sce, NULL), "at least one gene")
  expect_error(posterior_interval(imputed_sce, genes, level = 90), "level.* below 1; got 90")
  expect_error(expression_probability(imputed_sce, genes, -1), "threshold.*>= 0")
})
