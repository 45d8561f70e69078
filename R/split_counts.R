#' Split counts by binomial thinning
#'
#' Assigns each molecule at random to the training or the test counts. Impute and cluster on the
#' training counts, and test for markers on the test counts. The two are independent given a cell's
#' true expression, so sampling noise that shaped the clusters cannot produce markers. Both contain
#' the biological variation between cells.
#'
#' @param keep The probability that a molecule is assigned to the training counts.
#' @param names For a container, the names of the training and the test assay. Earlier scmend
#'   results with these names are replaced; a conflict with any other data is an error.
#' @param check.counts Whether to reject values that look normalized.
#' @inheritParams fit_model
#' @return For a matrix, a list of the sparse matrices `train` and `test`, whose sum is `x`. For a
#'   container, `x` with both as new assays.
#' @examples
#' counts <- matrix(rpois(6000, 2), 60, 100)
#' parts <- split_counts(counts, keep = 0.8)
#' sum(parts$train) / sum(counts)
#' @export
split_counts <- function(x, keep = 0.5, assay = NULL, names = c("train", "test"),
                         check.counts = TRUE, seed = NULL, num.threads = NULL, verbose = TRUE) {
  local_verbosity(verbose)
  input <- read_input(x, assay)
  check_flag(check.counts, "check.counts")
  if (is_container(x)) {
    check_split_names(x, input$assay, names)
  }
  options <- build_seeded_options(list(keep = keep, check.counts = check.counts), seed, num.threads)
  parts <- call_with_counts("split_counts", input, NULL, options) |>
    lapply(`dimnames<-`, dimnames(input$counts))
  if (!is_container(x)) {
    return(list(train = parts[[1L]], test = parts[[2L]]))
  }
  for (index in 1:2) {
    entry <- list(keep = keep, complement = names[-index], seed = options$rng)
    x <- add_count_assay(x, names[index], parts[[index]], input$assay, entry)
  }
  x
}

check_split_names <- function(x, assay, names) {
  if (length(names) != 2L || anyDuplicated(names)) {
    stop_without_call("'names' must be two different names; got ", format_names(names), ".")
  }
  for (name in names) {
    check_string(name, "names")
    if (is_seurat(x)) {
      check_seurat_name(name)
    }
    check_new_se_assay(x, assay, name, result_layouts$split_counts)
  }
}

add_count_assay <- function(x, name, values, source_assay, entry) {
  if (!is_seurat(x)) {
    SummarizedExperiment::assay(x, name, withDimnames = FALSE) <- values
    return(set_metadata_entry(x, name, entry))
  }
  assay <- create_assay(values, x[[source_assay]], is_log = FALSE)
  # This removes the other fields of an earlier imputation with this name.
  for (field in unlist(get_owned_fields(x, name)[c("reductions", "cell_columns")])) {
    x[[field]] <- NULL
  }
  add_seurat_assay(x, name, assay, entry)
}
