part_indices <- list(1:150, 151:300)
merge_dr <- if (has_seurat5()) TRUE else "latent"

# Imputes each half of 'x', and combines the halves as users do.
impute_parts <- function(x, second_scale = "log", ...) {
  impute <- if (is_seurat(x)) RunImpute else impute_sce
  parts <- Map(
    function(cells, scale) impute(x[, cells], scale = scale, verbose = FALSE, ...),
    part_indices, c("log", second_scale)
  )
  if (is_seurat(x)) {
    return(suppressWarnings(suppressMessages(merge(parts[[1]], parts[[2]], merge.dr = merge_dr))))
  }
  # cbind() requires the same rowData, and reductions of the same width.
  parts <- lapply(parts, function(part) {
    SummarizedExperiment::rowData(part) <- NULL
    latent <- SingleCellExperiment::reducedDim(part, "imputed_latent")
    SingleCellExperiment::reducedDim(part, "imputed_latent") <- latent[, 1:2]
    part
  })
  do.call(SingleCellExperiment::cbind, parts)
}

get_latent_name <- function(x) if (is_seurat(x)) "latent" else "imputed_latent"

test_that("every reader detects parts that were imputed separately", {
  expected <- "imputed separately, by 2 models.*RunImpute\\(\\).*fit_model\\(\\)"
  for (x in lapply(make_labeled_objects(), impute_parts)) {
    expect_error(spread_labels(x, "partial", reduction = get_latent_name(x)), expected)
    expect_error(cluster_fit(x, get_latent_name(x)), expected)
    expect_error(consensus_clusters(x, c("one", "two"), imputed = "imputed"), expected)
    expect_error(project_reference(x, x, "cell_type", imputed = "imputed"), expected)
    expect_error(posterior_sd(x, "gene1"), expected)
    one_part <- spread_labels(x[, 1:150], "partial", NULL, get_latent_name(x), verbose = FALSE)
    expect_gt(mean(as.character(one_part$partial_spread) == one_part$cell_type), 0.95)
  }
})

test_that("other reductions stay usable, and imputing again repairs the object", {
  x <- impute_parts(make_labeled_objects()$sce)
  expect_silent(spread_labels(x, "partial", verbose = FALSE))
  x <- impute_sce(x, verbose = FALSE)
  expect_silent(spread_labels(x, "partial", reduction = "imputed_latent", verbose = FALSE))
  expect_identical(dim(posterior_sd(x, "gene1")), c(1L, 300L))
})

test_that("parts that share a model have one latent representation", {
  for (x in make_labeled_objects()) {
    x <- impute_parts(x, model = fit_model(x, seed = 0, verbose = FALSE))
    x <- spread_labels(x, "partial", reduction = get_latent_name(x), verbose = FALSE)
    expect_gt(mean(as.character(x$partial_spread) == x$cell_type), 0.95)
  }
})

test_that("after cbind, parts that share a model and a scale keep their posterior", {
  sce <- make_labeled_objects()$sce
  model <- fit_model(sce, seed = 0, verbose = FALSE)
  parts <- lapply(part_indices, function(cells) {
    impute_sce(sce[, cells], scale = "log", model = model, verbose = FALSE)
  })
  combined <- do.call(SingleCellExperiment::cbind, parts)
  expected <- do.call(cbind, lapply(parts, posterior_sd, 1:3))
  expect_equal(posterior_sd(combined[, 300:1], 1:3), expected[, 300:1])
  expect_error(posterior_sd(impute_parts(sce, "counts", model = model), 1), "different settings")
})

test_that("a user's column with the identifier's name is not replaced", {
  sce <- make_sce()
  object <- make_seurat()
  sce$imputed_model_id <- object$imputed_model_id <- "user"
  expect_error(impute_sce(sce), "would be lost.*imputed_model_id")
  expect_error(RunImpute(object), "would be lost.*imputed_model_id")
})
