#' Impute a SingleCellExperiment
#'
#' Estimates expression from raw counts, and adds it as a new assay. Use it for plots, embeddings
#' and trajectories. Test for differential expression on the counts or on pseudobulk: smoothing
#' makes p-values too small.
#'
#' Rows that are not genes by their name or by `rowData(sce)$Type`, such as antibodies and controls,
#' keep their observed values, and are excluded from the library sizes.
#'
#' @param sce A `SingleCellExperiment`, or any `SummarizedExperiment`.
#' @param assay.type The name or index of the assay of counts.
#' @param name The name or prefix of all new fields. An earlier scmend result with this name is
#'   replaced; a conflict with any other data is an error.
#' @param block Each cell's sample, such as its donor; a data frame of such labels; or names of
#'   `colData` columns. Differences between the samples are preserved; there is no batch correction.
#'   `"auto"` uses the columns with conventional sample names, such as `sample`, `donor`, `batch` or
#'   `condition`. `NULL` uses no groups.
#' @param genes The rows to impute, as names, indices or a logical vector. This does not affect the
#'   fit. The other rows keep their observed values, and an assay in memory is then sparse.
#' @param subset.row The rows to fit, in the same forms. They get the values that they would in
#'   `sce[subset.row, ]`, and the other rows keep their observed values. Use it to keep genes, such
#'   as those of the sex chromosomes, out of the latent representation. The fit selects variable
#'   genes itself, so to impute only those, pass them as `genes`.
#' @param scale `"counts"` returns expected counts at each cell's library size. `"log"` uses the
#'   scale of `logcounts`, whose size factors and log base are recovered from its values, also in a
#'   subset of the cells or genes. Without such `logcounts`, it divides by the centered
#'   `sizeFactors()` or else library sizes, adds 1 and takes log2.
#' @inheritParams impute_matrix
#' @return `sce` with these fields, in which `imputed` stands for `name`:
#' * `assay(sce, "imputed")`: the imputed values.
#' * `reducedDim(sce, "imputed_latent")`: the latent representation, for neighbor graphs. A plain
#'   `SummarizedExperiment` has it in `metadata(sce)$imputed$latent`.
#' * `sce$imputed_model_id`: an identifier of the model and the scale, by which scmend detects cells
#'   that were imputed separately and then combined.
#' * `rowData(sce)`: `imputed_structured`, whether a gene varies beyond library size and noise;
#'   `imputed_differs_by_group`; `imputed_own_weight`, the posterior weight of a typical cell's
#'   observed count; and `imputed_filled`, whether the row is imputed instead of observed.
#' * `metadata(sce)$imputed$params`: the parameters, including the seed and the `block` columns;
#'   `$fit`: diagnostics of the fit, such as whether it detected dropout; and scmend's `$version`.
#' * `metadata(sce)$imputed$compact`: the fitted model, which [posterior_sd()] reads.
#' @examplesIf requireNamespace("SingleCellExperiment", quietly = TRUE)
#' rates <- matrix(rgamma(200, 1), 100, 2)[, rep(1:2, 100)]
#' counts <- matrix(rpois(length(rates), rates), nrow(rates))
#' sce <- SingleCellExperiment::SingleCellExperiment(list(counts = counts))
#' impute_sce(sce, scale = "log")
#' @export
impute_sce <- function(sce, assay.type = "counts", name = "imputed", block = "auto", genes = NULL,
                       scale = "counts", num.threads = NULL, model = NULL, lazy = FALSE,
                       path = NULL, seed = NULL, subset.row = NULL, verbose = TRUE, ...) {
  local_verbosity(verbose)
  if (!is_se(sce)) {
    stop_without_call(
      "'sce' must be a SummarizedExperiment; got ", class(sce)[1L], ". For a matrix use ",
      "impute_matrix(), and for a Seurat object RunImpute()."
    )
  }
  input <- read_se(sce, assay.type)
  check_new_assay(sce, input$assay, name, "name")
  fit_indices <- resolve_gene_indices(subset.row, input$counts, "subset.row")
  gene_indices <- resolve_imputed_indices(genes, fit_indices, input$counts)
  scale <- if (is_log_scale(scale)) get_se_scale(sce, input) else list()
  options <- build_seeded_options(list(...), seed, num.threads, model)
  result <- run_imputation(
    input, block, gene_indices, scale, lazy, path, options,
    fit_indices = fit_indices, assay_name = name
  )
  store_in_se(sce, result, name)
}

# Returns the row indices of 'genes', which default to 'fit_indices' and must be among them.
resolve_imputed_indices <- function(genes, fit_indices, counts) {
  if (is.null(genes)) {
    return(fit_indices)
  }
  indices <- resolve_gene_indices(genes, counts, "genes")
  excluded <- if (!is.null(fit_indices)) setdiff(indices, fit_indices)
  if (length(excluded)) {
    excluded_names <- if (is.null(rownames(counts))) excluded else rownames(counts)[excluded]
    stop_without_call(
      "'genes' must be within 'subset.row', which lacks ", format_names(excluded_names), "."
    )
  }
  indices
}
