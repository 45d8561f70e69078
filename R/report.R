#' Write a report on whether imputation improves your counts
#'
#' Writes one self-contained HTML page with a verdict, the scores of [evaluate_imputation()], an
#' audit of the observed against the imputed means by label and sample, some genes before and after
#' imputation, and a methods paragraph. The plots use a reduction named UMAP if there is one.
#'
#' The page needs the Python packages anndata, dask, jinja2, matplotlib and zarr. If reticulate
#' manages Python, the first call installs them.
#'
#' @param path The output file, which must end in `.html`. On failure, an existing file is
#'   unchanged.
#' @param method `"thinning"` or `"deepimpute"`.
#' @param others Further methods to score: names or lists of options, as [evaluate_imputation()]
#'   takes them.
#' @param genes The genes to plot, as names, indices or a logical vector. `NULL` selects four.
#' @param block Each cell's sample, in any form that [impute_sce()] accepts.
#' @param ... Options of the method, as [impute_sce()] takes them.
#' @inheritParams evaluate_imputation
#' @return Invisibly, the data frame of [evaluate_imputation()], with these attributes:
#' * `verdict`: the page's headline. `verdicts` has one for each method.
#' * `audit`: a data frame of the labels, samples and genes whose imputed mean differs from the
#'   observed mean beyond sampling.
#' @examples
#' rates <- matrix(rgamma(200, 1), 100, 2)[, rep(1:2, 100)]
#' counts <- matrix(rpois(length(rates), rates), nrow(rates))
#' scores <- report(counts, tempfile(fileext = ".html"), labels = rep(1:2, 100))
#' attr(scores, "verdict")
#' @export
report <- function(x, path, method = "thinning", others = NULL, genes = NULL, assay = NULL,
                   labels = NULL, block = "auto", max.cells = NULL, check.counts = NULL,
                   seed = NULL, num.threads = NULL, verbose = TRUE, ...) {
  local_verbosity(verbose)
  input <- read_input(x, assay)
  check_string(path, "path")
  check_string(method, "method")
  others <- as_named_methods(others)
  if (any(vapply(others, is.function, logical(1))) || anyDuplicated(names(others))) {
    stop_without_call(
      "'others' must have method names or lists of options, with unique names. ",
      "Score functions with evaluate_imputation()."
    )
  }
  arguments <- list(method = method, check.counts = check.counts, ...)
  options <- build_seeded_options(arguments, seed, num.threads)
  result <- call_with_counts(
    "write_report", input, block, options,
    path = enc2utf8(path.expand(path)), others = as_python_methods(others),
    genes = as_python_array(resolve_gene_indices(genes, input$counts, "genes")),
    labels = resolve_cell_types(labels, input), umap = find_umap(x, colnames(input$counts)),
    max_cells = max.cells,
    unused_annotations = if (is.null(block)) get_sample_annotations(input$cell_metadata)
  )
  verdicts <- unlist(result$verdicts)
  scores <- data.frame(result$scores, row.names = c("counts", names(verdicts)))
  audit <- data.frame(lapply(result$audit, as_vector))
  invisible(structure(scores, verdict = verdicts[[1L]], verdicts = verdicts, audit = audit))
}

# reticulate converts an empty Python list to list(), and None in a list to NULL.
as_vector <- function(values) {
  c(logical(), unlist(replace(as.list(values), lengths(values) == 0L, NA)))
}

find_umap <- function(x, cell_names) {
  reductions <- if (is_container(x)) get_reductions(x, cell_names)
  umaps <- reductions[grepl("^(x_)?umap$", names(reductions), ignore.case = TRUE)]
  if (length(umaps)) unname(umaps[[1L]])
}
