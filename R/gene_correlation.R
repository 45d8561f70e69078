#' Correlations between genes' underlying expression
#'
#' Sampling noise attenuates the correlations of counts, and smoothing inflates those of imputed
#' values. This function estimates the covariance from the counts, whose noise is independent
#' between genes, and shrinks it toward the model's. The object need not be imputed.
#'
#' @param genes The rows to correlate, as names, indices or a logical vector. The fit uses all
#'   genes.
#' @param scale `"log"` correlates the log1p of expression, and `"counts"` expression itself. Both
#'   normalize to the median library size.
#' @param model A model of the default method, from [fit_model()] or [load_model()]. `NULL` fits one
#'   to the counts.
#' @param ... `check.counts`, `device` and `dropout`, which [impute_matrix()] describes.
#' @inheritParams fit_model
#' @return A symmetric matrix of Pearson's r, which need not be positive semidefinite. A gene
#'   without counts has `NaN`.
#' @examples
#' rates <- matrix(rgamma(200, 1), 100, 2)[, rep(1:2, 100)]
#' counts <- matrix(rpois(length(rates), rates), nrow(rates))
#' gene_correlation(counts, 1:3)
#' @export
gene_correlation <- function(x, genes, scale = "log", assay = NULL, block = "auto", model = NULL,
                             seed = NULL, num.threads = NULL, verbose = TRUE, ...) {
  local_verbosity(verbose)
  input <- read_input(x, assay)
  gene_indices <- resolve_required_genes(genes, input$counts)
  options <- build_seeded_options(list(...), seed, num.threads, model)
  correlation <- call_with_counts(
    "correlate_genes", input, block, options,
    genes = as_python_array(gene_indices), log = is_log_scale(scale)
  )
  dimnames(correlation) <- rep(list(rownames(input$counts)[gene_indices]), 2L)
  correlation
}
