# Provide the Python packages that the core imports.
#
# Each file in scmend/_r_bridge/requirements is a group of packages. "base" is required from the
# start. Any other group is required only after a call has failed to import one of its packages.

get_python_directory <- function() {
  system.file("python", package = "scmend", mustWork = TRUE)
}

# Returns a list with the requirements of each group, which are named by their modules.
read_requirements <- function() {
  directory <- file.path(get_python_directory(), "scmend", "_r_bridge", "requirements")
  file_names <- list.files(directory)
  groups <- lapply(file.path(directory, file_names), function(path) {
    requirements <- readLines(path)
    structure(requirements, names = sub("scikit-learn", "sklearn", get_package_names(requirements)))
  })
  structure(groups, names = sub("\\.txt$", "", file_names))
}

get_package_names <- function(requirements) {
  sub("[[<>=].*", "", requirements)
}

.onLoad <- function(libname, pkgname) {
  # This only declares the requirements. Python is installed and started by the first call.
  if (!reticulate::py_available()) {
    # h5py has no wheels for later versions of Python.
    reticulate::py_require(unname(read_requirements()$base), python_version = "3.14")
  }
}

check_python_version <- function() {
  config <- reticulate::py_config()
  if (config$version < "3.14") {
    stop_without_call(
      "scmend requires Python 3.14 or later; ", config$python, " is ", format(config$version),
      ". Set RETICULATE_PYTHON to a later version, or unset it, and restart R."
    )
  }
}

find_missing_requirements <- function(requirements) {
  find_spec <- reticulate::import("importlib.util")$find_spec
  unname(requirements[vapply(names(requirements), function(x) is.null(find_spec(x)), logical(1))])
}

# Installs the missing 'requirements' if reticulate manages Python, and otherwise stops.
require_python_packages <- function(requirements) {
  missing <- find_missing_requirements(requirements)
  if (length(missing) && isTRUE(reticulate::py_config()$ephemeral)) {
    message("scmend: adding ", toString(get_package_names(missing)), " to reticulate's Python.")
    reticulate::py_require(missing)
    missing <- find_missing_requirements(requirements)
  }
  if (length(missing)) {
    python <- reticulate::py_config()$python
    stop_without_call(
      "the Python at ", python, " lacks ", toString(get_package_names(missing)), ". Run this ",
      "command, and restart R:\n  ", shQuote(python), " -m pip install ",
      paste(shQuote(missing), collapse = " ")
    )
  }
}

# Provides the group of a 'module' that a call could not import, so that the call can be repeated.
require_python_module <- function(module) {
  group <- Find(function(requirements) module %in% names(requirements), read_requirements())
  if (is.null(group) || !length(find_missing_requirements(group[module]))) {
    stop_without_call(
      "the Python at ", reticulate::py_config()$python, " cannot import the module ",
      format_names(module), ". Reinstall the package that provides it, and restart R."
    )
  }
  require_python_packages(group)
}
