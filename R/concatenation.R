# Detect an object whose parts were imputed separately and then combined.
#
# cbind() and merge() keep the cell metadata, so each cell records its imputation in a column of it.

# Runs the core's 'check' on the identifiers that the cells have for the imputation 'name'.
check_identifiers <- function(cell_metadata, name, check) {
  identifiers <- unique(cell_metadata[[get_identifier_column(name)]])
  # A result from version 0.1.0 has none.
  if (length(identifiers)) {
    call_python(check, key = name, identifiers = as_python_strings(identifiers))
  }
}

# Stops unless the cells of the assay 'name' have the same model, estimate and scale.
check_imputation_is_uniform <- function(x, name) {
  cell_metadata <- get_cell_metadata(x)
  if (is_seurat(x) && name %in% SeuratObject::Assays(x)) {
    cell_metadata <- cell_metadata[colnames(x[[name]]), , drop = FALSE]
  }
  check_identifiers(cell_metadata, name, "check_same_output")
}

# Stops if 'reduction' holds the latent representations of several models.
check_embedding_is_uniform <- function(x, reduction) {
  for (name in find_imputation_names(x, reduction)) {
    check_identifiers(get_cell_metadata(x), name, "check_same_model")
  }
}

# Returns the names of the imputations whose latent representation 'reduction' may be.
find_imputation_names <- function(x, reduction) {
  if (is_seurat(x) && has_marker(x, reduction)) {
    return(get_marker(x, reduction))
  }
  # merge() drops the marker, which leaves the reduction's default name as the only evidence.
  suffix <- paste0(get_identifier_column(""), "$")
  candidates <- sub(suffix, "", grep(suffix, colnames(get_cell_metadata(x)), value = TRUE))
  reductions <- paste0(candidates, if (is_seurat(x)) ".latent" else "_latent")
  if (is_seurat(x)) {
    reductions[!reductions %in% SeuratObject::Reductions(x)] <- "latent"
  }
  candidates[reductions == reduction]
}
