# Genes x cells counts in any matrix class. The Python module scmend.r also sources this file.

is_in_memory <- function(counts) {
  is.matrix(counts) || inherits(counts, "dgCMatrix")
}

as_sparse <- function(x) {
  loadNamespace("Matrix")
  if (inherits(x, "DelayedArray")) {
    x <- if (DelayedArray::is_sparse(x)) methods::as(x, "dgCMatrix") else DelayedArray::as.matrix(x)
  }
  methods::as(methods::as(methods::as(x, "dMatrix"), "generalMatrix"), "CsparseMatrix")
}

# Creates a dgCMatrix from zero-based CSC arrays.
create_sparse_matrix <- function(column_pointers, row_indices, values, shape) {
  Matrix::sparseMatrix(
    i = row_indices, p = column_pointers, x = values, dims = shape, index1 = FALSE
  )
}

# Returns 'x' as a base matrix, a dgCMatrix, a DelayedMatrix or joined layers.
validate_counts <- function(x) {
  if (is.data.frame(x)) {
    x <- as.matrix(x)
  }
  if (inherits(x, "Matrix")) {
    x <- as_sparse(x)
  }
  if (inherits(x, "SparseMatrix")) {
    # SparseArray's classes can have more nonzero values than a dgCMatrix.
    x <- DelayedArray::DelayedArray(x)
  }
  if (!is_in_memory(x) && !inherits(x, c("DelayedMatrix", "scmend_layers"))) {
    stop_without_call(
      "counts must be a matrix, a sparse Matrix or a DelayedMatrix; got ", class(x)[1L], ". ",
      "For a SummarizedExperiment use impute_sce(), and for a Seurat object RunImpute()."
    )
  }
  if (is.matrix(x) && !is.numeric(x)) {
    stop_without_call(
      "counts must be numeric; got ", typeof(x), " values. Move labels to the row names."
    )
  }
  if (any(dim(x) == 0L)) {
    stop_without_call(
      "counts must have at least one gene and one cell; got ", nrow(x), " x ", ncol(x), "."
    )
  }
  # Python would read an integer NA as a negative count.
  if (is.integer(x) && anyNA(x)) {
    storage.mode(x) <- "double"
  }
  x
}

# A view of several matrices, aligned by name. A gene that a layer lacks is zero in its cells.
# Saved lazy matrices contain this class, so its name and fields must not change.
new_joined_layers <- function(layers, genes, cells) {
  structure(list(layers = layers, genes = genes, cells = cells), class = "scmend_layers")
}

is_joined_layers <- function(x) {
  inherits(x, "scmend_layers")
}

#' @export
dim.scmend_layers <- function(x) c(length(x$genes), length(x$cells))

#' @export
dimnames.scmend_layers <- function(x) list(x$genes, x$cells)

# Selects columns without reading them.
subset_cells <- function(counts, cell_indices) {
  if (is_joined_layers(counts)) {
    new_joined_layers(counts$layers, counts$genes, counts$cells[cell_indices])
  } else {
    counts[, cell_indices, drop = FALSE]
  }
}

# Reads columns into a dgCMatrix.
read_cells <- function(counts, cell_indices) {
  counts <- subset_cells(counts, cell_indices)
  if (!is_joined_layers(counts)) {
    return(as_sparse(counts))
  }
  blocks <- lapply(counts$layers, function(layer) {
    block <- read_cells(layer, which(colnames(layer) %in% counts$cells))
    row_indices <- match(rownames(layer), counts$genes)[block@i + 1L] - 1L
    # scmend.r does not register the dim() method.
    shape <- c(length(counts$genes), ncol(block))
    aligned <- create_sparse_matrix(block@p, row_indices, block@x, shape)
    dimnames(aligned) <- list(counts$genes, colnames(block))
    aligned
  })
  Reduce(methods::cbind2, blocks)[, counts$cells, drop = FALSE]
}
