#' Uncertainty of imputed values
#'
#' Summarizes the gamma posterior of each cell's expression, on the scale of the imputed assay. The
#' values are computed from the counts and from the model that [impute_sce()] and [RunImpute()]
#' store with the default method. The object may have been subset or reordered since, if its cells
#' and genes have unique names. It is an error if the counts have changed.
#'
#' @param x An imputed `SummarizedExperiment` or Seurat object.
#' @param genes The rows to return, as names, indices or a logical vector.
#' @param level The posterior probability of each equal-tailed interval.
#' @param threshold A value on the scale of the imputed assay. Every expressed gene exceeds 0 in
#'   every cell.
#' @param name The name of the imputed assay.
#' @inheritParams impute_matrix
#' @return `posterior_sd()` returns a genes x cells matrix of standard deviations, and
#'   `expression_probability()` one of the probabilities that expression exceeds `threshold`.
#'   `posterior_interval()` returns a list of the matrices `lower` and `upper`. A row that the model
#'   does not cover, such as an antibody, is `NaN`.
#' @examplesIf requireNamespace("SeuratObject", quietly = TRUE)
#' object <- RunImpute(SeuratObject::pbmc_small)
#' posterior_sd(object, "LYZ")[, 1:3]
#' posterior_interval(object, "LYZ")$upper[, 1:3]
#' expression_probability(object, "LYZ", threshold = 4)[, 1:3]
#' @export
posterior_sd <- function(x, genes, name = "imputed", num.threads = NULL) {
  summarize_posterior(x, genes, name, num.threads, "sd")[[1L]]
}

#' @rdname posterior_sd
#' @export
posterior_interval <- function(x, genes, level = 0.9, name = "imputed", num.threads = NULL) {
  bounds <- summarize_posterior(x, genes, name, num.threads, "interval", level)
  list(lower = bounds[[1L]], upper = bounds[[2L]])
}

#' @rdname posterior_sd
#' @export
expression_probability <- function(x, genes, threshold, name = "imputed", num.threads = NULL) {
  summarize_posterior(x, genes, name, num.threads, "tail_probability", threshold)[[1L]]
}

# Returns a matrix for each statistic of the core's 'summary', whose arguments are '...'.
summarize_posterior <- function(x, genes, name, num.threads, summary, ...) {
  entries <- get_posterior_entries(x, name)
  parameters <- entries[[1L]]$params
  counts <- read_container(x, parameters$assay)$counts
  gene_indices <- resolve_required_genes(genes, counts)
  n_jobs <- as_python_options(list(), num.threads)$n_jobs
  # After cbind(), each part of the cells has its own compact form.
  forms <- unique(lapply(unname(entries), `[[`, "compact"))
  cells <- match_records(colnames(counts), ncol(counts), lapply(forms, `[[`, "cells"), "cells")
  indices_by_part <- split(seq_len(ncol(counts)), cells$part)
  tables_by_part <- lapply(indices_by_part, function(indices) {
    compact <- forms[[cells$part[indices[1L]]]]
    cell_records <- cells$record[indices]
    gene_records <- match_records(rownames(counts), nrow(counts), compact["genes"], "genes")$record
    part <- if (length(indices_by_part) > 1L) subset_cells(counts, indices) else counts
    handle <- call_python(
      "open_compact_result",
      counts = part, compact = select_records(compact, gene_records, cell_records),
      size_factors = as_python_array(compact$size_factors[cell_records]),
      log_base = parameters$log.base, n_jobs = n_jobs
    )
    call_python(
      "summarize_posterior",
      values = handle, genes = as_python_array(gene_indices), summary = summary,
      arguments = list(...), n_jobs = n_jobs, block_source = part
    )
  })
  lapply(do.call(Map, c(cbind, tables_by_part)), function(table) {
    table <- table[, order(unlist(indices_by_part)), drop = FALSE]
    structure(table, dimnames = list(rownames(counts)[gene_indices], colnames(counts)))
  })
}

get_posterior_entries <- function(x, name) {
  check_container(x)
  check_string(name, "name")
  check_imputation_is_uniform(x, name)
  entries <- get_imputation_entries(x, name)
  if (!length(entries) || is.null(entries[[1L]][["compact"]])) {
    stop_without_call(
      "the object has no imputation ", format_names(name), " with a posterior distribution. Run ",
      "impute_sce() or RunImpute() with the default method."
    )
  }
  entries
}

# Returns the 'part' and the 'record' in it for each element of an axis with 'axis_names' and 'size'
# elements. 'parts' are matrices with a column for each record. The core verifies the counts against
# the records, so it detects a wrong match.
match_records <- function(axis_names, size, parts, axis) {
  record_names <- unlist(lapply(parts, colnames), use.names = FALSE)
  part_sizes <- vapply(unname(parts), ncol, integer(1))
  indices <- match(axis_names, record_names)
  if (!length(indices) || anyNA(indices) || anyDuplicated(record_names)) {
    if (size != sum(part_sizes)) {
      stop_without_call(
        "the object has ", size, " ", axis, ", which cannot be matched by name to the ",
        sum(part_sizes), " that were imputed. Impute this object, or give the ", axis, " unique ",
        "names before imputing."
      )
    }
    indices <- seq_len(size)
  }
  list(part = rep(seq_along(parts), part_sizes)[indices], record = sequence(part_sizes)[indices])
}
