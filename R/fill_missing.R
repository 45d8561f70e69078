#' Fill missing values
#'
#' Imputes the `NA` values of a table, a time series or a set of records. A zero counts as observed;
#' for single-cell counts see [impute_matrix()]. Observed values, types, levels, names and order are
#' unchanged, and imputed values stay on their column's scale. Each call masks some observed values
#' in the pattern of the missing ones, and reports its error on them beside that of a simple
#' baseline. All methods assume that values are missing at random given the observed ones, which is
#' false for values below a detection limit.
#'
#' @param x A data frame or a numeric matrix with observations or time points in rows; or a
#'   `SummarizedExperiment`, whose samples are the observations.
#' @param method For tables, `"midas"` (`NULL`), or `"iterative"` for the most probable answers on
#'   rating scales. For time series, with a row for each time point, `"bilstm"` or `"brits"`. For
#'   records, with a column for each time point, `"conv_autoencoder"`.
#' @param n.draws The number of multiple imputations that MIDAS draws, for [pool_estimates()].
#'   `NULL` returns one table of point estimates, which understate the variance.
#' @param kinds `"continuous"`, `"ordinal"`, `"categorical"` or `"ignore"`, named by column. Other
#'   columns are classified by their type and values; identifiers and free text are left unchanged.
#' @param time The time column of a series. `NULL` selects a column of dates or one with a name like
#'   "time", or else the row names. The rows may be in any order.
#' @param period The number of rows in a series' seasonal cycle. `NULL` uses one day if the times
#'   show a daily cycle, and no cycle otherwise.
#' @param assay.type,name For a `SummarizedExperiment`, the assay to read and the assay to add.
#' @inheritParams impute_matrix
#' @return The completed `x`, or a list of `n.draws` completed copies. Its attribute `"report"` has
#'   a row for each column, with the `error` and the `baseline` as RMSE or misclassification rate;
#'   `"iterative"` adds each item's `order` and `accuracy`. A `SummarizedExperiment` gets the assays
#'   `name` and `<name>_mask`, and `metadata(x)[[name]]$report`.
#' @examples
#' filled <- fill_missing(airquality, seed = 1)
#' attr(filled, "report")
#' @export
fill_missing <- function(x, method = NULL, n.draws = NULL, kinds = NULL, time = NULL, period = NULL,
                         assay.type = 1L, name = "filled", seed = NULL, num.threads = NULL,
                         verbose = TRUE) {
  local_verbosity(verbose)
  if (!all(nzchar(methods::allNames(kinds)))) {
    stop_without_call("'kinds' must be named by column.")
  }
  arguments <- list(
    method = method, n.draws = n.draws, kinds = if (length(kinds)) as.list(kinds), time = time,
    period = period
  )
  options <- build_seeded_options(arguments, seed, num.threads)
  result <- if (is_se(x)) fill_assay(x, assay.type, name, options) else fill_table(x, options)
  output <- if (is.null(n.draws)) result$tables[[1L]] else result$tables
  if (!is_se(x)) {
    attr(output, "report") <- result$report
  }
  output
}

# Returns the completed 'tables' and the 'report'. The core also receives 'extra_columns'.
fill_table <- function(x, options, extra_columns = NULL) {
  is_frame <- is.data.frame(x) || inherits(x, "DataFrame")
  if (!is_frame && !(is.matrix(x) && is.numeric(x))) {
    stop_without_call(
      "'x' must be a data frame, a numeric matrix or a SummarizedExperiment; got ",
      format_value(x), "."
    )
  }
  columns <- c(if (is_frame) as.list(x) else asplit(unname(x), 2L), extra_columns)
  column_names <- if (is.null(colnames(x))) seq_len(ncol(x)) else colnames(x)
  column_names <- c(column_names, names(extra_columns))
  has_row_names <- !is.data.frame(x) || .row_names_info(x) > 0L
  result <- call_python(
    "fill_missing",
    columns = unname(Map(as_python_column, columns, column_names)),
    column_names = as_python_strings(column_names),
    row_names = if (has_row_names) as_python_strings(rownames(x)), options = options
  )
  tables <- lapply(result$tables, function(filled_values) {
    for (k in seq_along(result$column_indices)) {
      index <- result$column_indices[k]
      column <- columns[[index]]
      values <- filled_values[[k]]
      if (!is.factor(column)) {
        values <- as.vector(values, typeof(column))
      }
      if (is_frame) x[[index]][is.na(column)] <- values else x[is.na(column), index] <- values
    }
    x
  })
  list(tables = tables, report = as.data.frame(result$report))
}

fill_assay <- function(se, assay, name, options) {
  check_string(name, "name")
  check_new_se_assay(se, resolve_assay_name(se, assay), name, result_layouts$fill_missing)
  values <- as.matrix(SummarizedExperiment::assay(se, assay))
  sample_metadata <- as.list(SummarizedExperiment::colData(se))
  time_column <- sample_metadata[intersect(options$time, names(sample_metadata))]
  result <- fill_table(t(values), options, time_column)
  result$tables <- lapply(result$tables, function(table) {
    filled <- t(table)
    mask <- is.na(values) & !is.na(filled)
    SummarizedExperiment::assay(se, name, withDimnames = FALSE) <- filled
    SummarizedExperiment::assay(se, paste0(name, "_mask"), withDimnames = FALSE) <- mask
    set_metadata_entry(se, name, list(report = result$report, seed = options$rng))
  })
  result
}

as_python_column <- function(column, name) {
  if (is.list(column) || length(dim(column)) > 1L) {
    stop_without_call("the column ", format_names(name), " of 'x' is a list or a table. Remove it.")
  }
  if (is.factor(column)) {
    return(list(
      values = as_python_array(as.double(column)), levels = as_python_strings(levels(column)),
      ordered = is.ordered(column)
    ))
  }
  if (inherits(column, c("Date", "POSIXct"))) {
    time_zone <- c(setdiff(attr(column, "tzone"), ""), "UTC")[1L]
    return(list(values = as_python_array(as.double(as.POSIXct(column))), time_zone = time_zone))
  }
  is_number <- is.numeric(column) || inherits(column, "difftime")
  list(values = if (is_number) as_python_array(as.double(column)) else as_python_strings(column))
}
