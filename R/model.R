#' Fit, save and load a model
#'
#' A model holds the per-gene parameters of a fit. Pass it as `model` to [impute_matrix()],
#' [impute_sce()] or [RunImpute()] to impute other cells without fitting again. Genes are matched by
#' name. Model genes that the counts lack are reported and ignored, and genes that the model lacks
#' keep their observed values.
#'
#' The file format is that of Python's `Model.save`. It contains only arrays and text, and is
#' validated on loading. A model is plain R data, so it can also be saved with [saveRDS()].
#'
#' @param x Raw counts in any class that [impute_matrix()] accepts, a `SummarizedExperiment` or a
#'   Seurat object.
#' @param assay For a container, the assay of counts. `NULL` selects `"counts"`, or Seurat's default
#'   assay.
#' @param ... `check.counts`, `device`, `method` and the method's options, which [impute_matrix()]
#'   describes.
#' @param model A model from `fit_model()` or `load_model()`.
#' @param path The path of the model file.
#' @inheritParams impute_sce
#' @return `fit_model()` and `load_model()` return a model. `save_model()` returns `path`,
#'   invisibly.
#' @examples
#' counts <- matrix(rpois(6000, 2), 60, 100)
#' path <- save_model(fit_model(counts), tempfile(fileext = ".npz"))
#' dim(impute_matrix(counts[, 1:10], model = load_model(path)))
#' @export
fit_model <- function(x, assay = NULL, block = "auto", seed = NULL, num.threads = NULL,
                      verbose = TRUE, ...) {
  local_verbosity(verbose)
  input <- read_input(x, assay)
  options <- build_seeded_options(list(...), seed, num.threads)
  new_model(call_with_counts("fit_model", input, block, options))
}

#' @rdname fit_model
#' @export
save_model <- function(model, path) {
  check_string(path, "path")
  call_python("save_model", model = get_model_bytes(model), path = path.expand(path))
  invisible(path)
}

#' @rdname fit_model
#' @export
load_model <- function(path) {
  check_string(path, "path")
  new_model(call_python("load_model", path = path.expand(path)))
}

#' @exportS3Method base::print
print.scmend_model <- function(x, ...) {
  cat("<scmend model of ", format(utils::object.size(x), units = "auto"), ">\n", sep = "")
  invisible(x)
}

# Users' .rds files contain this class, so its name and field must not change.
new_model <- function(bytes) {
  structure(list(bytes = bytes), class = "scmend_model")
}

get_model_bytes <- function(model) {
  if (!inherits(model, "scmend_model")) {
    stop_without_call(
      "'model' must come from fit_model() or load_model(); got ", class(model)[1L], "."
    )
  }
  model$bytes
}
