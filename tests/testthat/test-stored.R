# stored/create.R saved these with commit 8f84b56. The tolerance is for other processors.
read_fixture <- function(name) readRDS(testthat::test_path("stored", paste0(name, ".rds")))

apply_saved_model <- function(fixture) {
  suppressMessages(impute_matrix(fixture$counts, fixture$block, model = fixture$model, seed = 0))
}

test_that("a saved DeepImpute model reproduces its recorded values", {
  fixture <- read_fixture("model-deepimpute")
  expect_equal(apply_saved_model(fixture), fixture$expected, tolerance = 1e-4)
})

# The migrated model may assign a cell to a neighboring leaf.
test_that("a saved default model approximates its recorded values", {
  fixture <- read_fixture("model-thinning")
  actual <- apply_saved_model(fixture)
  expect_identical(dimnames(actual), dimnames(fixture$expected))
  expect_gte(stats::cor(log1p(c(actual)), log1p(c(fixture$expected))), 0.999)
  expect_equal(colSums(actual), colSums(fixture$expected), tolerance = 1e-4)
})

test_that("saved lazy matrices reproduce their recorded values", {
  for (name in c("lazy-groups", "lazy-log", "lazy-deepimpute")) {
    fixture <- read_fixture(name)
    expect_equal(as.matrix(fixture$lazy), fixture$expected, tolerance = 1e-4)
    expect_equal(as.matrix(fixture$lazy[3:2, ]), fixture$expected[3:2, ], tolerance = 1e-4)
    expect_equal(as.matrix(fixture$lazy[, 9:7]), fixture$expected[, 9:7], tolerance = 1e-4)
  }
})

test_that("imputations in saved objects are replaced", {
  loadNamespace("SingleCellExperiment")
  sce <- suppressMessages(impute_sce(read_fixture("imputed-sce"), seed = 0))
  expect_true(all(SummarizedExperiment::rowData(sce)$imputed_filled))
  loadNamespace("SeuratObject")
  object <- suppressMessages(RunImpute(read_fixture("imputed-seurat"), seed.use = 0))
  expect_true(all(object[["imputed"]][[]]$filled))
  expect_identical(SeuratObject::Reductions(object), "latent")
})
