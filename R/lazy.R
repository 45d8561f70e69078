# Users' .rds files contain this class, so its slots and the names in 'options' must not change.

#' The seed of a lazy result
#'
#' With `lazy = TRUE`, the imputed values are a [DelayedArray::DelayedMatrix] over this seed. It
#' stores the counts and the serialized result as plain R data, and starts Python when values are
#' read. So it can be subset, transformed and saved with [saveRDS()]. File-backed counts are
#' verified as they are read; it is an error if they have changed.
#'
#' @param x An `ImputedSeed`.
#' @param index A list of the row and column indices to compute. `NULL` selects a whole axis.
#' @return `extract_array()` returns a matrix of doubles, and `type()` returns `"double"`.
#' @examples
#' counts <- matrix(rpois(6000, 2), 60, 100)
#' lazy <- impute_matrix(counts, lazy = TRUE)
#' class(DelayedArray::seed(lazy))
#' as.matrix(lazy[1:2, 1:3])
#' @importFrom DelayedArray extract_array type
#' @importFrom methods setClass setMethod
#' @keywords internal
#' @name ImputedSeed
#' @aliases ImputedSeed-class
#' @exportClass ImputedSeed
setClass(
  "ImputedSeed",
  slots = c(
    counts = "ANY", shape = "integer", model = "raw", cells = "matrix", genes = "matrix",
    filled = "logical", options = "list"
  )
)

# Returns the serialized model, and a column of bytes for each cell and gene; or NULL. Users' .rds
# files contain this list, so its names must not change.
new_compact_form <- function(result, counts) {
  if (is.null(result$compact)) {
    return(NULL)
  }
  as_records <- function(bytes, axis) {
    matrix(bytes, ncol = dim(counts)[axis], dimnames = list(NULL, dimnames(counts)[[axis]]))
  }
  list(
    model = result$compact$model,
    cells = as_records(result$compact$cells, 2L),
    genes = as_records(result$compact$genes, 1L),
    size_factors = as.vector(result$size_factors)
  )
}

# Returns the argument 'compact' of the core's open_compact_result().
select_records <- function(compact, gene_indices, cell_indices) {
  list(
    model = compact$model,
    cells = as.vector(compact$cells[, cell_indices]),
    genes = as.vector(compact$genes[, gene_indices])
  )
}

new_lazy_matrix <- function(result, compact, counts, log_base, n_jobs) {
  options <- list(
    estimate = result$estimate, size_factors = compact$size_factors, log_base = log_base,
    n_jobs = n_jobs
  )
  DelayedArray::DelayedArray(methods::new(
    "ImputedSeed",
    counts = counts,
    shape = dim(counts),
    model = compact$model,
    cells = compact$cells,
    genes = compact$genes,
    filled = as.vector(result$gene_summary$filled),
    options = options
  ))
}

# An S3 method, because R does not look for an S4 method in a package that readRDS() has not loaded.
#' @export
dim.ImputedSeed <- function(x) x@shape

#' @rdname ImputedSeed
#' @export
setMethod("type", "ImputedSeed", function(x) "double")

#' @rdname ImputedSeed
#' @export
setMethod("extract_array", "ImputedSeed", function(x, index) {
  requested <- Map(function(i, size) if (is.null(i)) seq_len(size) else i, index, x@shape)
  if (any(lengths(requested) == 0L)) {
    return(matrix(0, length(requested[[1L]]), length(requested[[2L]])))
  }
  # Python can verify only whole rows or whole columns, so it receives the smaller selection.
  gene_indices <- sort(unique(requested[[1L]]))
  cell_indices <- sort(unique(requested[[2L]]))
  fractions <- c(length(gene_indices), length(cell_indices)) / x@shape
  counts <- x@counts
  if (fractions[1L] < fractions[2L] && !is_joined_layers(counts)) {
    cell_indices <- seq_len(x@shape[2L])
    counts <- counts[gene_indices, , drop = FALSE]
  } else {
    gene_indices <- seq_len(x@shape[1L])
    if (fractions[2L] < 1) {
      counts <- subset_cells(counts, cell_indices)
    }
  }
  compact <- list(model = x@model, cells = x@cells, genes = x@genes) |>
    select_records(gene_indices, cell_indices)
  handle <- call_python(
    "open_compact_result",
    counts = counts, compact = compact, filled = as_python_array(x@filled[gene_indices]),
    estimate = x@options$estimate,
    size_factors = as_python_array(x@options$size_factors[cell_indices]),
    log_base = x@options$log_base, n_jobs = x@options$n_jobs
  )
  compute_block(
    handle, counts, match(requested[[1L]], gene_indices), match(requested[[2L]], cell_indices),
    x@options$n_jobs
  )
})
