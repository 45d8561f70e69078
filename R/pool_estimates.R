#' Pool the analyses of multiple imputations
#'
#' Applies Rubin's rules, with the degrees of freedom of Barnard and Rubin (1999). Analyze each
#' table from [fill_missing()] separately; never analyze their average.
#'
#' @param estimates A list with a vector of estimates for each table, a tables x quantities matrix,
#'   or one number for each table. Named quantities are matched by name.
#' @param variances The squared standard errors of `estimates`, in any of the same forms.
#' @param df The residual degrees of freedom of one analysis. `NULL` assumes a large sample.
#' @param level The confidence level. `NULL` uses 0.95.
#' @return A data frame with a row for each quantity: `estimate`, `std_error`, `df`, `statistic`,
#'   the two-sided `p_value`, the confidence interval from `lower` to `upper`, and `missing_share`,
#'   the fraction of its variance that is due to missing values.
#' @examples
#' tables <- fill_missing(airquality, n.draws = 5, seed = 1)
#' fits <- lapply(tables, function(table) lm(Ozone ~ Wind + Temp, table))
#' variances <- lapply(fits, function(fit) diag(vcov(fit)))
#' pool_estimates(lapply(fits, coef), variances, df = df.residual(fits[[1]]))
#' @export
pool_estimates <- function(estimates, variances, df = NULL, level = NULL) {
  result <- call_python(
    "pool_estimates",
    estimates = as_python_rows(estimates, "estimates"),
    variances = as_python_rows(variances, "variances"),
    options = as_python_options(list(df = df, level = level))
  )
  data.frame(result$columns, row.names = result$row_names)
}

# Returns a list with the 'values' and 'names' of each table's quantities.
as_python_rows <- function(rows, argument) {
  if (!is.list(rows) || is.data.frame(rows)) {
    rows <- asplit(as.matrix(rows), 1L)
  }
  lapply(unname(c(rows)), function(row) {
    if (!is.numeric(row)) {
      stop_without_call("'", argument, "' must be numeric; got ", typeof(row), " values.")
    }
    list(values = as_python_array(row + 0), names = as_python_strings(names(row)))
  })
}
