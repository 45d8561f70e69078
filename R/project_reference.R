#' Label cells by a reference
#'
#' Runs reference component analysis (Li et al. 2017), which correlates each cell with the profiles
#' of known types. With a reference of labeled cells, a cell is `"unknown"` if it matches its
#' nearest type worse than that type's reference cells do. A table of profiles has no cells for this
#' calibration, so cells of a type that it lacks get the nearest label.
#'
#' @param reference A genes x types matrix or data frame of log-normalized expression, with at least
#'   three types; or a `SingleCellExperiment` or Seurat object of labeled counts. Genes are matched
#'   by name.
#' @param reference.key The label column, if `reference` is such an object.
#' @param n.markers The number of marker genes for each type. `NULL` uses 30.
#' @param min.correlation A cell whose highest correlation is below this is `"unknown"`. `NULL` uses
#'   three times the standard deviation of a null correlation over the marker genes, and at least
#'   0.1. A number also disables the calibration.
#' @inheritParams consensus_clusters
#' @return `x` with these fields, in which `reference` stands for `name`:
#' * The columns `reference`, `reference_correlation` and `reference_cluster`.
#' * The reduction `reference.scores`, cells x types.
#' * The entry `reference` of `metadata(x)` or `Misc(x)`: the `types` of the reduction's columns,
#'   and the marker `genes`.
#' @examplesIf requireNamespace("SeuratObject", quietly = TRUE)
#' pbmc <- SeuratObject::pbmc_small
#' pbmc <- project_reference(pbmc, pbmc, reference.key = "RNA_snn_res.1")
#' table(pbmc$reference, pbmc$RNA_snn_res.1)
#' @export
project_reference <- function(x, reference, reference.key = NULL, assay = NULL, values = "auto",
                              imputed = NULL, name = "reference", n.markers = NULL,
                              min.correlation = NULL, num.threads = NULL, verbose = TRUE) {
  local_verbosity(verbose)
  input <- read_observed(x, assay, values)
  check_gene_names(input)
  check_result_name(x, name, character(), result_layouts$project_reference)
  reference <- if (is_container(reference)) {
    compute_reference_profiles(reference, reference.key, num.threads)
  } else {
    list(profiles = validate_reference_table(reference, reference.key))
  }
  type_names <- colnames(reference$profiles)
  table <- list(
    data = reference$profiles, index = as_python_strings(rownames(reference$profiles)),
    columns = as_python_strings(type_names)
  )
  arguments <- list(n.markers = n.markers, min.correlation = min.correlation)
  result <- call_with_expression(
    "project_onto_reference", input, read_imputed(x, imputed, input),
    reference = table, calibration = reference$calibration,
    options = as_python_options(arguments, num.threads)
  )
  columns <- list(
    as_r_factor(result$labels),
    `_correlation` = as.vector(result$correlation), `_cluster` = as_r_factor(result$clusters)
  )
  colnames(result$scores) <- type_names
  entry <- list(types = type_names, genes = rownames(input$counts)[result$genes])
  x |>
    add_embedding(paste0(name, ".scores"), result$scores, input$assay) |>
    add_cell_columns(name, columns) |>
    set_metadata_entry(name, entry)
}

check_gene_names <- function(input) {
  if (is.null(rownames(input$counts))) {
    stop_without_call(input$source, " must have row names, since genes are matched by name.")
  }
}

# Returns the genes x types 'profiles' of labeled cells, and the core's 'calibration' arrays.
compute_reference_profiles <- function(reference, key, num.threads) {
  if (is_se(reference)) {
    reference <- methods::as(reference, "SingleCellExperiment")
  }
  input <- read_observed(reference, NULL, "auto")
  check_gene_names(input)
  result <- call_with_expression(
    "compute_reference_profiles", input,
    labels = read_label_column(input$cell_metadata, key, "reference.key"),
    options = as_python_options(list(), num.threads)
  )
  profiles <- structure(result$values, dimnames = result$names)
  list(profiles = profiles, calibration = result$calibration)
}

validate_reference_table <- function(reference, key) {
  profiles <- as.matrix(reference)
  has_names <- !is.null(rownames(profiles)) && !is.null(colnames(profiles))
  if (!is.null(key) || !is.numeric(profiles) || !has_names) {
    stop_without_call(
      "'reference' must be a numeric table with genes as row names and types as column names, or ",
      "else a SingleCellExperiment or Seurat object with a 'reference.key'."
    )
  }
  storage.mode(profiles) <- "double"
  profiles
}
