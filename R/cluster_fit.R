#' Refit an embedding
#'
#' Runs ClusterFit (Yan et al. 2020). A new network is trained on 2,000 variable genes to classify
#' the k-means clusters of an embedding, and its last hidden layer is the new embedding. Batch
#' effects in the input embedding are learned too.
#'
#' @param n.clusters The number of k-means clusters. `NULL` uses one per 50 cells, from 10 to 500.
#' @inheritParams consensus_clusters
#' @inheritParams spread_labels
#' @inheritParams impute_matrix
#' @return `x` with the reduction `name`, which has 32 columns. The entry `name` of `metadata(x)` or
#'   `Misc(x)` has the network's `accuracy` on held-out cells, `n.clusters` and the `seed`.
#' @examplesIf requireNamespace("SeuratObject", quietly = TRUE)
#' cluster_fit(SeuratObject::pbmc_small)
#' @export
cluster_fit <- function(x, reduction = NULL, assay = NULL, values = "auto", name = "clusterfit",
                        n.clusters = NULL, seed = NULL, num.threads = NULL, verbose = TRUE) {
  local_verbosity(verbose)
  input <- read_observed(x, assay, values)
  check_result_name(x, name, c(reduction, "PCA", "pca"), result_layouts$cluster_fit)
  options <- build_seeded_options(list(n.clusters = n.clusters), seed, num.threads)
  result <- call_with_expression(
    "refit_embedding", input,
    points = get_embedding(x, reduction), options = options
  )
  entry <- list(accuracy = result$accuracy, n.clusters = result$n_clusters, seed = options$rng)
  x |>
    add_embedding(name, result$embedding, input$assay) |>
    set_metadata_entry(name, entry)
}
