# The only file that calls the Python core.

bridge_state <- list2env(list(verbose = TRUE), parent = emptyenv())

import_bridge <- function() {
  if (is.null(bridge_state$module)) {
    check_python_version()
    require_python_packages(read_requirements()$base)
    bridge_state$module <- reticulate::import_from_path("scmend._r_bridge", get_python_directory())
  }
  bridge_state$module
}

# Applies 'verbose' to the calls of Python until the calling function returns.
local_verbosity <- function(verbose) {
  check_flag(verbose, "verbose")
  restore <- as.call(list(assign, "verbose", bridge_state$verbose, envir = bridge_state))
  do.call(on.exit, list(restore, add = TRUE), envir = parent.frame())
  bridge_state$verbose <- verbose
}

# Calls a function in scmend/_r_bridge/registry.py. NULL arguments are omitted, so they take the
# core's defaults. Blocks of cells that the function requests are read from 'block_source'.
call_python <- function(function_name, counts = NULL, ..., block_source = counts) {
  arguments <- drop_nulls(list(counts = as_python_counts(counts), ...))
  repeat {
    event <- run_call(function_name, arguments, block_source)
    switch(names(event),
      missing = require_python_module(event$missing),
      error = stop_without_call(event$error),
      value = return(event$value)
    )
  }
}

# Handles the events of one call, and returns the event that ends it.
run_call <- function(function_name, arguments, block_source) {
  bridge <- import_bridge()
  # reticulate can lose an interrupt, so interrupts are deferred during each short call into Python.
  call <- suspendInterrupts(bridge$Call(
    function_name, arguments,
    is_terminal = interactive(), is_verbose = bridge_state$verbose
  ))
  on.exit(suspendInterrupts(call$close()))
  block <- NULL
  repeat {
    event <- suspendInterrupts(call$poll_event(block))
    block <- NULL
    switch(names(event),
      pending = Sys.sleep(0),
      message = message(event$message, appendLF = FALSE),
      read = block <- read_cells(block_source, as.integer(event$read)),
      return(event)
    )
  }
}

drop_nulls <- function(entries) {
  entries <- Filter(Negate(is.null), entries)
  # reticulate converts a list to a dict only if it has names.
  if (length(entries)) entries else structure(list(), names = character())
}

# Makes reticulate convert 'values' to an array, even if it has one element.
as_python_array <- function(values) {
  if (!is.null(values)) as.array(unname(values))
}

# Makes reticulate convert 'values' to a list of strings, with None for NA.
as_python_strings <- function(values) {
  if (is.null(values)) {
    return(NULL)
  }
  strings <- enc2utf8(as.character(values))
  replace(as.list(strings), is.na(strings), list(NULL))
}

# A matrix in memory is passed whole. For any other, Python gets the shape and requests blocks.
as_python_counts <- function(counts) {
  if (is.null(counts) || is_in_memory(counts)) {
    return(counts)
  }
  list(n_genes = nrow(counts), n_cells = ncol(counts))
}

# Converts named arguments to the core's options, which the core validates.
as_python_options <- function(arguments, num.threads = NULL) {
  if (!all(nzchar(methods::allNames(arguments)))) {
    stop_without_call("all arguments in '...' must be named.")
  }
  # reticulate would convert NA to True.
  if (!is.null(arguments[["check.counts"]])) {
    check_flag(arguments[["check.counts"]], "check.counts")
  }
  names(arguments) <- chartr(".", "_", names(arguments))
  n_jobs <- if (is_integer_scalar(num.threads)) as.integer(num.threads) else num.threads
  drop_nulls(c(arguments, list(n_jobs = n_jobs)))
}
