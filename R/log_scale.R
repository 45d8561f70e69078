# The log scale of an object's normalized values. Size factors are recovered from the values,
# because subsetting changes the totals and the factors' mean, and merging drops the command log.

# Returns the core's scale arguments that match the data layer of the input's Seurat assay.
get_seurat_scale <- function(object, input) {
  layers <- get_seurat_layers(object[[input$assay]], "data")
  # Until it is normalized, an Assay has its counts as data.
  layers <- Filter(function(layer) !identical(layer, input$counts), layers)
  factors <- rep(NA_real_, ncol(input$counts))
  for (layer in layers) {
    cells <- match(colnames(layer), colnames(input$counts))
    genes <- match(rownames(layer), rownames(input$counts))
    if (!anyNA(c(cells, genes)) && anyNA(factors[cells])) {
      factors[cells] <- recover_size_factors(input$counts, layer, exp(1), genes, cells)
    }
  }
  if (!anyNA(factors)) {
    return(list(log_base = exp(1), size_factors = factors))
  }
  if (length(layers)) {
    report_fallback_scale(paste("the data of", input$source), "natural log1p of counts per 10,000")
  }
  list(log_base = exp(1), target_sum = 1e4)
}

# Returns the core's scale arguments that match the logcounts of a SummarizedExperiment.
get_se_scale <- function(se, input) {
  if ("logcounts" %in% SummarizedExperiment::assayNames(se)) {
    logcounts <- validate_counts(SummarizedExperiment::assay(se, "logcounts", withDimnames = FALSE))
    # An object that was converted from Seurat or scanpy has natural logs.
    for (log_base in c(2, exp(1))) {
      factors <- recover_size_factors(input$counts, logcounts, log_base)
      if (!anyNA(factors)) {
        return(list(log_base = log_base, size_factors = factors))
      }
    }
    report_fallback_scale("the assay \"logcounts\"", "log2(counts / centered size factors + 1)")
  }
  get_centered_log2_scale(if (is_sce(se)) SingleCellExperiment::sizeFactors(se))
}

# Bioconductor's default scale. NULL 'size_factors' are the library sizes.
get_centered_log2_scale <- function(size_factors) {
  list(log_base = 2, size_factors = size_factors, center = TRUE)
}

report_fallback_scale <- function(source, scale) {
  message(
    "scmend: cannot recover every cell's size factor from ", source, " and the counts. ",
    "The imputed values are on another scale: ", scale, "."
  )
}

# Solves normalized = log(counts[genes, cells] / factors + 1, log_base) for factors, or returns NA.
recover_size_factors <- function(counts, normalized, log_base, genes = seq_len(nrow(counts)),
                                 cells = seq_len(ncol(counts))) {
  has_all_genes <- identical(genes, seq_len(nrow(counts)))
  factors <- double(length(cells))
  for (block in split(seq_along(cells), seq_along(cells) %/% 5000L)) {
    counts_block <- read_cells(counts, cells[block])
    is_empty <- Matrix::colSums(counts_block) == 0
    factors[block] <- recover_block_factors(
      if (has_all_genes) counts_block else counts_block[genes, , drop = FALSE],
      read_cells(normalized, block), log_base
    )
    if (!isTRUE(all(factors[block] > 0 | is_empty))) {
      return(NA_real_)
    }
  }
  factors
}

# Both blocks are of class dgCMatrix. A cell without counts has the factor 0.
recover_block_factors <- function(counts, normalized, log_base) {
  counts <- Matrix::drop0(counts)
  normalized <- Matrix::drop0(normalized)
  if (!identical(counts@p, normalized@p)) {
    return(NA_real_)
  }
  ratios <- counts
  ratios@x <- counts@x / expm1(normalized@x * log(log_base))
  nonzero_counts <- diff(counts@p)
  factors <- unname(Matrix::colSums(ratios)) / pmax(nonzero_counts, 1L)
  # The tolerance allows for values that were stored with four significant digits.
  is_consistent <- isTRUE(all(abs(ratios@x / rep(factors, nonzero_counts) - 1) < 5e-3))
  if (is_consistent) factors else NA_real_
}
