#' Reduce the noise in a bulk matrix
#'
#' Runs row-specific, sorted principal component noise reduction (Foley and Katagiri 2008), as
#' reconstructed from the paper's outline. In many random subsets of the genes, each gene keeps only
#' the principal coordinates that exceed the ranked coordinates of noise. Unlike truncated PCA, this
#' preserves signals that are limited to a few genes in a few samples.
#'
#' @param x Real values with approximately equal noise variance, such as log-transformed bulk,
#'   microarray or pseudobulk expression: a genes x samples matrix or data frame, or a
#'   `SummarizedExperiment`. There must be more genes than samples, and 3 to 2,000 samples.
#' @param assay.type,name For a `SummarizedExperiment`, the assay to read and the assay to add.
#' @param subset.size The number of genes in a subset. `NULL` uses 200, or five per sample if that
#'   is larger.
#' @param n.repeats The number of subsets that contain each gene. `NULL` uses 20.
#' @param fdr The false discovery rate of the test; a higher value keeps more coordinates. `NULL`
#'   uses 0.05.
#' @param sigma The standard deviation of the noise. `NULL` estimates it.
#' @inheritParams impute_matrix
#' @return A matrix with the dimnames of `x`; or the object with a new assay, and with the noise
#'   standard deviation in `metadata(x)[[name]]$sigma`.
#' @examples
#' truth <- outer(rnorm(400), rnorm(12))
#' noisy <- truth + rnorm(length(truth), sd = 0.5)
#' c(before = sd(noisy - truth), after = sd(rspr(noisy) - truth))
#' @export
rspr <- function(x, assay.type = "logcounts", name = "rspr", subset.size = NULL, n.repeats = NULL,
                 fdr = NULL, sigma = NULL, seed = NULL, num.threads = NULL, verbose = TRUE) {
  local_verbosity(verbose)
  input <- if (is_se(x)) read_se(x, assay.type) else read_matrix(x)
  if (is_se(x)) {
    check_string(name, "name")
    check_new_se_assay(x, input$assay, name, result_layouts$rspr)
  }
  arguments <- list(subset.size = subset.size, n.repeats = n.repeats, fdr = fdr, sigma = sigma)
  options <- build_seeded_options(arguments, seed, num.threads)
  result <- call_python("run_rspr", values = as.matrix(input$counts), options = options)
  dimnames(result$values) <- dimnames(input$counts)
  if (!is_se(x)) {
    return(result$values)
  }
  SummarizedExperiment::assay(x, name, withDimnames = FALSE) <- result$values
  set_metadata_entry(x, name, list(sigma = result$sigma, seed = options$rng))
}
