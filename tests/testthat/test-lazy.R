test_that("any block of a lazy result equals the dense result", {
  expected <- suppressMessages(impute_matrix(counts, scale = "log", estimate = "draw", seed = 0))
  withr::local_seed(1)
  for (x in list(counts, sparse, HDF5Array::writeHDF5Array(counts, with.dimnames = TRUE))) {
    lazy <- suppressMessages(
      impute_matrix(x, scale = "log", estimate = "draw", seed = 0, lazy = TRUE)
    )
    expect_s4_class(lazy, "DelayedMatrix")
    expect_identical(as.matrix(lazy), expected)
    for (size in list(c(1, 1), c(2, 300), c(150, 3), c(0, 4))) {
      rows <- sample(120, size[1], TRUE)
      columns <- sample(200, size[2], TRUE)
      expect_identical(
        unname(as.matrix(lazy[rows, columns, drop = FALSE])),
        unname(expected[rows, columns, drop = FALSE])
      )
    }
  }
})

test_that("a lazy assay survives saveRDS() in a new process", {
  file <- withr::local_tempfile()
  saveRDS(suppressMessages(impute_sce(make_sce(), lazy = TRUE, seed = 0))[5:9, -1], file)
  actual <- run_in_subprocess(function(file) {
    sce <- readRDS(file)
    loadNamespace("SingleCellExperiment")
    values <- SummarizedExperiment::assay(sce, "imputed")
    list(dim(values), reticulate::py_available(), DelayedArray::as.matrix(values))
  }, file)
  expect_identical(actual, list(c(5L, 199L), FALSE, imputed_counts[5:9, -1]))
})

test_that("reading a lazy result fails if its file-backed counts changed", {
  file <- withr::local_tempfile()
  lazy <- suppressMessages(
    impute_matrix(HDF5Array::writeHDF5Array(counts, file, "counts"), lazy = TRUE)
  )
  unlink(file)
  HDF5Array::writeHDF5Array(replace(counts, cbind(3, 7), 99), file, "counts")
  expect_error(as.matrix(lazy), "have changed.*column 7")
  expect_error(lazy[3, ], "have changed.*row 3")
})

test_that("a result in a file needs neither Python nor this package", {
  file <- withr::local_tempfile()
  saved <- withr::local_tempfile()
  saveRDS(suppressMessages(impute_matrix(sparse, path = file, seed = 0)), saved)
  actual <- run_in_subprocess(function(saved) {
    loadNamespace("HDF5Array")
    list(DelayedArray::as.matrix(readRDS(saved)), c("scmend", "reticulate") %in% loadedNamespaces())
  }, saved)
  expect_identical(actual, list(imputed_counts, c(FALSE, FALSE)))
  expect_error(impute_matrix(sparse, path = file), "exists")
  expect_error(impute_matrix(sparse, path = file.path(file, "x.h5")), "not a writable directory")
  expect_error(impute_matrix(sparse, path = tempfile(), lazy = TRUE), "either")
})
