#' Impute a Seurat object
#'
#' Estimates expression from raw counts, and adds it as a new assay, in Seurat 4 or 5. All split
#' layers of counts are read, and aligned by name. The default assay is unchanged. Use the new assay
#' for plots, embeddings and trajectories. Test for differential expression on the counts or on
#' pseudobulk: smoothing makes p-values too small.
#'
#' @param object A Seurat object.
#' @param assay The assay of raw counts. `NULL` selects the default assay or, if that is an
#'   imputation, its source. An SCT assay is an error.
#' @param new.assay.name,reduction.name Names of the new assay and reduction. Only an earlier result
#'   with the same `new.assay.name` is replaced; any other conflict is an error. `NULL` selects
#'   `"latent"`, or `"<new.assay.name>.latent"` if `"latent"` belongs to another imputation.
#' @param block Names of metadata columns, such as donor and condition, or a label for each cell.
#'   Differences between the samples are preserved; there is no batch correction. `"auto"` uses the
#'   columns with conventional sample names, such as `orig.ident`, `sample`, `donor` or `condition`.
#'   `NULL` uses no groups.
#' @param features The features to impute. The fit uses all features. The others keep their observed
#'   values, and an assay in memory is then sparse.
#' @param scale `"log"` writes the `data` layer, on the scale of the source assay's log-normalized
#'   data. Without such data, the scale is the natural log1p of counts per 10,000, and a message
#'   reports data from another normalization. `"counts"` writes the `counts` layer, with expected
#'   counts at each cell's library size.
#' @param lazy,path Return the values as a `DelayedMatrix` that is computed on demand, or stored in
#'   the new HDF5 file `path`. Both require an `Assay5`, and not every Seurat function accepts a
#'   `DelayedMatrix`. On the log scale, the new assay's `counts` are then the observed counts.
#' @param seed.use The random seed, a non-negative integer. `NULL` draws one from R's generator, so
#'   [set.seed()] applies.
#' @inheritParams impute_matrix
#' @return `object` with a new assay, a reduction with the latent representation, the metadata
#'   column `<new.assay.name>_model_id`, and a command log entry. The assay's feature metadata has
#'   `structured`, `differs_by_group`, `own_weight` and `filled`. [impute_sce()] describes these
#'   columns. The assay's variable features are those of the source assay, or else the structured
#'   genes. The reduction belongs to the default assay, so that `FindClusters()` uses its graph.
#' @examplesIf requireNamespace("SeuratObject", quietly = TRUE)
#' RunImpute(SeuratObject::pbmc_small)
#' @export
RunImpute <- function(object, assay = NULL, new.assay.name = "imputed", reduction.name = NULL,
                      block = "auto", features = NULL, scale = "log", model = NULL, lazy = FALSE,
                      path = NULL, seed.use = 42, num.threads = NULL, verbose = TRUE, ...) {
  local_verbosity(verbose)
  if (!is_seurat(object)) {
    stop_without_call(
      "'object' must be a Seurat object; got ", class(object)[1L], ". For a matrix use ",
      "impute_matrix(), and for a SummarizedExperiment impute_sce()."
    )
  }
  input <- read_seurat(object, assay)
  check_string(new.assay.name, "new.assay.name")
  if (is.null(reduction.name)) {
    reduction.name <- get_default_reduction_name(object, new.assay.name)
  }
  check_new_seurat_assay(object, input$assay, new.assay.name, reduction.name)
  gene_indices <- resolve_gene_indices(features, input$counts, "features")
  if (isTRUE(lazy) || !is.null(path)) {
    check_supports_delayed(object[[input$assay]])
  } else if (is.null(gene_indices)) {
    check_dense_size(input$counts)
  }
  scale <- if (is_log_scale(scale)) get_seurat_scale(object, input) else list()
  seed <- resolve_seed(seed.use, "seed.use")
  options <- build_seeded_options(list(...), seed, num.threads, model)
  result <- run_imputation(
    input, block, gene_indices, scale, lazy, path, options,
    assay_name = new.assay.name
  )
  if (verbose) {
    report_missing_data(object)
  }
  object <- store_in_seurat(object, result, input$assay, new.assay.name, reduction.name)
  arguments <- list(
    new.assay.name = new.assay.name, reduction.name = reduction.name, features = features,
    lazy = lazy, path = path
  )
  log_command(object, c(result$parameters, drop_nulls(arguments)))
}

# Seurat 5's VlnPlot() selects its layer by the default assay, whichever assay it plots.
report_missing_data <- function(object) {
  name <- SeuratObject::DefaultAssay(object)
  if (!length(get_seurat_layers(object[[name]], "data"))) {
    message(
      "scmend: the assay ", format_names(name), " is not normalized. Run NormalizeData() before ",
      "VlnPlot() or AverageExpression(), which need its data layer."
    )
  }
}

# LogSeuratCommand() would store the model and, under do.call(), the whole deparsed object.
log_command <- function(object, parameters) {
  name <- paste0("RunImpute.", parameters$assay)
  object[[name]] <- methods::new(
    methods::getClass("SeuratCommand", where = asNamespace("SeuratObject")),
    name = name, params = parameters, time.stamp = Sys.time(), call.string = "RunImpute(object)",
    assay.used = parameters$assay
  )
  object
}

check_supports_delayed <- function(assay) {
  if (!is_assay5(assay)) {
    stop_without_call(
      "'lazy' and 'path' return a DelayedMatrix, which requires Seurat 5's Assay5. Pass ",
      "'features' instead, or convert the assay with as(assay, \"Assay5\")."
    )
  }
}

check_dense_size <- function(counts) {
  size <- prod(dim(counts))
  if (size > .Machine$integer.max) {
    stop_without_call(
      "the result has ", format(size, big.mark = ",", scientific = FALSE), " values, and Seurat ",
      "supports at most 2^31 - 1. Pass 'features', lazy = TRUE or 'path'."
    )
  }
}
