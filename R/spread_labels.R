#' Propagate labels from a few cells to all cells
#'
#' Computes label scores that fit the provided labels and are smooth on the nearest-neighbor graph.
#' Provided labels are kept, and cells without a path to a labeled cell are `"unknown"`.
#'
#' @param key The name of a label column in which unlabeled cells are `NA`.
#' @param unlabelled A label, such as `"Unknown"`, to treat as `NA`.
#' @param reduction The name of the embedding. `NULL` selects `"PCA"`, or Seurat's `"pca"`.
#' @param name The name and prefix of the new columns.
#' @param k The number of neighbors of each cell.
#' @param alpha,decay The weight of the smoothness penalty, and the rate at which a label's score
#'   decays along the graph. `NULL` uses 0.01 and 0.15.
#' @inheritParams consensus_clusters
#' @return `x` with the columns `name` and `<name>_score`. The score is the label's fraction of the
#'   cell's total score, and is not a calibrated probability.
#' @examplesIf requireNamespace("SeuratObject", quietly = TRUE)
#' pbmc <- SeuratObject::pbmc_small
#' pbmc$partial <- replace(pbmc$RNA_snn_res.1, seq_len(80) %% 5 > 0, NA)
#' table(spread_labels(pbmc, "partial")$partial_spread, pbmc$RNA_snn_res.1)
#' @export
spread_labels <- function(x, key, unlabelled = NULL, reduction = NULL, k = 15,
                          name = paste0(key, "_spread"), alpha = NULL, decay = NULL,
                          num.threads = NULL, verbose = TRUE) {
  local_verbosity(verbose)
  check_sce_or_seurat(x)
  labels <- read_label_column(get_cell_metadata(x), key, "key")
  check_result_name(x, name, key)
  placeholders <- as_python_strings(unlabelled[!is.na(unlabelled)])
  arguments <- list(unlabelled = placeholders, alpha = alpha, decay = decay)
  result <- call_python(
    "propagate_labels",
    points = get_embedding(x, reduction), k = k, labels = labels,
    options = as_python_options(arguments, num.threads)
  )
  add_cell_columns(x, name, list(as_r_factor(result$labels), `_score` = as.vector(result$score)))
}
