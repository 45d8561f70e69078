# Seurat 5's AverageExpression() and AggregateExpression() read every assay by default, and stop at
# a DelayedMatrix. This method computes the table of a lazy or file-backed imputation in blocks, so
# that those calls still work on the object. Every other assay goes to Seurat's own method.

#' @exportS3Method Seurat::PseudobulkExpression
PseudobulkExpression.Assay5 <- function(object, assay, category.matrix, features = NULL,
                                        layer = "data", ...) {
  is_imputed <- !is.null(SeuratObject::Misc(object)[["scmend"]])
  values <- if (is_imputed) get_seurat_layers(object, layer)[[layer]]
  genes <- if (is.null(features)) rownames(values) else intersect(features, rownames(values))
  if (!inherits(values, "DelayedMatrix") || !length(genes)) {
    return(NextMethod())
  }
  cells <- rownames(category.matrix)
  block_width <- max(1L, DelayedArray::getAutoBlockLength("double") %/% length(genes))
  result <- 0
  for (block_cells in split(cells, seq_along(cells) %/% block_width)) {
    block <- DelayedArray::as.matrix(values[genes, block_cells, drop = FALSE])
    if (layer == "data") {
      block <- expm1(block)
    }
    result <- result + block %*% category.matrix[block_cells, , drop = FALSE]
  }
  as_sparse(result)
}
