# The path from counts to a result that the matrix, Bioconductor and Seurat functions share.

# Returns an input, as described in container.R, for a matrix or a container.
read_input <- function(x, assay) {
  if (is_container(x)) {
    return(read_container(x, assay))
  }
  if (!is.null(assay)) {
    stop_without_call("'assay' only applies to a SummarizedExperiment or a Seurat object.")
  }
  read_matrix(x)
}

read_matrix <- function(x) {
  list(counts = validate_counts(x), source = "the matrix")
}

# Calls a remote function on an input's counts, gene annotations and groups.
call_with_counts <- function(function_name, input, block, options, ...) {
  is_auto <- identical(block, "auto")
  cell_names <- colnames(input$counts)
  call_python(
    function_name,
    counts = input$counts,
    source = input$source,
    options = options,
    gene_names = as_python_strings(rownames(input$counts)),
    feature_types = as_python_strings(input$feature_types),
    # Annotation columns, such as featureCounts' Length, precede or follow the cells.
    outer_cell_names = as_python_strings(c(utils::head(cell_names), utils::tail(cell_names))),
    groups = if (!is_auto) resolve_label_columns(block, input, "block"),
    annotations = if (is_auto) get_sample_annotations(input$cell_metadata),
    ...
  )
}

# Returns the columns among which the core selects for block = "auto". The core filters their names
# first, since converting every column to Python strings would be slow.
get_sample_annotations <- function(cell_metadata) {
  if (!length(colnames(cell_metadata))) {
    return(NULL)
  }
  all_names <- as_python_strings(colnames(cell_metadata))
  sample_names <- as.character(call_python("filter_sample_names", names = all_names))
  columns <- as.list(cell_metadata[, sample_names, drop = FALSE])
  is_label_vector <- function(x) (is.atomic(x) || inherits(x, "Rle")) && length(dim(x)) < 2L
  drop_nulls(lapply(Filter(is_label_vector, columns), as_python_strings))
}

# Imputes the genes 'gene_indices', or all genes if that is NULL. 'scale' has the arguments of the
# core's scale. Other genes keep their observed values, or are dropped if 'drop_other_genes'.
# The fit reads the rows 'fit_indices', or all rows if that is NULL. The summary names 'assay_name'.
run_imputation <- function(input, block, gene_indices, scale, lazy, path, options,
                           drop_other_genes = FALSE, fit_indices = NULL, assay_name = NULL) {
  counts <- input$counts
  path <- validate_output_path(path, lazy)
  is_subset <- drop_other_genes && !is.null(gene_indices)
  is_sparse <- !drop_other_genes && !is.null(gene_indices)
  form <- if (lazy) "lazy" else if (!is.null(path)) "file" else if (is_sparse) "sparse" else "dense"
  scale$size_factors <- as_python_array(validate_size_factors(scale$size_factors, counts))
  result <- call_with_counts(
    "impute_counts", input, block, options,
    form = form, scale = drop_nulls(scale), genes = as_python_array(gene_indices), path = path,
    fit_genes = as_python_array(fit_indices), assay_name = assay_name
  )
  compact <- new_compact_form(result, counts)
  axis_names <- dimnames(counts)
  if (form == "dense") {
    row_indices <- if (is_subset) gene_indices else seq_len(nrow(counts))
    if (!is.null(axis_names)) {
      axis_names <- list(axis_names[[1L]][row_indices], axis_names[[2L]])
    }
    values <- compute_block(
      result$values, counts, row_indices, seq_len(ncol(counts)), options$n_jobs, axis_names
    )
  } else {
    values <- switch(form,
      lazy = new_lazy_matrix(result, compact, counts, scale$log_base, options$n_jobs),
      file = HDF5Array::HDF5Array(path, "imputed"),
      sparse = result$values
    )
    dimnames(values) <- axis_names
    if (is_subset) {
      values <- values[gene_indices, , drop = FALSE]
    }
  }
  is_log <- !is.null(scale$log_base)
  parameters <- list(
    method = result$method,
    assay = input$assay,
    block = unlist(result$group_columns),
    estimate = result$estimate,
    scale = if (is_log) "log" else "counts",
    log.base = scale$log_base,
    seed = options$rng
  )
  list(
    values = values,
    latent = result$latent,
    identifier = result$identifier,
    gene_summary = lapply(result$gene_summary, as.vector),
    parameters = drop_nulls(parameters),
    fit = result$fit,
    compact = if (result$has_posterior) compact,
    version = unname(getNamespaceVersion("scmend")),
    is_log = is_log
  )
}

# Returns a dense block of the imputed matrix 'handle'. Python writes into the new matrix in place,
# which is safe because nothing else refers to it yet.
compute_block <- function(handle, counts, gene_indices, cell_indices, n_jobs, axis_names = NULL) {
  block <- matrix(NaN, length(gene_indices), length(cell_indices), dimnames = axis_names)
  call_python(
    "write_block",
    values = handle, cells = as_python_array(cell_indices), genes = as_python_array(gene_indices),
    out = block, n_jobs = n_jobs, block_source = counts
  )
  if (is.nan(block[1L])) {
    stop_without_call(
      "reticulate ", format(utils::packageVersion("reticulate")), " copies matrices, so the ",
      "imputed values were not written. Upgrade scmend."
    )
  }
  block
}
