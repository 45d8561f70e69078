# Store the columns and embeddings that the labeling functions compute.

# Stops unless a result can be stored under 'name'. 'layout' is an element of result_layouts.
check_result_name <- function(x, name, input_names, layout = NULL) {
  check_string(name, "name")
  if (!is.null(get_imputation_parameters(x, name))) {
    stop_without_call("name = ", format_names(name), " is an imputation. Choose another name.")
  }
  if (any(input_names == name | startsWith(input_names, paste0(name, "_")))) {
    stop_without_call(
      "name = ", format_names(name), " could overwrite the input. Choose another name."
    )
  }
  if (!is.null(layout)) {
    if (is_seurat(x)) {
      check_seurat_name(get_layout_fields(layout, name)$reductions)
    }
    check_result_key(x, name, layout)
  }
}

# Converts the core's one-based codes and their names to a factor. The code 0 becomes NA.
as_r_factor <- function(labels) {
  label_names <- as.character(labels$names)
  droplevels(factor(as.vector(labels$codes), seq_along(label_names), label_names))
}

# The names of 'columns' are suffixes of 'name'.
add_cell_columns <- function(x, name, columns) {
  names(columns) <- paste0(name, names(columns))
  for (column_name in names(columns)) {
    x[[column_name]] <- columns[[column_name]]
  }
  x
}

add_embedding <- function(x, name, embedding, source_assay) {
  if (is_seurat(x)) {
    return(add_seurat_reduction(x, name, embedding, colnames(x), name, source_assay))
  }
  rownames(embedding) <- colnames(x)
  SingleCellExperiment::reducedDim(x, name) <- embedding
  x
}
