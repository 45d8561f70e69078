test_that("empty droplets do not change the cells' values", {
  withr::local_seed(1)
  cells <- sparse * 10 + sparse[, c(3:200, 1:2)]
  droplet_count <- 25000
  genes <- sample(120, 2 * droplet_count, replace = TRUE, prob = rowSums(counts))
  droplets <- Matrix::sparseMatrix(genes, rep(seq_len(droplet_count), 2), x = 1)
  filtered <- suppressMessages(impute_matrix(cells, genes = 1:10, seed = 0))
  unfiltered <- suppressMessages(impute_matrix(cbind(cells, droplets), genes = 1:10, seed = 0))
  expect_equal(unfiltered[, 1:200], filtered, tolerance = 1e-3)
})

test_that("a model fitted on the names 0, 1, ... matches shuffled genes by name", {
  numbered <- `rownames<-`(counts, 0:119)
  model <- suppressMessages(fit_model(numbered, seed = 0))
  order <- withr::with_seed(1, sample(120))
  actual <- suppressMessages(impute_matrix(numbered[order, ], model = model))
  expect_equal(unname(actual), unname(imputed_counts[order, ]), tolerance = 1e-4)
})

test_that("a model fitted without names rejects shuffled genes", {
  model <- suppressMessages(fit_model(unname(counts), seed = 0))
  expect_equal(
    suppressMessages(impute_matrix(counts, model = model)), imputed_counts, tolerance = 1e-4
  )
  shuffled <- counts[withr::with_seed(1, sample(120)), ]
  expect_error(impute_matrix(shuffled, model = model), "abundances.*check.counts = FALSE")
})

test_that("transposed counts are rejected", {
  transposed <- Matrix::t(sparse)
  for (x in list(t(counts), transposed, DelayedArray::DelayedArray(transposed))) {
    expect_error(impute_matrix(x), "cell barcodes.*Transpose")
  }
  expect_error(fit_model(transposed), "cell barcodes")
  sce <- SingleCellExperiment::SingleCellExperiment(list(counts = transposed))
  expect_error(impute_sce(sce), "cell barcodes")
  sce$label <- c("a", "b")
  expect_error(consensus_clusters(sce, "label"), "cell barcodes")
  expect_error(RunImpute(SeuratObject::CreateSeuratObject(transposed)), "cell barcodes")
})

test_that("a method that contradicts the model is rejected", {
  fixture <- readRDS(test_path("stored", "model-deepimpute.rds"))
  expect_error(
    impute_matrix(fixture$counts, model = fixture$model, method = "thinning"),
    "thinning.*deepimpute|deepimpute.*thinning"
  )
})
