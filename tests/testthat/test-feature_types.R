test_that("summary rows and control probes keep their values, and affect no gene", {
  extra <- rbind(N_unmapped = 900 + 1:200, NegPrb1 = 1:200 %% 3)
  actual <- suppressMessages(impute_matrix(rbind(counts, extra), seed = 0))
  expect_equal(unname(actual[rownames(extra), ]), unname(extra))
  expect_equal(actual[1:120, ], suppressMessages(impute_matrix(counts, seed = 0)))
})

test_that("a gene annotation among the cells is an error", {
  expect_error(impute_matrix(cbind(Length = 1500, counts)), '"Length" is an annotation')
})

test_that("RunImpute imputes only the features of type Gene Expression", {
  for (object in make_seurat_variants()) {
    types <- c("Genomic Control", rep("Gene Expression", nrow(object) - 1L))
    metadata <- data.frame(feature_types = types, row.names = rownames(object))
    object[["RNA"]] <- SeuratObject::AddMetaData(object[["RNA"]], metadata)
    actual <- suppressMessages(RunImpute(object, block = NULL, seed.use = 0))
    expect_identical(actual[["imputed"]][[]]$filled, types == "Gene Expression")
  }
})
