# Read the expression values, labels and embeddings that the labeling functions use.

check_sce_or_seurat <- function(x) {
  if (!is_seurat(x) && !is_sce(x)) {
    stop_without_call(
      "'x' must be a SingleCellExperiment or a Seurat object; got ", class(x)[1L], "."
    )
  }
}

# Returns an input with the observed values of all cells of 'x', and their 'scale'.
read_observed <- function(x, assay, scale) {
  check_sce_or_seurat(x)
  input <- if (is_seurat(x)) {
    read_seurat_expression(x, assay, scale)
  } else {
    read_sce_expression(x, assay)
  }
  if (!is.null(get_imputation_parameters(x, input$assay))) {
    stop_without_call(input$source, " holds imputed values. Pass it as 'imputed', not as 'assay'.")
  }
  if (is_seurat(x) && !identical(rownames(input$cell_metadata), colnames(x))) {
    stop_without_call(input$source, " must have all cells of the object, in the same order.")
  }
  # Bioconductor's logcounts are in base 2.
  is_log2 <- identical(scale, "auto") && identical(input$assay, "logcounts")
  c(input, list(scale = if (is_log2) "log2" else scale))
}

read_seurat_expression <- function(object, assay, scale) {
  name <- if (is.null(assay)) get_default_counts_assay(object) else assay
  lacks_counts <- isTRUE(name %in% SeuratObject::Assays(object)) &&
    !length(get_seurat_layers(object[[name]], "counts"))
  is_log <- lacks_counts || isTRUE(startsWith(as.character(scale), "log"))
  read_seurat(object, name, if (is_log) "data" else "counts")
}

read_sce_expression <- function(sce, assay) {
  defaults <- intersect(c("counts", "logcounts"), SummarizedExperiment::assayNames(sce))
  read_se(sce, if (is.null(assay) && length(defaults)) defaults[1L] else assay)
}

# Returns the parameters of the imputation 'name', or NULL if there is no such imputation.
get_imputation_parameters <- function(x, name) {
  entries <- get_imputation_entries(x, name)
  if (length(entries)) entries[[1L]]$params
}

# Returns the 'values' of the imputation 'name' as a dense matrix, and their 'scale'.
read_imputed <- function(x, name, input) {
  if (is.null(name)) {
    return(list())
  }
  check_string(name, "imputed")
  check_imputation_is_uniform(x, name)
  parameters <- get_imputation_parameters(x, name)
  if (is.null(parameters)) {
    stop_without_call("the object has no imputation ", format_names(name), ". Check 'imputed'.")
  }
  is_log <- parameters$scale != "counts"
  values <- if (is_seurat(x)) {
    get_seurat_layers(x[[name]], if (is_log) "data" else "counts")[[1L]]
  } else {
    SummarizedExperiment::assay(x, name)
  }
  if (!identical(dim(values), dim(input$counts))) {
    stop_without_call(
      "the imputation ", format_names(name), " must have the dimensions of ", input$source, "."
    )
  }
  scale <- if (!is_log) "counts" else if (identical(parameters$log.base, 2)) "log2" else "log1p"
  list(values = as.matrix(values), scale = scale)
}

# Calls a remote function on the results of read_observed() and read_imputed().
call_with_expression <- function(function_name, input, imputed = list(), ...) {
  call_python(
    function_name,
    counts = input$counts, source = input$source, scale = input$scale,
    gene_names = as_python_strings(rownames(input$counts)),
    feature_types = as_python_strings(input$feature_types), imputed = imputed$values,
    imputed_scale = imputed$scale, ...
  )
}

# Returns the column 'key' as one-based codes, with 0 for a missing label, and their names.
read_label_column <- function(cell_metadata, key, argument) {
  check_string(key, argument)
  if (!key %in% colnames(cell_metadata)) {
    stop_without_call(
      "the cell metadata has no column ", format_names(key), " for '", argument, "'. Valid: ",
      format_names(colnames(cell_metadata)), "."
    )
  }
  labels <- factor(cell_metadata[[key]], exclude = NA)
  codes <- replace(as.integer(labels), is.na(labels), 0L)
  list(codes = as_python_array(codes), names = as_python_strings(levels(labels)))
}

get_embedding <- function(x, reduction) {
  reductions <- get_reductions(x)
  if (is.null(reduction)) {
    reduction <- if (is_seurat(x)) "pca" else "PCA"
  }
  if (length(reduction) != 1L || !reduction %in% names(reductions)) {
    stop_without_call(
      "the object has no reduction ", format_names(reduction), ". Valid: ",
      format_names(names(reductions)), "."
    )
  }
  check_embedding_is_uniform(x, reduction)
  unname(reductions[[reduction]])
}
