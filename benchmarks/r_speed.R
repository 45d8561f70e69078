# Compare a warm impute_sce() with the Python call plus one conversion of its result: make bench-r.

suppressMessages(library(SingleCellExperiment))
path <- file.path(Sys.getenv("SCMEND_DATA", "../shared/data"), "kang_ifnb.h5ad")
invisible(loadNamespace("scmend"))
adata <- reticulate::import("anndata", convert = FALSE)$read_h5ad(path)
sce <- SingleCellExperiment(list(counts = reticulate::py_to_r(adata$X$T)))
invisible(suppressMessages(scmend::impute_sce(sce[, 1:500])))
python <- reticulate::import("scmend", convert = FALSE)

read_memory_bytes <- function(field) {
  line <- grep(field, readLines("/proc/self/status"), value = TRUE)
  1024 * as.numeric(gsub("[^0-9]", "", line))
}

measure <- function(call) {
  gc()
  # Linux resets the peak.
  writeLines("5", "/proc/self/clear_refs")
  before <- read_memory_bytes("VmRSS")
  seconds <- system.time(call())[["elapsed"]]
  c(seconds, (read_memory_bytes("VmHWM") - before) / 1e9)
}

values <- python$pp$impute(adata$X)$T
calls <- list(
  "`scmend.pp.impute`" = function() python$pp$impute(adata$X),
  "Converting its result" = function() reticulate::py_to_r(values),
  "`impute_sce`" = function() suppressMessages(scmend::impute_sce(sce, seed = 0))
)
runs <- replicate(3, vapply(calls, measure, double(2)))
medians <- apply(runs, 1:2, median)
cat("| | Seconds | Added GB |\n| --- | --- | --- |\n")
cat(sprintf("| %s | %.2f | %.2f |\n", names(calls), medians[1, ], medians[2, ]), sep = "")
cat(sprintf("\nThe result takes %.2f GB in R.\n", 8 * prod(dim(sce)) / 1e9))
