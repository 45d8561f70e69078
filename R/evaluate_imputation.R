#' Score imputation methods on your own counts
#'
#' Runs each method once on a copy of the counts. In the copy, a tenth of the molecules are held
#' out, a few nonzero entries are masked, and simulated control genes are added: null genes,
#' lineage genes, and genes that respond to a random condition in one of two lineages.
#'
#' @param methods A vector or a list, whose names become the row names. Each element is
#'   `"thinning"` or `"deepimpute"`; a list of options, such as `list(dropout = FALSE)`; or a
#'   function. A function receives a genes x cells `dgCMatrix` of counts, and must return a matrix
#'   of the same shape on the count scale.
#' @param labels Known cell types: a label for each cell, or the name of a cell metadata column.
#'   With `NULL`, there are no clustering scores, and false markers are tested between clusters of
#'   the counts.
#' @param block Each cell's sample, in any form that [impute_sce()] accepts. It is not passed to
#'   methods that are functions.
#' @param max.cells The maximum number of cells; larger data is subsampled. `NULL` uses 5,000.
#' @param check.counts `FALSE` accepts values that look normalized.
#' @inheritParams fit_model
#' @return A data frame with a row for `"counts"` and one for each method, and these columns:
#' * `held_out_gain`: the log-likelihood of the held-out molecules relative to the mean profile, in
#'   nats per molecule, after correcting the totals and at the best mixture with that profile.
#'   `gain_as_is` is the same without those corrections.
#' * `masked_mse`, `masked_r`: the error and correlation of log1p values at the masked entries.
#'   Those are all positive, so these scores reward inflating zeros.
#' * `false_markers`, `false_correlations`: the fraction of null genes that appear as markers, and
#'   the fraction of their pairs with an absolute correlation above 0.3.
#' * `lineage_markers`: the fraction of a lineage's simulated markers that appear as markers of its
#'   subtypes.
#' * `effect_retained`, `effect_spillover`: the fractions of the condition's log fold change that
#'   remain in the lineage that responds, and that appear in the other.
#' * `leakage`: the estimated over the held-out expression of markers, where they are off.
#' * `seconds`: the method's run time.
#' * With `labels`: `ari`, `ami`, `fowlkes_mallows` and `silhouette`.
#' @examples
#' rates <- matrix(rgamma(200, 1), 100, 2)[, rep(1:2, 100)]
#' counts <- matrix(rpois(length(rates), rates), nrow(rates))
#' impute_mean <- function(x) outer(Matrix::rowMeans(x), rep(1, ncol(x)))
#' evaluate_imputation(counts, list("thinning", mean = impute_mean), labels = rep(1:2, 100))
#' @export
evaluate_imputation <- function(x, methods = "thinning", assay = NULL, labels = NULL,
                                block = "auto", max.cells = NULL, check.counts = NULL, seed = NULL,
                                num.threads = NULL, verbose = TRUE) {
  local_verbosity(verbose)
  input <- read_input(x, assay)
  methods <- as_named_methods(methods)
  is_function <- vapply(methods, is.function, logical(1))
  options <- build_seeded_options(list(check.counts = check.counts), seed, num.threads)
  benchmark <- call_with_counts(
    "start_benchmark", input, block, options,
    names = as_python_strings(names(methods)), methods = as_python_methods(methods[!is_function]),
    labels = resolve_cell_types(labels, input)[[1L]], max_cells = max.cells,
    unused_annotations = if (is.null(block)) get_sample_annotations(input$cell_metadata)
  )
  dimnames(benchmark$counts) <- list(benchmark$genes, colnames(input$counts)[benchmark$cells])
  scores <- benchmark$scores
  for (name in names(methods)[is_function]) {
    scores[[name]] <- score_function(methods[[name]], name, benchmark)
  }
  rows <- lapply(c(list(counts = benchmark$baseline_scores), scores[names(methods)]), unlist)
  as.data.frame(do.call(rbind, rows))
}

# An unnamed string is its own name, and any other unnamed method is "method<index>".
as_named_methods <- function(methods) {
  methods <- if (is.function(methods)) list(methods) else as.list(methods)
  provided_names <- methods::allNames(methods)
  default_names <- vapply(methods, function(x) if (is.character(x)) x[1L] else "", character(1))
  default_names[!nzchar(default_names)] <- paste0("method", which(!nzchar(default_names)))
  structure(methods, names = ifelse(nzchar(provided_names), provided_names, default_names))
}

as_python_methods <- function(methods) {
  drop_nulls(lapply(methods, function(x) if (is.list(x)) as_python_options(x) else x))
}

# Returns NULL, or a list of one named column.
resolve_cell_types <- function(labels, input) {
  labels <- resolve_label_columns(labels, input, "labels")
  if (length(labels) > 1L) {
    stop_without_call("'labels' must be one column; got ", length(labels), ".")
  }
  labels
}

score_function <- function(method, name, benchmark) {
  counts <- benchmark$counts
  seconds <- system.time(estimate <- method(counts), gcFirst = FALSE)[["elapsed"]]
  if (!identical(as.integer(dim(estimate)), dim(counts))) {
    stop_without_call(
      "the method ", format_names(name), " must return a matrix with the shape of its input, ",
      nrow(counts), " genes x ", ncol(counts), " cells."
    )
  }
  # Some methods reorder the genes or the cells.
  permutations <- lapply(1:2, function(axis) {
    indices <- match(dimnames(counts)[[axis]], dimnames(estimate)[[axis]])
    if (length(indices) && !anyNA(indices) && !anyDuplicated(indices)) indices else TRUE
  })
  estimate <- as.matrix(estimate)[permutations[[1L]], permutations[[2L]]]
  storage.mode(estimate) <- "double"
  call_python(
    "score_estimate",
    benchmark = benchmark$handle, estimate = estimate, seconds = seconds, name = name
  )
}
