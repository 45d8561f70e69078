test_that("impute_sce adds an assay, a latent representation, gene results and parameters", {
  before <- make_sce()
  sce <- suppressMessages(impute_sce(before, seed = 0))
  expect_identical(before, make_sce())
  expect_identical(SingleCellExperiment::counts(sce), sparse)
  expect_identical(get_assay_matrix(sce), imputed_counts)
  latent <- SingleCellExperiment::reducedDim(sce, "imputed_latent")
  expect_identical(rownames(latent), colnames(counts))
  expect_gt(abs(cor(latent[, 1], rep(1:2, 100))), 0.9)
  genes <- SummarizedExperiment::rowData(sce)
  expect_gt(mean(genes$imputed_structured[1:40]), 0.5)
  expect_lt(mean(genes$imputed_structured[41:120]), 0.25)
  expect_true(all(genes$imputed_filled))
  expect_identical(
    S4Vectors::metadata(sce)$imputed$params,
    list(method = "thinning", assay = "counts", estimate = "posterior", scale = "counts", seed = 0L)
  )
})

test_that("the recorded seed reproduces the result", {
  sce <- suppressMessages(impute_sce(make_sce()))
  again <- suppressMessages(impute_sce(sce, seed = S4Vectors::metadata(sce)$imputed$params$seed))
  expect_identical(again, sce)
})

test_that("a plain SummarizedExperiment keeps its class", {
  se <- SummarizedExperiment::SummarizedExperiment(list(raw = counts))
  se <- suppressMessages(impute_sce(se, 1, name = "custom", seed = 0))
  expect_identical(class(se)[1], "SummarizedExperiment")
  expect_identical(get_assay_matrix(se, "custom"), imputed_counts)
  expect_identical(nrow(S4Vectors::metadata(se)$custom$latent), 200L)
})

test_that("unselected genes are log-normalized with the object's size factors", {
  sce <- make_sce()
  SingleCellExperiment::sizeFactors(sce) <- factors <- seq(1, 5, length.out = 200)
  mixed <- counts
  mixed[2:3, ] <- imputed_counts[2:3, ]
  expected <- log2(sweep(mixed, 2, factors / mean(factors), "/") + 1)
  for (form in list(list(), list(lazy = TRUE), list(path = withr::local_tempfile()))) {
    actual <- suppressMessages(
      do.call(impute_sce, c(list(sce, genes = 2:3, scale = "log", seed = 0), form))
    )
    expect_equal(get_assay_matrix(actual), expected, tolerance = 1e-6)
    expect_identical(which(SummarizedExperiment::rowData(actual)$imputed_filled), 2:3)
    class <- if (length(form)) "DelayedMatrix" else "dgCMatrix"
    expect_s4_class(SummarizedExperiment::assay(actual, "imputed"), class)
  }
})

test_that("the log scale is that of logcounts, in any subset and either base", {
  factors <- seq(0.2, 1.8, length.out = 200)
  for (log_base in c(2, exp(1))) {
    sce <- make_sce()
    SingleCellExperiment::sizeFactors(sce) <- factors
    SingleCellExperiment::logcounts(sce) <- log(sweep(counts, 2, factors, "/") + 1, log_base)
    for (subset in list(sce, sce[, 1:80], sce[1:60, 101:200])) {
      actual <- get_assay_matrix(
        suppressMessages(impute_sce(subset, genes = 1, scale = "log", seed = 0))
      )
      expect_equal(actual[-1, ], get_assay_matrix(subset, "logcounts")[-1, ], tolerance = 1e-6)
      on_counts <- get_assay_matrix(suppressMessages(impute_sce(subset, seed = 0)))[1, ]
      on_logs <- log(on_counts / SingleCellExperiment::sizeFactors(subset) + 1, log_base)
      expect_equal(actual[1, ], on_logs, tolerance = 1e-6)
    }
  }
})

test_that("logcounts from another normalization are reported and ignored", {
  sce <- make_sce()
  SingleCellExperiment::logcounts(sce) <- sqrt(counts)
  suppressMessages(
    expect_message(sce <- impute_sce(sce, scale = "log", seed = 0), "cannot recover")
  )
  expect_identical(
    get_assay_matrix(sce), suppressMessages(impute_matrix(counts, scale = "log", seed = 0))
  )
})

test_that("counts may be an SVT_SparseMatrix", {
  skip_if_not_installed("SparseArray")
  svt <- methods::as(sparse, "SVT_SparseMatrix")
  expect_identical(suppressMessages(impute_matrix(svt, seed = 0)), imputed_counts)
  sce <- make_sce(svt)
  SingleCellExperiment::logcounts(sce) <- log1p(svt)
  actual <- suppressMessages(impute_sce(sce, scale = "log", lazy = TRUE, seed = 0))
  expect_equal(get_assay_matrix(actual), log1p(imputed_counts), tolerance = 1e-6)
})

test_that("block accepts column names, and antibodies keep their values", {
  sce <- make_sce(rbind(sparse, CD3 = 500 + 1:200))
  SummarizedExperiment::rowData(sce)$Type <- c(rep("Gene Expression", 120), "Antibody Capture")
  actual <- get_assay_matrix(suppressMessages(impute_sce(sce, block = "group", seed = 0)))
  expect_identical(unname(actual["CD3", ]), 500 + 1:200)
  expect_equal(actual[1:120, ], suppressMessages(impute_matrix(counts, block = group, seed = 0)))
})

test_that("errors leave the object unchanged, and later calls succeed", {
  sce <- make_sce()
  SummarizedExperiment::assay(sce, "logcounts") <- log1p(sparse)
  SummarizedExperiment::assay(sce, "missing") <- replace(counts, 5, NA)
  before <- serialize(sce, NULL)
  expect_error(impute_sce(sce, "logcounts"), '^the assay "logcounts" looks log-transformed')
  expect_error(impute_sce(sce, "raw"), 'no assay "raw". Valid: "counts", "logcounts"')
  expect_error(impute_sce(sce, "missing"), "missing values")
  expect_error(impute_sce(sce, block = 1:199), "199 labels for 200 cells")
  expect_error(impute_sce(sce, block = "batch"), '"batch". Valid: "group"')
  expect_error(impute_sce(sce, name = "counts"), "overwrite the input")
  expect_error(impute_sce(counts), "impute_matrix")
  expect_identical(serialize(sce, NULL), before)
  expect_identical(get_assay_matrix(suppressMessages(impute_sce(sce, seed = 0))), imputed_counts)
})

test_that("DeepImpute takes its published options, also lazily", {
  layers <- list(list(type = "dense", neurons = 16, activation = "relu"))
  run <- function(...) {
    suppressMessages(impute_sce(
      make_sce(),
      method = "deepimpute", genes_to_impute = paste0("gene", 1:30), max_epochs = 3,
      architecture = layers, policy = "max", seed = 0, ...
    ))
  }
  sce <- run()
  values <- get_assay_matrix(sce)
  expect_identical(values[-(1:30), ], counts[-(1:30), ])
  expect_true(all(values[1:30, ] > 0 & values[1:30, ] >= counts[1:30, ]))
  expect_identical(S4Vectors::metadata(sce)$imputed$fit$trained_epochs, 3L)
  lazy <- SummarizedExperiment::assay(run(lazy = TRUE), "imputed")
  expect_identical(as.matrix(lazy[2:3, ]), values[2:3, ])
})

test_that("dropout is restored and reported", {
  withr::local_seed(1)
  truth <- matrix(rpois(24000, rlnorm(120, 3, 0.5)), 120)
  observed <- truth * (runif(24000) > 0.2)
  sce <- SingleCellExperiment::SingleCellExperiment(list(counts = observed))
  expect_message(restored <- impute_sce(sce, seed = 0), "dropout: restoring it")
  expect_equal(sum(get_assay_matrix(restored)), sum(truth), tolerance = 0.02)
  expect_true(S4Vectors::metadata(restored)$imputed$fit$dropout)
  expect_equal(
    sum(get_assay_matrix(suppressMessages(impute_sce(sce, dropout = FALSE)))), sum(observed)
  )
})

test_that("subset.row imputes as in a subset of the rows, and keeps the other rows", {
  rows <- 11:100
  expected <- impute_sce(make_sce()[rows, ], seed = 0, verbose = FALSE)
  for (subset in list(rows, rev(rownames(counts)[rows]), 1:120 %in% rows)) {
    actual <- impute_sce(make_sce(), subset.row = subset, seed = 0, verbose = FALSE)
    expect_equal(get_assay_matrix(actual)[rows, ], get_assay_matrix(expected))
    expect_identical(get_assay_matrix(actual)[-rows, ], counts[-rows, ])
    expect_equal(get_reductions(actual), get_reductions(expected))
    expect_identical(which(SummarizedExperiment::rowData(actual)$imputed_filled), rows)
  }
  expect_equal(posterior_sd(actual, "gene20"), posterior_sd(expected, "gene20"))
  actual <- impute_sce(make_sce(), genes = 20, subset.row = rows, seed = 0, verbose = FALSE)
  expect_equal(get_assay_matrix(actual)["gene20", ], get_assay_matrix(expected)["gene20", ])
  expect_identical(get_assay_matrix(actual)[-20, ], counts[-20, ])
  expect_error(impute_sce(make_sce(), genes = 9:12, subset.row = rows), '"gene9", "gene10"\\.')
  expect_error(impute_sce(make_sce(), subset.row = "CD4"), "'subset.row' has unknown genes")
})
