# Functions that only the Python module scmend.r calls.

# Returns the function's value, or its error as a condition.
try_call <- function(function_name, ...) {
  tryCatch(get(function_name)(...), error = identity)
}

# Reads an .rds file, and loads the package that defines the object's class.
read_object <- function(path) {
  x <- readRDS(path)
  if (isS4(x)) {
    check_installed(attr(class(x), "package"))
  }
  x
}

# Returns the counts and annotations of 'x' in types that Python can convert.
extract_anndata_fields <- function(x, assay, key_added) {
  input <- read_container(x, assay)
  if (!is.null(key_added)) {
    check_new_assay(x, input$assay, key_added, "key_added")
  }
  counts <- read_cells(input$counts, seq_len(nrow(input$cell_metadata)))
  gene_metadata <- select_atomic_columns(input$gene_metadata)
  gene_metadata$feature_types <- if (!is.null(input$feature_types)) factor(input$feature_types)
  list(
    counts = counts,
    assay = input$assay,
    obs_names = colnames(counts),
    var_names = rownames(counts),
    obs = select_atomic_columns(input$cell_metadata),
    var = gene_metadata,
    reductions = get_reductions(x, colnames(counts))
  )
}

# Keeps the atomic vectors of 'table', and converts those that are not numbers to factors.
select_atomic_columns <- function(table) {
  result <- data.frame(row.names = seq_len(nrow(table)))
  for (name in colnames(table)) {
    column <- table[[name]]
    if (is.atomic(column) && is.null(dim(column))) {
      is_convertible <- is.numeric(column) || is.logical(column) || is.factor(column)
      result[[name]] <- if (is_convertible) column else factor(as.character(column))
    }
  }
  result
}

# Returns the size factors of 'x' as a one-column matrix, or NULL if it has none.
get_size_factors <- function(x, assay) {
  get_scale <- if (is_seurat(x)) get_seurat_scale else get_se_scale
  # The messages describe R's fallback scale, and Python reports its own.
  scale <- suppressMessages(get_scale(x, read_container(x, assay)))
  factors <- scale$size_factors
  if (!is.null(factors)) matrix(if (isTRUE(scale$center)) factors / mean(factors) else factors)
}
