# The cell types in 'group' differ in the first 40 genes.
expect_type_markers <- function(table) {
  indices <- as.integer(sub("gene", "", table$names[table$pvals_adj <= 0.05], fixed = TRUE))
  testthat::expect_gt(sum(indices <= 40), 25)
  testthat::expect_lt(sum(indices > 40), 5)
}

test_that("compare_groups tests cells, and gives one result for each container", {
  expect_message(table <- compare_groups(make_sce(), "group", reference = "a", seed = 0), "cells")
  expect_named(table, c(
    "group", "names", "scores", "logfoldchanges", "pvals", "pvals_adj", "logfoldchanges_se"
  ))
  expect_identical(unique(table$group), "b")
  expect_type_markers(table)
  top_gene <- table$names[1L]
  expect_gt(sum(counts[top_gene, group == "b"]), sum(counts[top_gene, group == "a"]))

  object <- SeuratObject::CreateSeuratObject(sparse)
  object$group <- factor(group)
  for (x in list(object, make_sce(DelayedArray::DelayedArray(sparse)))) {
    expect_equal(suppressMessages(compare_groups(x, "group", reference = "a", seed = 0)), table)
  }
})

test_that("compare_groups finds samples, and accepts strata and covariates", {
  sce <- make_sce()
  sce$donor <- rep(1:10, each = 20)
  expect_message(table <- compare_groups(sce, "group", groups = "b"), "samples \\(\"donor\"\\)")
  expect_type_markers(table)
  expect_message(compare_groups(sce, "group", sample.key = NULL), "cells as units")

  sce$site <- rep(c("x", "y"), each = 100)
  sce$score <- sin(1:200)
  expect_message(
    table <- compare_groups(sce, "group", groups = "b", within = "site", covariates = "score"),
    "paired samples.*adjusted for \"score\""
  )
  expect_identical(table$within, rep(c("x", "y"), each = 120))
})

test_that("compare_groups reports errors with R's names", {
  sce <- make_sce()
  expect_error(compare_groups(sce, "grop"), "Did you mean \"group\"")
  expect_error(compare_groups(sce, "group", groups = "c"), "Unknown group \"c\"")
  expect_error(compare_groups(counts, "group"), "expected a SummarizedExperiment")
  sce$batch <- group
  expect_error(compare_groups(sce, "group"), "confounded.*sample.key = NULL")
})

test_that("compare_groups reads Seurat's identities, and never the imputed values", {
  for (object in make_seurat_variants()) {
    expected <- compare_groups(object, "group", seed = 0, verbose = FALSE)
    object <- RunImpute(object, scale = "counts", verbose = FALSE)
    SeuratObject::Idents(object) <- "group"
    SeuratObject::DefaultAssay(object) <- "imputed"
    expect_identical(compare_groups(object, "ident", seed = 0, verbose = FALSE), expected)
    expect_error(compare_groups(object, "group", assay = "imputed"), "holds imputed values")
  }
  sce <- impute_sce(make_sce(), verbose = FALSE)
  expect_error(compare_groups(sce, "group", assay = "imputed"), "holds imputed values")
})
