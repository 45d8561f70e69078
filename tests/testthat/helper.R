# 120 genes x 200 cells of two types, which differ in the first 40 genes.
make_counts <- function() {
  withr::local_seed(1)
  profiles <- matrix(rlnorm(120, 0, 1), 120, 2)
  profiles[1:40, 2] <- rev(profiles[1:40, 1])
  rates <- sweep(profiles[, rep(1:2, 100)], 2, rlnorm(200, 0, 0.3), "*")
  labels <- list(paste0("gene", 1:120), paste0("cell", 1:200))
  matrix(as.double(rpois(length(rates), rates)), 120, dimnames = labels)
}

counts <- make_counts()
sparse <- methods::as(Matrix::Matrix(counts, sparse = TRUE), "generalMatrix")
group <- rep(c("a", "b"), 100)

delayedAssign("imputed_counts", suppressMessages(impute_matrix(counts, seed = 0)))

make_sce <- function(values = sparse) {
  SingleCellExperiment::SingleCellExperiment(list(counts = values), colData = data.frame(group))
}

get_assay_matrix <- function(se, name = "imputed") as.matrix(SummarizedExperiment::assay(se, name))

has_seurat5 <- function() utils::packageVersion("SeuratObject") >= "5.0.0"

get_layer_matrix <- function(object, layer, assay = "imputed") {
  if (has_seurat5()) {
    as.matrix(SeuratObject::LayerData(object[[assay]], layer))
  } else {
    as.matrix(SeuratObject::GetAssayData(object[[assay]], slot = layer))
  }
}

# Returns a path in the public data. If it is missing, the test is skipped, except in CI.
get_data_path <- function(...) {
  path <- file.path(Sys.getenv("SCMEND_DATA"), ...)
  if (!file.exists(path) && !nzchar(Sys.getenv("CI"))) {
    testthat::skip("SCMEND_DATA does not name the public data")
  }
  path
}

run_in_subprocess <- function(code, ..., env = character()) {
  callr::r(code, list(...), env = c(callr::rcmd_safe_env(), env), timeout = 120)
}

make_seurat <- function(values = sparse) {
  cells <- data.frame(group, row.names = colnames(values))
  SeuratObject::CreateSeuratObject(values, meta.data = cells)
}

# Returns an object for each assay class that this version of Seurat has.
make_seurat_variants <- function() {
  object <- make_seurat()
  suppressWarnings(object[["RNA"]] <- SeuratObject::CreateAssayObject(sparse))
  if (has_seurat5()) list(object, make_seurat()) else list(object)
}

log_normalize <- function(values, total) log1p(sweep(values, 2, total / colSums(counts), "*"))

# 300 cells of three types, with two labelings that each merge two types, in both containers.
make_labeled_objects <- function() {
  withr::local_seed(2)
  cell_type <- factor(rep(c("T/NK", "B", "Mono"), 100), c("T/NK", "B", "Mono"))
  profiles <- rlnorm(150) * matrix(rlnorm(450, 0, 0.8), 150)
  labels <- list(paste0("gene", 1:150), paste0("cell", 1:300))
  values <- matrix(as.double(rpois(45000, profiles[, cell_type])), 150, dimnames = labels)
  cells <- data.frame(
    cell_type,
    one = cell_type == "B", two = ifelse(cell_type == "Mono", "0", "1"),
    partial = replace(cell_type, 10:300, NA), row.names = labels[[2L]]
  )
  embedding <- stats::prcomp(t(log1p(values)), rank. = 5)$x
  sce <- SingleCellExperiment::SingleCellExperiment(
    list(counts = values, logcounts = log2(1 + sweep(values, 2, 1e4 / colSums(values), "*"))),
    colData = cells, reducedDims = list(PCA = embedding)
  )
  object <- SeuratObject::CreateSeuratObject(as_sparse(values), meta.data = cells)
  colnames(embedding) <- paste0("PC_", 1:5)
  object[["pca"]] <- SeuratObject::CreateDimReducObject(embedding, assay = "RNA", key = "PC_")
  list(sce = sce, seurat = object)
}

compute_purity <- function(clusters, cell_type) {
  sum(apply(table(clusters, cell_type), 1, max)) / length(cell_type)
}
