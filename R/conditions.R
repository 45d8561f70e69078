# Helpers for error messages. The Python module scmend.r also sources this file.

stop_without_call <- function(...) {
  stop(..., call. = FALSE)
}

# Formats 'values' as a comma-separated list of string literals, truncated if it is long.
format_names <- function(values, max_count = 10L) {
  if (!length(values)) {
    return("none")
  }
  literals <- encodeString(as.character(utils::head(values, max_count)), quote = "\"")
  toString(c(literals, if (length(values) > max_count) "..."))
}

check_installed <- function(package) {
  if (!requireNamespace(package, quietly = TRUE)) {
    stop_without_call(
      "the R package ", package, " is required. Run BiocManager::install(\"", package, "\")."
    )
  }
}

check_string <- function(value, argument) {
  if (!is.character(value) || length(value) != 1L || is.na(value) || !nzchar(value)) {
    stop_without_call("'", argument, "' must be a non-empty string; got ", format_value(value), ".")
  }
}

check_flag <- function(value, argument) {
  if (!isTRUE(value) && !isFALSE(value)) {
    stop_without_call("'", argument, "' must be TRUE or FALSE; got ", format_value(value), ".")
  }
}

# Formats a scalar as R code, and any other value as its class and length.
format_value <- function(value) {
  is_scalar <- is.null(value) || (is.atomic(value) && length(value) == 1L && !is.object(value))
  if (is_scalar) deparse1(unname(value)) else paste(class(value)[1L], "of length", length(value))
}
