#' Test for differential expression between groups of cells
#'
#' The p-values come from the counts, never from imputed values. If the object has samples, they are
#' the units of a moderated test on pseudobulk counts. Otherwise cells are the units, and the other
#' genes predict each gene's change, which weights its hypothesis and shrinks its fold change.
#'
#' A comparison that is confounded or lacks replicates is skipped with a message. If all are, that
#' is an error. For clusters that were computed from the same counts, cluster one part of the
#' counts and test the other.
#'
#' @param x A `SingleCellExperiment`, any `SummarizedExperiment`, or a Seurat object.
#' @param groupby The cell metadata column with the groups. In a Seurat object, `"ident"` is the
#'   active identity, here and in `within`.
#' @param groups The groups to test, or `"all"`.
#' @param reference The group to compare with, or `"rest"` for all other cells.
#' @param sample.key The cell metadata columns that identify samples, such as donors. `"auto"` finds
#'   them as `block = "auto"` does in [impute_sce()]. Samples with cells on both sides are paired.
#'   `NULL` makes cells the units, so the p-values describe these samples only.
#' @param within A cell metadata column, such as the cell type. Each comparison is repeated at each
#'   of its levels.
#' @param covariates Cell metadata columns to adjust for, with samples as the units. A numeric
#'   column is continuous, and is averaged over each unit's cells.
#' @param assay The assay of raw counts. `NULL` uses `"counts"`, or Seurat's default assay;
#'   if that is an imputation, its source.
#' @param check.counts `FALSE` accepts values that look normalized.
#' @inheritParams impute_matrix
#' @return A data frame with a row for each comparison and gene, by descending score:
#' * `within`, `group`, `names`: the level of `within` if that is set, the group and the gene.
#' * `scores`, `pvals`: the test statistic and its two-sided p-value.
#' * `logfoldchanges`, `logfoldchanges_se`: the posterior mean and standard deviation of the log2
#'   fold change. They are `NaN` for a gene with fewer than 10 counts in the compared cells, which
#'   is not tested.
#' * `pvals_adj`: the p-value after the Benjamini-Hochberg procedure in each comparison, which is
#'   weighted if cells are the units.
#' @examplesIf requireNamespace("SeuratObject", quietly = TRUE)
#' head(compare_groups(SeuratObject::pbmc_small, "letter.idents", reference = "A"))
#' @export
compare_groups <- function(x, groupby, groups = "all", reference = "rest", sample.key = "auto",
                           within = NULL, covariates = NULL, assay = NULL, check.counts = NULL,
                           seed = NULL, num.threads = NULL, verbose = TRUE) {
  local_verbosity(verbose)
  input <- read_container(x, assay)
  check_string(groupby, "groupby")
  if (!is.null(within)) {
    check_string(within, "within")
  }
  if (!is.atomic(reference) || length(reference) != 1L) {
    stop_without_call("'reference' must be one group; got ", format_value(reference), ".")
  }
  if (length(get_imputation_entries(x, input$assay))) {
    stop_without_call(
      input$source, " holds imputed values, on which no test is valid. Pass the raw counts as ",
      "'assay'."
    )
  }
  metadata <- input$cell_metadata
  if (is_seurat(x) && !"ident" %in% colnames(metadata)) {
    metadata$ident <- SeuratObject::Idents(x)[rownames(metadata)]
  }
  is_auto <- identical(sample.key, "auto")
  columns <- if (is_auto) get_sample_annotations(metadata) else list()
  for (key in intersect(c(groupby, within, sample.key, covariates), colnames(metadata))) {
    values <- metadata[[key]]
    is_continuous <- is.numeric(values) && key %in% setdiff(covariates, c(groupby, within))
    columns[[key]] <- if (is_continuous) as.double(values) else as_python_strings(values)
  }
  arguments <- list(
    groupby = groupby,
    groups = if (!identical(groups, "all")) as_python_strings(groups),
    reference = as.character(reference),
    sample.key = if (!is_auto) as.list(sample.key),
    within = within,
    covariates = as_python_strings(covariates),
    check.counts = check.counts
  )
  result <- call_python(
    "compare_groups",
    counts = input$counts,
    source = input$source,
    options = build_seeded_options(arguments, seed, num.threads),
    columns = drop_nulls(columns),
    column_names = as.list(colnames(metadata)),
    gene_names = as_python_strings(rownames(input$counts)),
    feature_types = as_python_strings(input$feature_types)
  )
  as.data.frame(lapply(result, as.vector))
}
