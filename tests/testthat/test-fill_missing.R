make_clinical_tables <- function() {
  withr::local_seed(1)
  trait <- rnorm(120)
  table <- data.frame(
    id = paste0("p", 1:120), x = trait + rnorm(120, sd = 0.1), n = as.integer(50 + 10 * trait),
    stage = cut(trait, c(-9, 0, 8, 9), c("low", "high", "top"), ordered_result = TRUE),
    site = ifelse(trait > 0.5, "a", "b"), smokes = trait > 0, day = as.Date("2020-01-01") + 1:120
  )
  incomplete <- table
  for (k in 2:6) incomplete[k + 10 * 0:9, k] <- NA
  list(truth = table, incomplete = incomplete)
}

test_that("fill_missing preserves column types and recovers the true values", {
  tables <- make_clinical_tables()
  expect_message(filled <- fill_missing(tables$incomplete, seed = 1), "filled 50 values")
  expect_identical(attr(filled, "report")$column, c("x", "n", "stage", "site", "smokes"))
  expect_lt(max(abs(filled$x - tables$truth$x)), 0.6)
  expect_gt(mean(filled[4:6] == tables$truth[4:6]), 0.98)
  attr(filled, "report") <- NULL
  filled[is.na(tables$incomplete)] <- NA
  expect_identical(filled, tables$incomplete)
})

test_that("fill_missing matches Python for a matrix and a SummarizedExperiment", {
  values <- as.matrix(make_clinical_tables()$incomplete[2:3])
  filled <- suppressMessages(fill_missing(values, seed = 2))
  python <- reticulate::import("scmend._missing", convert = FALSE)$fill_table
  frame <- reticulate::import("pandas", convert = FALSE)$DataFrame(values)
  expected <- reticulate::py_to_r(python(frame, rng = 2L)[0][0]$to_numpy())
  expect_identical(c(filled), c(expected))
  skip_if_not_installed("SummarizedExperiment")
  se <- SummarizedExperiment::SummarizedExperiment(list(protein = t(values)))
  se <- suppressMessages(fill_missing(se, seed = 2))
  expect_identical(c(t(SummarizedExperiment::assay(se, "filled"))), c(expected))
  expect_identical(SummarizedExperiment::assay(se, "filled_mask"), is.na(t(values)))
})

test_that("pooled draws recover a regression coefficient", {
  tables <- suppressMessages(fill_missing(make_clinical_tables()$incomplete, n.draws = 3, seed = 1))
  fits <- lapply(tables, function(table) lm(n ~ x, table))
  pooled <- pool_estimates(lapply(fits, coef), lapply(fits, function(fit) diag(vcov(fit))))
  expect_equal(pooled["x", "estimate"], 10, tolerance = 0.05)
})

test_that("fill_missing reports invalid input with R's names", {
  incomplete <- make_clinical_tables()$incomplete
  expect_error(fill_missing(incomplete, n.draws = 0), "n.draws must be")
  expect_error(fill_missing(incomplete[c(1:9, 9), ], "bilstm"), "time column 'day' has .* twice")
  incomplete$x[7] <- Inf
  expect_error(fill_missing(incomplete), "'x' holds inf at 7")
})
