#' Combine several labelings into consensus clusters
#'
#' Runs scConsensus (Ranjan et al. 2021). The overlaps of the labelings define groups. Wilcoxon
#' tests of all pairs of groups select genes, and the cells are clustered on the principal
#' components of those genes.
#'
#' @param x A `SingleCellExperiment` or a Seurat object.
#' @param keys Names of label columns, ideally one from a reference and one from clustering. A
#'   single column is treated as a manually curated consensus. Labels may be `NA`.
#' @param assay The assay of observed values. `NULL` selects `"counts"` or else `"logcounts"`; or
#'   Seurat's default assay, whose `data` is read if it has no counts or `values` is a log scale.
#' @param values The scale of `assay`: `"counts"`, `"log1p"`, `"log2"` or `"log10"`. `"auto"` treats
#'   `logcounts` as `"log2"`, and detects the scale of any other assay.
#' @param imputed The name of an imputation whose values to use. They are read into memory. Genes
#'   are always tested and selected on the observed values.
#' @param name The name or prefix of all new fields. An earlier scmend result with this name is
#'   replaced; a conflict with any other data is an error.
#' @param method `"refine"`, the default, reassigns cells between the groups by discriminant
#'   analysis. `"tree"` is the published method: a Ward tree with a dynamic hybrid cut.
#' @param min.overlap The minimum fraction of a label's cells that forms a separate group. `NULL`
#'   uses 0.1.
#' @param n.top.genes,n.components The number of genes from each pair of groups, and of principal
#'   components. `NULL` uses 30 and 15.
#' @param min.size The minimum number of cells in a cluster. `NULL` uses 10.
#' @param deep.split The resolution of the tree cut, from 0 to 4. `NULL` uses 1.
#' @inheritParams impute_matrix
#' @return `x` with these fields, in which `consensus` stands for `name`:
#' * The columns `consensus`; `consensus_group`; and `consensus_attached`, which marks cells that
#'   were in no cluster and were assigned to the nearest one.
#' * The reduction `consensus.pca`.
#' * The entry `consensus` of `metadata(x)` or `Misc(x)`: the selected `genes`, each pair's
#'   `markers`, the contingency `table` of the first two labelings, and a tree's `cuts`.
#' @examplesIf requireNamespace("SeuratObject", quietly = TRUE)
#' pbmc <- consensus_clusters(SeuratObject::pbmc_small, c("RNA_snn_res.1", "letter.idents"))
#' table(pbmc$consensus)
#' @export
consensus_clusters <- function(x, keys, assay = NULL, values = "auto", imputed = NULL,
                               name = "consensus", method = NULL, min.overlap = NULL,
                               n.top.genes = NULL, n.components = NULL, min.size = NULL,
                               deep.split = NULL, num.threads = NULL, verbose = TRUE) {
  local_verbosity(verbose)
  input <- read_observed(x, assay, values)
  labels <- lapply(structure(keys, names = keys), function(key) {
    read_label_column(input$cell_metadata, key, "keys")
  })
  check_result_name(x, name, keys, result_layouts$consensus_clusters)
  arguments <- list(
    method = method, min.overlap = min.overlap, n.top.genes = n.top.genes,
    n.components = n.components, min.size = min.size, deep.split = deep.split
  )
  result <- call_with_expression(
    "find_consensus_clusters", input, read_imputed(x, imputed, input),
    labels = drop_nulls(labels), options = as_python_options(arguments, num.threads)
  )
  genes <- if (is.null(rownames(input$counts))) seq_len(nrow(x)) else rownames(input$counts)
  markers <- as.data.frame(lapply(result$markers, unlist))
  markers$gene <- genes[markers$gene]
  entry <- list(
    genes = genes[result$genes], markers = markers,
    table = structure(result$table, dimnames = result$table_names),
    cuts = as.data.frame(lapply(result$cuts, as_r_factor))
  )
  columns <- list(
    as_r_factor(result$clusters),
    `_group` = as_r_factor(result$groups), `_attached` = as.vector(result$attached)
  )
  x |>
    add_embedding(paste0(name, ".pca"), result$components, input$assay) |>
    add_cell_columns(name, columns) |>
    set_metadata_entry(name, entry)
}
