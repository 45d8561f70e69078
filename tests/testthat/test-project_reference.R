objects <- make_labeled_objects()
cell_type <- objects$sce$cell_type

test_that("project_reference accepts a table or labeled cells, and imputed values", {
  logs <- SummarizedExperiment::assay(objects$sce, "logcounts") * log(2)
  table <- log1p(t(rowsum(t(expm1(logs)), cell_type)) / 100)
  sce <- suppressMessages(project_reference(objects$sce, table, n.markers = 150))
  expect_identical(sce$reference, cell_type)
  genes <- S4Vectors::metadata(sce)$reference$genes
  expected <- apply(stats::cor(logs[genes, ], table[genes, ]), 1, max)
  expect_equal(sce$reference_correlation, unname(expected), tolerance = 1e-5)
  imputed <- list(
    suppressMessages(impute_sce(objects$sce, scale = "log", seed = 0)),
    suppressMessages(RunImpute(objects$seurat, seed.use = 0))
  )
  for (x in imputed) {
    actual <- suppressMessages(project_reference(x, objects$sce, "cell_type", imputed = "imputed"))
    expect_identical(unname(actual$reference), cell_type)
    expect_error(consensus_clusters(x, "one", assay = "imputed"), "holds imputed values")
    expect_error(consensus_clusters(x, "one", name = "imputed"), "is an imputation")
    expect_gt(mean(actual$reference_correlation), mean(expected) + 0.1)
  }
})

test_that("a type that a labeled reference lacks is unknown", {
  set.seed(1)
  type <- rep(c("a", "b", "c", "absent"), 100)
  means <- matrix(stats::rlnorm(300), 300, 4, dimnames = list(paste0("g", 1:300), unique(type)))
  means[1:90, ] <- means[1:90, ] * stats::rlnorm(360, sdlog = 0.7)
  values <- matrix(stats::rpois(300 * 400, means[, type]), 300, dimnames = list(rownames(means)))
  sce <- SingleCellExperiment::SingleCellExperiment(list(counts = values))
  sce$type <- type
  query <- sce[, 201:400]
  reference <- sce[, which(type[1:200] != "absent")]
  is_absent <- query$type == "absent"
  labels <- suppressMessages(project_reference(query, reference, "type"))$reference
  expect_gte(mean(labels[is_absent] == "unknown"), 0.7)
  expect_gte(mean(labels[!is_absent] == query$type[!is_absent]), 0.9)
  query <- suppressMessages(project_reference(query, reference, "type", min.correlation = 0.1))
  expect_false("unknown" %in% query$reference)
})

test_that("objects and references that have only logs are read", {
  logs <- SummarizedExperiment::assay(objects$sce, "logcounts")
  reference <- SummarizedExperiment::SummarizedExperiment(
    list(logcounts = logs),
    colData = data.frame(cell_type)
  )
  x <- objects$seurat
  assay <- SeuratObject::CreateAssayObject(data = logs * log(2))
  SeuratObject::Key(assay) <- "logs_"
  suppressWarnings(x[["logs"]] <- assay)
  actual <- suppressMessages(project_reference(x, reference, "cell_type", assay = "logs"))
  expect_identical(unname(actual$reference), cell_type)
})

test_that("project_reference rejects a table without dimnames", {
  expect_error(project_reference(objects$sce, diag(3)), "genes as row names")
})
