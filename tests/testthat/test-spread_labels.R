objects <- make_labeled_objects()
cell_type <- objects$sce$cell_type

test_that("spread_labels recovers all labels from nine cells", {
  for (x in objects) {
    expect_identical(
      unname(suppressMessages(spread_labels(x, "partial"))$partial_spread), cell_type
    )
  }
})

test_that("spread_labels rejects an unknown reduction or label", {
  expect_error(spread_labels(objects$sce, "partial", reduction = "UMAP"), 'no reduction "UMAP"')
  for (x in objects) {
    expect_error(spread_labels(x, "cell_type", unlabelled = "b"), 'unlabelled "b".*Valid.*"B"')
  }
})
