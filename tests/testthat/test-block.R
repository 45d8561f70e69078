sample_labels <- rep(c("a", "b"), each = 100)
sample_counts <- as_sparse(rbind(counts, allele = 3 * (sample_labels == "a")))
cell_metadata <- data.frame(
  Sample_ID = sample_labels, group, library = paste0("cell", 1:200), batch = "constant",
  row.names = colnames(counts)
)
sce <- SingleCellExperiment::SingleCellExperiment(
  list(counts = sample_counts),
  colData = cell_metadata
)
impute_counts <- function(...) suppressMessages(impute_matrix(sample_counts, seed = 0, ...))

test_that("block defaults to the columns that identify samples", {
  expected <- impute_counts(block = sample_labels)
  sce$donor <- matrix(1:400, 200)
  sce$patient <- as.list(sample_labels)
  expect_message(actual <- impute_sce(sce, seed = 0), "Sample_ID")
  expect_identical(get_assay_matrix(actual), expected)
  expect_identical(S4Vectors::metadata(actual)$imputed$params$block, "Sample_ID")

  object <- SeuratObject::CreateSeuratObject(sample_counts)
  object$orig.ident <- factor(sample_labels)
  object <- suppressMessages(RunImpute(object, scale = "counts", seed.use = 0))
  expect_identical(get_layer_matrix(object, "counts"), expected)
  expect_identical(SeuratObject::Command(object, "RunImpute.RNA", "block"), "orig.ident")
})

test_that("block = NULL uses no groups", {
  actual <- suppressMessages(impute_sce(sce, block = NULL, seed = 0))
  expect_identical(get_assay_matrix(actual), impute_counts())
  expect_false(identical(impute_counts(), impute_counts(block = sample_labels)))
  expect_null(S4Vectors::metadata(actual)$imputed$params$block)
})

test_that("fit_model and evaluate_imputation select the same columns", {
  fit <- function(...) suppressMessages(fit_model(sce, seed = 0, ...))
  expect_identical(fit(), fit(block = "Sample_ID"))
  compute_gain <- function(...) evaluate_imputation(sce, seed = 0, ...)["thinning", "held_out_gain"]
  gain <- compute_gain()
  expect_identical(gain, compute_gain(block = "Sample_ID"))
  expect_false(gain == compute_gain(block = NULL))
})

test_that("a model without groups ignores the sample columns", {
  model <- suppressMessages(fit_model(sce, block = NULL, seed = 0))
  actual <- suppressMessages(impute_sce(sce, model = model, seed = 0))
  expect_identical(get_assay_matrix(actual), impute_counts(model = model))
  expect_null(S4Vectors::metadata(actual)$imputed$params$block)
})
