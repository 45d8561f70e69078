# Validate the arguments that have no counterpart in the core.

is_integer_scalar <- function(value) {
  is.numeric(value) && isTRUE(abs(value) <= .Machine$integer.max) && value == round(value)
}

is_log_scale <- function(scale) {
  if (!identical(scale, "counts") && !identical(scale, "log")) {
    stop_without_call("'scale' must be \"counts\" or \"log\"; got ", format_value(scale), ".")
  }
  scale == "log"
}

# Returns 'seed' as an integer, or draws one from R's generator if it is NULL.
resolve_seed <- function(seed, argument = "seed") {
  if (is.null(seed)) {
    return(sample.int(.Machine$integer.max, 1L))
  }
  if (!is_integer_scalar(seed) || seed < 0) {
    stop_without_call(
      "'", argument, "' must be an integer from 0 to 2^31 - 1, or NULL; got ", format_value(seed),
      "."
    )
  }
  as.integer(seed)
}

# Returns the core's options for a function that takes a seed.
build_seeded_options <- function(arguments, seed, num.threads, model = NULL) {
  options <- as_python_options(arguments, num.threads)
  options$rng <- resolve_seed(seed)
  options$model <- if (!is.null(model)) get_model_bytes(model)
  options
}

# Reorders 'values' to the columns of 'counts' if 'value_names' are the cells' names.
align_to_cells <- function(values, value_names, counts) {
  cell_names <- colnames(counts)
  has_cell_names <- length(cell_names) && length(values) == length(cell_names) &&
    !anyDuplicated(cell_names) && all(cell_names %in% value_names)
  if (has_cell_names) values[match(cell_names, value_names)] else values
}

# Returns a list of label columns. 'labels' is a vector, a table or names of metadata columns.
resolve_label_columns <- function(labels, input, argument) {
  if (is.null(labels)) {
    return(NULL)
  }
  n_cells <- ncol(input$counts)
  metadata <- input$cell_metadata
  if (is.character(labels) && length(labels) && all(labels %in% colnames(metadata))) {
    labels <- metadata[, unique(labels), drop = FALSE]
  } else if (is.character(labels) && length(labels) < n_cells && !is.null(metadata)) {
    stop_without_call(
      "'", argument, "' must have a label for each of the ", n_cells, " cells, or name cell ",
      "metadata columns; got the unknown names ", format_names(setdiff(labels, colnames(metadata))),
      ". Valid: ", format_names(colnames(metadata)), "."
    )
  }
  is_table <- is.list(labels) || inherits(labels, "DataFrame")
  columns <- if (is_table) as.list(labels) else list(labels)
  invalid_lengths <- setdiff(lengths(columns), n_cells)
  if (length(invalid_lengths)) {
    stop_without_call(
      "'", argument, "' has ", invalid_lengths[1L], " labels for ", n_cells, " cells."
    )
  }
  names(columns) <- make.unique(methods::allNames(columns))
  names(columns)[!nzchar(names(columns))] <- argument
  label_names <- if (is_table) rownames(labels) else names(labels)
  lapply(columns, function(column) {
    as_python_strings(align_to_cells(column, label_names, input$counts))
  })
}

# Returns row indices. 'genes' has names, indices or logical values.
resolve_gene_indices <- function(genes, counts, argument) {
  if (is.null(genes)) {
    return(NULL)
  }
  if (is.factor(genes)) {
    genes <- as.character(genes)
  }
  if (is.logical(genes) && length(genes) != nrow(counts)) {
    stop_without_call(
      "'", argument, "' has ", length(genes), " logical values for ", nrow(counts), " genes."
    )
  }
  gene_names <- rownames(counts)
  duplicates <- if (is.character(genes)) intersect(genes, gene_names[duplicated(gene_names)])
  if (length(duplicates)) {
    stop_without_call(
      "several rows are named ", format_names(duplicates), ". Pass '", argument, "' as indices."
    )
  }
  indices <- structure(seq_len(nrow(counts)), names = gene_names)[genes]
  if (anyNA(indices)) {
    unknown <- if (is.logical(genes)) NA else genes[is.na(indices)]
    stop_without_call("'", argument, "' has unknown genes: ", format_names(unknown), ".")
  }
  if (!length(indices)) {
    stop_without_call("'", argument, "' must select at least one gene.")
  }
  unname(indices)
}

resolve_required_genes <- function(genes, counts) {
  resolve_gene_indices(if (is.null(genes)) integer() else genes, counts, "genes")
}

validate_size_factors <- function(size_factors, counts) {
  if (is.null(size_factors)) {
    return(NULL)
  }
  size_factors <- align_to_cells(size_factors, names(size_factors), counts)
  is_valid <- is.numeric(size_factors) && length(size_factors) == ncol(counts) &&
    all(is.finite(size_factors) & size_factors >= 0)
  zero_indices <- if (is_valid) which(size_factors == 0)
  if (length(zero_indices)) {
    is_valid <- Matrix::nnzero(read_cells(counts, zero_indices), na.counted = TRUE) == 0
  }
  if (!is_valid) {
    stop_without_call(
      "the size factors must be ", ncol(counts), " finite numbers, positive unless a cell is empty."
    )
  }
  as.double(size_factors)
}

# Returns the absolute path of the HDF5 file to create, or NULL.
validate_output_path <- function(path, lazy) {
  check_flag(lazy, "lazy")
  if (is.null(path)) {
    return(NULL)
  }
  check_string(path, "path")
  check_installed("HDF5Array")
  if (lazy) {
    stop_without_call("pass either lazy = TRUE or 'path', not both.")
  }
  if (file.exists(path)) {
    stop_without_call(path, " exists, and another object may depend on it. Choose another 'path'.")
  }
  if (!dir.exists(dirname(path)) || file.access(dirname(path), mode = 2L) != 0L) {
    stop_without_call("cannot write ", path, ": ", dirname(path), " is not a writable directory.")
  }
  file.path(normalizePath(dirname(path)), basename(path))
}
