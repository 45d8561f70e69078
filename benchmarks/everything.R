# Time one R function for everything.py: everything.R NAME DIRECTORY.

suppressMessages(library(SingleCellExperiment))
library(scmend)

read_inputs <- function(directory, name) {
  file <- function(name) file.path(directory, name)
  cells <- read.csv(file("cells.csv"), row.names = 1, na.strings = "", colClasses = "character")
  counts <- methods::as(Matrix::readMM(file("counts.mtx")), "CsparseMatrix")
  dimnames(counts) <- list(readLines(file("all_genes.txt")), rownames(cells))
  latent <- list(PCA = unname(as.matrix(read.table(file("latent.txt")))))
  sce <- SingleCellExperiment(list(counts = counts), colData = cells, reducedDims = latent)
  list(
    file = file,
    counts = counts,
    genes = readLines(file("genes.txt")),
    sce = sce,
    # This starts Python, so the first call of a posterior summary does not include the imports.
    imputed = if (grepl("^posterior|probability$", name)) suppressMessages(impute_sce(sce)),
    seurat = if (name == "RunImpute") SeuratObject::CreateSeuratObject(counts),
    bulk = as.matrix(read.csv(file("bulk.csv"))),
    table = read.csv(file("table.csv"))
  )
}

calls <- list(
  impute_matrix = \(x) impute_matrix(x$counts),
  impute_sce = \(x) impute_sce(x$sce),
  `impute_sce, draw` = \(x) impute_sce(x$sce, estimate = "draw"),
  RunImpute = \(x) RunImpute(x$seurat),
  `fit_model, save_model` = \(x) save_model(fit_model(x$sce), x$file("new.npz")),
  load_model = \(x) load_model(x$file("model.npz")),
  posterior_sd = \(x) posterior_sd(x$imputed, x$genes),
  posterior_interval = \(x) posterior_interval(x$imputed, x$genes),
  expression_probability = \(x) expression_probability(x$imputed, x$genes, 1),
  split_counts = \(x) split_counts(x$sce),
  compare_groups = \(x) compare_groups(x$sce, "group"),
  `compare_groups, samples` = \(x) {
    compare_groups(x$sce, "arm", reference = "control", sample.key = "unit")
  },
  gene_correlation = \(x) gene_correlation(x$sce, x$genes),
  evaluate_imputation = \(x) evaluate_imputation(x$sce, labels = "group"),
  report = \(x) report(x$sce, x$file("new.html"), labels = "group"),
  rspr = \(x) rspr(x$bulk),
  fill_missing = \(x) fill_missing(x$table),
  pool_estimates = \(x) pool_estimates(t(x$bulk), abs(t(x$bulk)) + 1),
  consensus_clusters = \(x) consensus_clusters(x$sce, c("group", "rough")),
  project_reference = \(x) project_reference(x$sce, x$sce[, 1:500], reference.key = "group"),
  spread_labels = \(x) spread_labels(x$sce, "few"),
  cluster_fit = \(x) cluster_fit(x$sce)
)

read_peak_memory <- function() {
  line <- grep("VmHWM", readLines("/proc/self/status"), value = TRUE)
  1024 * as.numeric(gsub("[^0-9]", "", line))
}

arguments <- commandArgs(TRUE)
name <- arguments[1L]
set.seed(1)
inputs <- read_inputs(arguments[2L], name)
seconds <- replicate(2L, system.time(suppressMessages(calls[[name]](inputs)))[["elapsed"]])
cat(seconds, read_peak_memory(), "\n")
