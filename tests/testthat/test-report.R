read_text <- function(path) paste(readLines(path, warn = FALSE, encoding = "UTF-8"), collapse = " ")

test_that("report writes the same scores for a SingleCellExperiment and a Seurat object", {
  path <- withr::local_tempfile(fileext = ".html")
  sce <- make_sce()
  SingleCellExperiment::reducedDim(sce, "UMAP") <- t(counts[1:2, ])
  others <- list(smooth = list(estimate = "smooth"))
  expect_message(
    scores <- report(sce, path, others = others, genes = "gene3", labels = "group", seed = 0),
    "wrote "
  )
  expect_identical(rownames(scores), c("counts", "thinning", "smooth"))
  expect_match(attr(scores, "verdict"), "^Imputation (helps|adds little)")
  expect_named(attr(scores, "verdicts"), c("thinning", "smooth"))
  expect_identical(nrow(attr(scores, "audit")), 0L)
  version <- format(utils::packageVersion("scmend"))
  for (expected in c(attr(scores, "verdict"), "your UMAP", "gene3", "seed = 0", version)) {
    expect_match(read_text(path), expected, fixed = TRUE)
  }

  actual <- suppressMessages(report(make_seurat(), path, labels = "group", seed = 0))
  expect_identical(actual$held_out_gain, scores$held_out_gain[1:2])
})

test_that("report names a gene whose difference between samples is lost", {
  donor <- rep(c("x", "y"), each = 100)
  values <- counts
  values["gene100", ] <- withr::with_seed(0, rpois(200, ifelse(donor == "x", 4, 0.1)))
  sce <- make_sce(values)
  sce$donor <- donor
  path <- withr::local_tempfile(fileext = ".html")
  scores <- suppressMessages(report(sce, path, block = NULL, estimate = "smooth", seed = 0))
  audit <- attr(scores, "audit")
  expect_identical(audit[1L, c("sample", "gene")], data.frame(sample = "y", gene = "gene100"))
  expect_gt(audit$log2_ratio[1L], 1)
})

test_that("report rejects invalid arguments", {
  path <- withr::local_tempfile(fileext = ".html")
  expect_error(report(counts, "report.pdf"), "must end in .html")
  expect_error(report(counts, path, others = list(identity)), "evaluate_imputation()", fixed = TRUE)
  expect_error(report(counts, path, genes = "unknown"), "unknown genes")
  expect_error(report(log1p(counts), path), "check.counts = FALSE")
  expect_false(file.exists(path))
})

test_that("results record the version", {
  version <- format(utils::packageVersion("scmend"))
  sce <- suppressMessages(impute_sce(make_sce()))
  expect_identical(S4Vectors::metadata(sce)$imputed$version, version)
  object <- suppressMessages(RunImpute(make_seurat()))
  expect_identical(SeuratObject::Misc(object[["imputed"]], "scmend")$version, version)
})
