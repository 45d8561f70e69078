objects <- make_labeled_objects()
cell_type <- objects$sce$cell_type

test_that("consensus_clusters recovers the types that each labeling merges", {
  expect_message(sce <- consensus_clusters(objects$sce, c("one", "two")), "from counts")
  expect_identical(compute_purity(sce$consensus, cell_type), 1)
  entry <- S4Vectors::metadata(sce)$consensus
  expect_equal(entry$table["FALSE", ], c(`0` = 100, `1` = 100))
  expect_setequal(entry$markers$gene, entry$genes)
  object <- suppressMessages(consensus_clusters(objects$seurat, c("one", "two")))
  expect_identical(unname(object$consensus), sce$consensus)
  again <- suppressMessages(
    consensus_clusters(object, "cell_type", method = "tree", deep.split = 0)
  )
  expect_named(SeuratObject::Misc(again)$consensus$cuts, paste0("deep_split_", 0:4))
  logs <- suppressMessages(consensus_clusters(objects$sce, c("one", "two"), assay = "logcounts"))
  expect_identical(S4Vectors::metadata(logs)$consensus$genes, entry$genes)
  objects$sce$same <- "a"
  expect_identical(levels(suppressMessages(consensus_clusters(objects$sce, "same"))$consensus), "a")
})

test_that("consensus_clusters rejects invalid input", {
  sce <- objects$sce
  expect_error(consensus_clusters(counts, "one"), "must be a SingleCellExperiment or")
  expect_error(consensus_clusters(sce, "three"), 'no column "three"')
  expect_error(consensus_clusters(sce, "one", name = "one"), "overwrite the input")
  expect_error(consensus_clusters(sce, "one", min.size = 0), "min.size must be", fixed = TRUE)
  expect_error(consensus_clusters(sce, "one", imputed = "x"), 'no imputation "x"')
})
