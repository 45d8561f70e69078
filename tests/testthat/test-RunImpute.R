test_that("RunImpute adds an assay, a reduction and a command, and changes nothing else", {
  for (before in make_seurat_variants()) {
    expect_no_warning(object <- suppressMessages(RunImpute(before, block = NULL, seed.use = 0)))
    expect_equal(
      get_layer_matrix(object, "data"), log_normalize(imputed_counts, 1e4), tolerance = 1e-6
    )
    expect_s4_class(object[["imputed"]], "Assay")
    expect_identical(SeuratObject::DefaultAssay(object), "RNA")
    expect_identical(object[["RNA"]], before[["RNA"]])
    expect_identical(rownames(SeuratObject::Embeddings(object, "latent")), colnames(counts))
    expect_identical(SeuratObject::Command(object, "RunImpute.RNA", "seed"), 0L)
    expect_true(all(object[["imputed"]][[]]$filled))
    expect_true(methods::validObject(object[["imputed"]]))
    again <- suppressWarnings(suppressMessages(RunImpute(object, scale = "counts", seed.use = 0)))
    expect_identical(get_layer_matrix(again, "counts"), imputed_counts)
    expect_identical(class(again[["imputed"]]), class(before[["RNA"]]))
  }
})

test_that("seed.use is fixed by default, and NULL follows set.seed", {
  impute <- function(global_seed, ...) {
    withr::local_seed(global_seed)
    state <- .Random.seed
    values <- get_layer_matrix(RunImpute(make_seurat(), verbose = FALSE, ...), "data")
    list(values = values, is_state_kept = identical(state, .Random.seed))
  }
  expect_identical(impute(1), impute(2, seed.use = 42))
  expect_true(impute(1)$is_state_kept)
  expect_identical(impute(1, seed = 7), impute(2, seed.use = 7))
  expect_identical(impute(1, seed.use = NULL), impute(1, seed.use = NULL))
  expect_false(identical(impute(1, seed.use = NULL), impute(2, seed.use = NULL)))
  expect_error(impute(1, seed.use = -1), "'seed.use' must be an integer")
})

test_that("ElbowPlot shows the standard deviations of the latent representation", {
  for (object in make_seurat_variants()) {
    object <- RunImpute(object, verbose = FALSE)
    latent <- SeuratObject::Embeddings(object, "latent")
    plot <- Seurat::ElbowPlot(object, ncol(latent), "latent")
    expect_equal(plot$data[[2]], unname(sqrt(diag(stats::cov(latent)))))
    expect_true(all(diff(plot$data[[2]]) < 1e-4))
  }
})

test_that("RunImpute uses the object's log scale after features were dropped", {
  for (object in make_seurat_variants()) {
    object <- Seurat::NormalizeData(object, scale.factor = 500, verbose = FALSE)[1:100, ]
    actual <- get_layer_matrix(
      suppressMessages(RunImpute(object, features = "gene1", seed.use = 0)), "data"
    )
    expect_equal(actual[-1, ], get_layer_matrix(object, "data", "RNA")[-1, ], tolerance = 1e-6)
    on_counts <- suppressMessages(impute_matrix(counts[1:100, ], genes = 1, seed = 0))
    expect_equal(actual[1, ], log_normalize(on_counts, 500)[1, ], tolerance = 1e-6)
  }
})

test_that("RunImpute ignores the scale of data that is not log-normalized", {
  object <- Seurat::NormalizeData(make_seurat(), normalization.method = "CLR", verbose = FALSE)
  suppressMessages(
    expect_message(object <- RunImpute(object, seed.use = 0), "cannot recover.*per 10,000")
  )
  expect_equal(
    get_layer_matrix(object, "data"), log_normalize(imputed_counts, 1e4), tolerance = 1e-6
  )
  for (object in make_seurat_variants()) {
    expect_no_match(capture_messages(RunImpute(object, seed.use = 0)), "cannot recover")
  }
})

test_that("AggregateExpression over all assays is unchanged by RunImpute", {
  aggregate_counts <- function(object, ...) {
    suppressMessages(suppressWarnings(Seurat::AggregateExpression(object, group.by = "group", ...)))
  }
  for (before in make_seurat_variants()) {
    object <- suppressMessages(RunImpute(before, seed.use = 0))
    tables <- aggregate_counts(object)
    expect_identical(tables$RNA, aggregate_counts(before)$RNA)
    expect_true(all(vapply(tables, sum, 1) > 0))
    expect_identical(
      aggregate_counts(object, return.seurat = TRUE)[["RNA"]],
      aggregate_counts(before, return.seurat = TRUE)[["RNA"]]
    )
  }
  skip_if_not(has_seurat5())
  object <- make_seurat()
  object[["RNA"]] <- split(object[["RNA"]], group)
  object <- suppressMessages(RunImpute(object, lazy = TRUE, seed.use = 0))
  expect_equal(
    get_layer_matrix(object, "data"), log_normalize(imputed_counts, 1e4), tolerance = 1e-6
  )
  tables <- aggregate_counts(object)
  expect_identical(tables$imputed, tables$RNA)
  expect_s4_class(aggregate_counts(object, return.seurat = TRUE), "Seurat")
})

test_that("after SCTransform, FindClusters uses the graph of the latent representation", {
  find_clusters <- function(object, reduction) {
    object |>
      Seurat::FindNeighbors(reduction = reduction, dims = 1:2, verbose = FALSE) |>
      Seurat::FindClusters(resolution = 0.1, verbose = FALSE)
  }
  object <- make_seurat()
  suppressWarnings(object[["SCT"]] <- Seurat::CreateSCTAssayObject(counts = sparse))
  SeuratObject::DefaultAssay(object) <- "SCT"
  withr::local_seed(1)
  noise <- matrix(rnorm(400), 200, dimnames = list(colnames(counts), c("PC_1", "PC_2")))
  object[["pca"]] <- SeuratObject::CreateDimReducObject(noise, assay = "SCT", key = "PC_")
  object <- suppressMessages(RunImpute(find_clusters(object, "pca"), "RNA", seed.use = 0))
  expect_lt(compute_purity(object$seurat_clusters, group), 0.7)
  expect_gt(compute_purity(find_clusters(object, "latent")$seurat_clusters, group), 0.95)
})

test_that("feature names with underscores keep their values and metadata", {
  genes <- c("a_b", "a-b", "c|d", paste0("gene_", 4:120))
  for (object in make_seurat_variants()) {
    assay <- object[["RNA"]]
    if (is_assay5(assay)) {
      rownames(assay@features) <- genes
    } else {
      rownames(assay@counts) <- rownames(assay@data) <- rownames(assay@meta.features) <- genes
    }
    object@assays$RNA <- assay
    for (scale in c("log", "counts")) {
      expect_no_warning(actual <- suppressMessages(RunImpute(object, scale = scale, seed.use = 0)))
      metadata <- actual[["imputed"]][[]]
      expect_identical(rownames(metadata), genes)
      expect_true(all(metadata$filled))
      expect_setequal(
        SeuratObject::VariableFeatures(actual[["imputed"]]), genes[metadata$structured]
      )
    }
    expect_identical(get_layer_matrix(actual, "counts"), `rownames<-`(imputed_counts, genes))
  }
})

test_that("Seurat's scaling, PCA, neighbors and plots accept the result", {
  for (object in make_seurat_variants()) {
    object <- object |>
      Seurat::NormalizeData(verbose = FALSE) |>
      RunImpute(block = "group", seed.use = 0) |>
      Seurat::ScaleData(assay = "imputed", verbose = FALSE) |>
      Seurat::RunPCA(assay = "imputed", npcs = 5, verbose = FALSE) |>
      Seurat::FindNeighbors(reduction = "latent", dims = 1:2, verbose = FALSE) |>
      suppressMessages()
    expect_gt(abs(cor(SeuratObject::Embeddings(object, "pca")[, 1], rep(1:2, 100))), 0.9)
    edges <- Matrix::summary(methods::as(object[["RNA_nn"]], "dgCMatrix"))
    expect_gt(mean(group[edges$i] == group[edges$j]), 0.95)
    expected <- unname(get_layer_matrix(object, "data")["gene3", ])
    plots <- suppressWarnings(list(
      Seurat::FeaturePlot(object, "imputed_gene3", reduction = "latent"),
      Seurat::VlnPlot(object, "gene3", assay = "imputed", group.by = "group")
    ))
    expect_equal(as.vector(plots[[1]][[1]]$data$imputed_gene3), expected)
    expect_equal(plots[[2]][[1]]$data$gene3, expected, tolerance = 1e-3)
  }
})

test_that("RunImpute rejects an SCT assay, an assay without counts and a name in use", {
  object <- make_seurat()
  suppressWarnings({
    object[["SCT"]] <- Seurat::CreateSCTAssayObject(counts = sparse)
    object[["integrated"]] <- SeuratObject::CreateAssayObject(data = log1p(sparse))
  })
  SeuratObject::DefaultAssay(object) <- "SCT"
  expect_error(RunImpute(object), "corrected values.*assay = \"RNA\"")
  expect_error(RunImpute(object, "integrated"), "no counts.*assay = \"RNA\"")
  expect_error(RunImpute(object, "ADT"), 'no assay "ADT"')
  expect_error(RunImpute(object, "RNA", new.assay.name = "SCT"), "would be lost")
  expect_error(RunImpute(object, "RNA", reduction.name = "group"), "would be lost")
  expect_error(RunImpute(object, "RNA", new.assay.name = "my-rna"), "would change the name")
  embedding <- matrix(1, 200, 2, dimnames = list(colnames(counts), c("z_1", "z_2")))
  object[["latent"]] <- SeuratObject::CreateDimReducObject(embedding, assay = "RNA", key = "z_")
  expect_error(RunImpute(object, "RNA"), "x[[\"latent\"]] <- NULL", fixed = TRUE)
  expect_error(RunImpute(make_seurat_variants()[[1]], lazy = TRUE), "Assay5")
  expect_error(RunImpute(counts), "impute_matrix")
})

test_that("the command log stores neither the model nor the labels under do.call", {
  model <- suppressMessages(fit_model(make_seurat(), seed = 0))
  object <- suppressMessages(do.call(RunImpute, list(make_seurat(), model = model, block = group)))
  expect_identical(SeuratObject::Command(object), "RunImpute.RNA")
  expect_lt(as.numeric(object.size(object[["RunImpute.RNA"]])), 1e4)
})

if (has_seurat5()) {
  test_that("split layers are all read, and aligned by name", {
    object <- make_seurat()
    object[["RNA"]] <- split(object[["RNA"]], group)
    object <- Seurat::NormalizeData(object, scale.factor = 500, verbose = FALSE)
    actual <- get_layer_matrix(suppressMessages(RunImpute(object, seed.use = 0)), "data")
    expect_equal(actual, log_normalize(imputed_counts, 500), tolerance = 1e-6)

    layers <- list(sparse[1:110, 1:100], sparse[120:5, 101:200])
    for (wrap in c(identity, DelayedArray::DelayedArray)) {
      merged <- SeuratObject::CreateSeuratObject(lapply(layers, wrap))
      joined <- counts
      joined[111:120, 1:100] <- joined[1:4, 101:200] <- 0
      expected <- suppressMessages(impute_matrix(joined[rownames(merged), ], seed = 0))
      for (lazy in c(FALSE, TRUE)) {
        actual <- suppressMessages(RunImpute(merged, scale = "counts", seed.use = 0, lazy = lazy))
        expect_identical(get_layer_matrix(actual, "counts"), expected)
      }
    }
  })

  test_that("AverageExpression and AggregateExpression accept lazy and file-backed assays", {
    run <- function(f, object, ...) {
      suppressMessages(suppressWarnings(f(object, group.by = "group", ...)))
    }
    before <- Seurat::NormalizeData(make_seurat(), verbose = FALSE)
    compute_sums <- function(values) t(rowsum(t(values), group))
    expected <- compute_sums(expm1(log_normalize(imputed_counts, 1e4))) / 100
    block_size <- DelayedArray::getAutoBlockSize()
    withr::defer(suppressMessages(DelayedArray::setAutoBlockSize(block_size)))
    suppressMessages(DelayedArray::setAutoBlockSize(8 * 120 * 70))
    for (form in list(list(lazy = TRUE), list(path = withr::local_tempfile()))) {
      object <- suppressMessages(do.call(RunImpute, c(list(before, seed.use = 0), form)))
      tables <- run(Seurat::AverageExpression, object)
      expect_identical(tables$RNA, run(Seurat::AverageExpression, before)$RNA)
      expect_equal(as.matrix(tables$imputed), expected, tolerance = 1e-6)
      actual <- run(Seurat::AverageExpression, object, features = c("gene7", "CD4"))$imputed
      expect_equal(as.matrix(actual), expected["gene7", , drop = FALSE], tolerance = 1e-6)
      expect_s4_class(run(Seurat::AverageExpression, object, return.seurat = TRUE), "Seurat")
    }
    object <- suppressMessages(RunImpute(before, scale = "counts", lazy = TRUE, seed.use = 0))
    actual <- run(Seurat::AggregateExpression, object)$imputed
    expect_equal(as.matrix(actual), compute_sums(imputed_counts))
  })

  test_that("AverageExpression of the imputed assay does not require a normalized source", {
    object <- suppressMessages(RunImpute(make_seurat(), seed.use = 0))
    averages <- suppressMessages(suppressWarnings(Seurat::AverageExpression(
      object, "imputed",
      group.by = "group", return.seurat = TRUE, verbose = FALSE
    )))
    expected <- rowMeans(expm1(get_layer_matrix(object, "data")[, group == "b"]))
    expect_equal(get_layer_matrix(averages, "counts")[, "b"], expected)
  })

  test_that("RunImpute advises NormalizeData, after which Seurat's functions accept the result", {
    messages <- capture_messages(object <- RunImpute(make_seurat()))
    expect_match(messages[1], 'genes to the assay "imputed"')
    expect_match(messages[2], '"RNA" is not normalized. Run NormalizeData')
    object <- Seurat::NormalizeData(object, verbose = FALSE)
    expect_no_match(capture_messages(suppressWarnings(RunImpute(object))), "not normalized")
    averages <- suppressMessages(
      Seurat::AverageExpression(object, group.by = "group", return.seurat = TRUE, verbose = FALSE)
    )
    expect_identical(dimnames(averages[["imputed"]]), list(rownames(counts), c("a", "b")))
  })

  test_that("the scale is recovered from data that has only some features", {
    object <- make_seurat()
    SeuratObject::LayerData(object, "data") <- as_sparse(log_normalize(counts, 500)[11:120, ])
    actual <- get_layer_matrix(suppressMessages(RunImpute(object, seed.use = 0)), "data")
    expect_equal(actual, log_normalize(imputed_counts, 500), tolerance = 1e-6)
  })

  test_that("a cell in two counts layers is an error", {
    object <- make_seurat()
    SeuratObject::LayerData(object, "counts.corrected") <- sparse
    expect_error(RunImpute(object), "exactly one counts layer")
  })
}

test_that("a dense result above 2^31 values is an error before the fit", {
  wide <- Matrix::sparseMatrix(1, 1, x = NA_real_, dims = c(50000, 50000))
  dimnames(wide) <- list(paste0("gene", 1:50000), paste0("cell", 1:50000))
  expect_error(RunImpute(SeuratObject::CreateSeuratObject(wide)), "2,500,000,000 values.*features")
})
