test_that("impute_matrix preserves dimnames, orientation and totals", {
  expect_identical(dimnames(imputed_counts), dimnames(counts))
  expect_equal(colSums(imputed_counts), colSums(counts), tolerance = 1e-6)
  expect_equal(rowSums(imputed_counts), rowSums(counts), tolerance = 0.02)
  expect_true(all(imputed_counts > 0))
  expect_identical(
    suppressMessages(impute_matrix(unname(counts), seed = 0)), unname(imputed_counts)
  )
})

test_that("every matrix class gives the same values", {
  integers <- counts
  storage.mode(integers) <- "integer"
  containers <- list(
    integers, as.data.frame(counts), sparse, methods::as(sparse, "TsparseMatrix"),
    Matrix::Matrix(counts, sparse = FALSE), DelayedArray::DelayedArray(sparse),
    t(DelayedArray::DelayedArray(t(integers))),
    HDF5Array::writeHDF5Array(counts, with.dimnames = TRUE)
  )
  for (x in containers) {
    expect_identical(suppressMessages(impute_matrix(x, seed = 0)), imputed_counts)
  }
})

test_that("a DelayedMatrix is read in blocks", {
  max_width <- 0
  record_width <- function(x) {
    max_width <<- max(max_width, NCOL(x))
    x
  }
  delayed <- DelayedArray:::stash_DelayedUnaryIsoOpStack(
    DelayedArray::DelayedArray(counts), record_width
  )
  suppressMessages(impute_matrix(delayed, seed = 0))
  expect_identical(max_width, 128)
})

test_that("set.seed() governs the result, and a size_factors seed leaves R's generator alone", {
  run <- function(seed) withr::with_seed(seed, suppressMessages(impute_matrix(counts)))
  expect_identical(run(1), run(1))
  expect_false(identical(run(1), run(2)))
  withr::local_seed(1)
  before <- .Random.seed
  expect_identical(
    suppressMessages(impute_matrix(counts, seed = 0, num.threads = 1)), imputed_counts
  )
  expect_identical(.Random.seed, before)
})

test_that("selected genes equal those rows of the full result", {
  for (genes in list(c("gene9", "gene2"), "gene5", c(7, 7, 1), -(1:100), 1:120 %% 50 == 0)) {
    for (lazy in c(FALSE, TRUE)) {
      actual <- suppressMessages(impute_matrix(sparse, genes = genes, seed = 0, lazy = lazy))
      expect_identical(as.matrix(actual), imputed_counts[genes, , drop = FALSE])
    }
  }
})

test_that("the log scale is log2 over centered size factors, and empty cells stay zero", {
  x <- cbind(counts, empty = 0)
  on_counts <- suppressMessages(impute_matrix(x, seed = 0))
  for (size_factors in list(NULL, seq_len(201))) {
    factors <- if (is.null(size_factors)) colSums(x) else size_factors
    expected <- log2(sweep(on_counts, 2, pmax(factors, 1e-9) / mean(factors), "/") + 1)
    actual <- suppressMessages(
      impute_matrix(x, scale = "log", size.factors = size_factors, seed = 0)
    )
    expect_equal(actual, expected, tolerance = 1e-6)
  }
})

test_that("named size factors are matched by name", {
  run <- function(x) {
    suppressMessages(impute_matrix(counts, scale = "log", size.factors = x, seed = 0))
  }
  expect_identical(run(rev(colSums(counts))), run(unname(colSums(counts))))
})

test_that("a gene of one sample stays there, however the samples are size_factors", {
  x <- rbind(counts, allele = 3 * (1:200 %% 5 == 0))
  sample <- ifelse(1:200 %% 5 == 0, NA, "b")
  actual <- suppressMessages(impute_matrix(x, block = sample, seed = 0))
  expect_lt(sum(actual["allele", !is.na(sample)]), 1e-3)
  named <- rev(stats::setNames(sample, colnames(x)))
  tables <- list(data.frame(sample, one = 1), data.frame(named, row.names = names(named)))
  for (block in c(list(factor(sample), is.na(sample), named, S4Vectors::Rle(sample)), tables)) {
    expect_identical(suppressMessages(impute_matrix(x, block = block, seed = 0)), actual)
  }
})

test_that("a single gene or cell returns a matrix", {
  for (x in list(counts[3, , drop = FALSE], counts[, 1, drop = FALSE])) {
    for (lazy in c(FALSE, TRUE)) {
      expect_equal(as.matrix(suppressMessages(impute_matrix(x, lazy = lazy))), x, tolerance = 0.01)
    }
  }
})

test_that("impute_matrix reports invalid input with R's names and indices", {
  with_na <- counts
  with_na[3, 7] <- NA
  expect_error(impute_matrix(with_na), "missing values.*row 3, column 7")
  storage.mode(with_na) <- "integer"
  expect_error(impute_matrix(with_na), "missing values.*row 3, column 7")
  expect_error(impute_matrix(DelayedArray::DelayedArray(with_na)), "missing values")
  expect_error(impute_matrix(log1p(counts)), "^the matrix looks log-.*check.counts = FALSE")
  expect_error(impute_matrix(counts > 0), "must be numeric")
  expect_error(impute_matrix(counts[0, ]), "at least one gene")
  expect_error(impute_matrix(make_sce()), "impute_sce")
  expect_error(impute_matrix(counts, block = 1:3), "3 labels for 200 cells")
  expect_error(impute_matrix(counts, genes = c("gene1", "CD4")), 'unknown genes: "CD4"')
  expect_error(impute_matrix(counts[c(1, 1:9), ], genes = "gene1"), "several rows are named")
  expect_error(impute_matrix(counts, genes = TRUE), "1 logical values for 120")
  expect_error(impute_matrix(counts, scale = "log1p"), "\"counts\" or \"log\"")
  expect_error(impute_matrix(counts, size.factors = 1:200), "only applies")
  expect_error(impute_matrix(counts, scale = "log", size.factors = 1:3), "200 finite numbers")
  expect_error(impute_matrix(counts, scale = "log", size.factors = 0:199), "unless a cell is empty")
  expect_error(impute_matrix(counts, num.threads = 0), "num.threads")
  expect_error(impute_matrix(counts, seed = 0.5), "seed")
  expect_error(impute_matrix(counts, estimate = "best"), '"posterior"')
  expect_error(impute_matrix(counts, check.count = FALSE), 'mean "check\\.counts"')
  expect_identical(
    dim(suppressMessages(impute_matrix(log1p(counts), check.counts = FALSE))), dim(counts)
  )
})

test_that("a result that is too large is an error before the counts are read", {
  huge <- DelayedArray::ConstantArray(c(30000L, 5000000L), NA_real_)
  expect_error(impute_matrix(huge), "30,000 genes x 5,000,000 cells needs 1200.0 GB.*lazy = TRUE")
  se <- SummarizedExperiment::SummarizedExperiment(list(counts = huge))
  expect_error(impute_sce(se, genes = 1:500), "dgCMatrix holds.*lazy = TRUE")
})
