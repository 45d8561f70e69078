#' Impute a matrix of counts
#'
#' Estimates expression from raw counts. Use the result for plots, embeddings and trajectories. Test
#' for differential expression on the counts or on pseudobulk: smoothing makes p-values too small.
#'
#' @param x Raw counts, genes x cells: a matrix, a sparse `Matrix`, or a `DelayedMatrix` or
#'   `SVT_SparseMatrix`, which are read in blocks.
#' @param block Each cell's sample, such as its donor; or a data frame of such labels. Differences
#'   between the samples are preserved; there is no batch correction.
#' @param genes The rows to return, as names, indices or a logical vector. The fit uses all genes.
#' @param scale `"counts"` returns expected counts at each cell's library size. `"log"` divides them
#'   by centered size factors, adds 1 and takes log2.
#' @param size.factors Size factors for `scale = "log"`. `NULL` uses the library sizes.
#' @param model A model from [fit_model()] or [load_model()] to apply instead of fitting one. Genes
#'   are matched by name.
#' @param lazy Whether to return a `DelayedMatrix` that computes values on demand. It needs no
#'   memory for them, and can be saved with [saveRDS()].
#' @param path A new HDF5 file to write the values to, as 4-byte floats. The result is then an
#'   `HDF5Matrix`, which needs neither Python nor this package.
#' @param seed A non-negative integer. `NULL` draws one from R's generator, so [set.seed()] applies.
#' @param num.threads The number of threads, which does not affect the result. `NULL` uses all
#'   cores.
#' @param verbose Whether to show the progress bar and the summary. Messages about problems in the
#'   data are always shown.
#' @param ... Options of the core: `estimate` (`"posterior"`, `"smooth"` for the model's prediction
#'   alone, or `"draw"` for one posterior sample), `check.counts = FALSE` to accept values that look
#'   normalized, `device` (`"cpu"` or `"cuda"`), and `dropout` (`TRUE`, `FALSE`, or `"auto"` to
#'   correct for excess zeros if the counts clearly have them). `method = "deepimpute"` takes
#'   DeepImpute's published options, such as `policy` and `NN_lim`, instead of `dropout`.
#' @return A genes x cells matrix with the dimnames of `x`; with `lazy` or `path`, a
#'   `DelayedMatrix`.
#' @seealso [impute_sce()] and [RunImpute()] for containers.
#' @examples
#' rates <- matrix(rgamma(200, 1), 100, 2)[, rep(1:2, 100)]
#' counts <- matrix(rpois(length(rates), rates), nrow(rates))
#' imputed <- impute_matrix(counts)
#' c(before = mean((counts - rates)^2), after = mean((imputed - rates)^2))
#' @export
impute_matrix <- function(x, block = NULL, genes = NULL, scale = "counts", size.factors = NULL,
                          model = NULL, lazy = FALSE, path = NULL, seed = NULL, num.threads = NULL,
                          verbose = TRUE, ...) {
  local_verbosity(verbose)
  is_log <- is_log_scale(scale)
  if (!is_log && !is.null(size.factors)) {
    stop_without_call("'size.factors' only applies to scale = \"log\".")
  }
  input <- read_matrix(x)
  gene_indices <- resolve_gene_indices(genes, input$counts, "genes")
  options <- build_seeded_options(list(...), seed, num.threads, model)
  scale <- if (is_log) get_centered_log2_scale(size.factors) else list()
  result <- run_imputation(
    input, block, gene_indices, scale, lazy, path, options,
    drop_other_genes = TRUE
  )
  result$values
}
