make_noisy_matrix <- function() {
  withr::local_seed(1)
  truth <- outer(rnorm(400), rnorm(12))
  dimnames(truth) <- list(paste0("g", 1:400), paste0("s", 1:12))
  list(truth = truth, noisy = truth + rnorm(length(truth), sd = 0.5))
}

test_that("rspr reduces noise, preserves dimnames and matches Python", {
  matrices <- make_noisy_matrix()
  expect_message(actual <- rspr(matrices$noisy, seed = 3, fdr = 0.1), "400 genes x 12 samples")
  expect_lt(sd(actual - matrices$truth), 0.3)
  expect_identical(dimnames(actual), dimnames(matrices$noisy))
  reduce <- reticulate::import("scmend._rspr")$reduce_noise
  expect_identical(unname(actual), t(reduce(t(matrices$noisy), rng = 3L, fdr = 0.1)[[0]]))
})

test_that("rspr adds an assay to a SummarizedExperiment", {
  skip_if_not_installed("SummarizedExperiment")
  noisy <- make_noisy_matrix()$noisy
  se <- SummarizedExperiment::SummarizedExperiment(list(logcounts = noisy))
  se <- suppressMessages(rspr(se, seed = 1))
  expect_identical(SummarizedExperiment::assay(se, "rspr"), suppressMessages(rspr(noisy, seed = 1)))
  expect_equal(S4Vectors::metadata(se)$rspr$sigma, 0.5, tolerance = 0.1)
})

test_that("rspr reports invalid input with R's names and indices", {
  noisy <- make_noisy_matrix()$noisy
  expect_error(rspr(t(noisy)), "got 12 genes x 400 samples")
  expect_error(rspr(noisy, n.repeats = 0.5), "n.repeats must be an integer")
  expect_error(rspr(replace(noisy, 2, NA)), "in row 2, column 1")
})
