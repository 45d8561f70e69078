objects <- make_labeled_objects()
cell_type <- objects$sce$cell_type

test_that("cluster_fit separates the cell types, identically in both containers", {
  embedding <- SingleCellExperiment::reducedDim(
    suppressMessages(cluster_fit(objects$sce, seed = 1)), 2
  )
  nearest <- apply(as.matrix(stats::dist(embedding)), 1, order)[2, ]
  expect_identical(cell_type[nearest], cell_type)
  object <- suppressMessages(cluster_fit(objects$seurat, seed = 1))
  expect_equal(SeuratObject::Embeddings(object, "clusterfit"), embedding, ignore_attr = TRUE)
})
