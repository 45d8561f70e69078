# Returns the interpreter of a new environment with all installed packages but 'excluded', its
# 'library' directory, and the 'source' directory that has the excluded packages.
local_python <- function(excluded, envir = parent.frame()) {
  testthat::skip_on_os("windows")
  venv <- withr::local_tempdir(.local_envir = envir)
  system2(reticulate::py_exe(), c("-m", "venv", "--without-pip", venv))
  library <- Sys.glob(file.path(venv, "lib", "python*", "site-packages"))
  source <- dirname(dirname(reticulate::import("importlib.util")$find_spec("numba")$origin))
  entries <- grep("\\.pth$", list.files(source), invert = TRUE, value = TRUE)
  file.symlink(file.path(source, setdiff(entries, excluded)), library)
  list(path = file.path(venv, "bin", "python"), library = library, source = source)
}

test_that("loading the package declares the base packages, and does not start Python", {
  actual <- run_in_subprocess(function() {
    loadNamespace("scmend")
    list(reticulate::py_available(), reticulate::py_require()$packages)
  })
  expect_false(actual[[1]])
  expect_true(any(startsWith(actual[[2]], "numba>=")))
  expect_false(any(grepl("torch|anndata", actual[[2]])))
})

test_that("missing base packages are reported with the pip command", {
  python <- local_python(c("h5py", "sklearn"))$path
  actual <- run_in_subprocess(
    function(x) tryCatch(scmend::impute_matrix(x), error = conditionMessage), counts,
    env = c(RETICULATE_PYTHON = python)
  )
  expect_match(actual, paste("the Python at", python, "lacks h5py, scikit-learn."), fixed = TRUE)
  expect_match(actual, paste0("'", python, "' -m pip install 'h5py>="), fixed = TRUE)
})

test_that("only the calls that import an optional package require it", {
  python <- local_python(c("torch", "anndata", "dask", "jinja2", "matplotlib", "zarr"))$path
  actual <- run_in_subprocess(function(x) {
    get_error <- function(call) tryCatch(call, error = conditionMessage)
    list(
      deepimpute = get_error(scmend::impute_matrix(x, method = "deepimpute")),
      cuda = get_error(scmend::impute_matrix(x, device = "cuda")),
      report = get_error(scmend::report(x, tempfile(fileext = ".html"))),
      default = scmend::impute_matrix(x, seed = 0)
    )
  }, counts, env = c(RETICULATE_PYTHON = python, PYTHONPATH = ""))
  expect_identical(actual$default, imputed_counts)
  expect_match(actual$deepimpute, "lacks torch\\..*pip install 'torch>=")
  expect_identical(actual$cuda, actual$deepimpute)
  expect_match(actual$report, "lacks anndata, dask, jinja2, matplotlib, zarr.", fixed = TRUE)
})

test_that("a Python that reticulate manages gets torch once, and the call is repeated", {
  python <- local_python("torch")
  actual <- run_in_subprocess(function(x, python) {
    config <- utils::modifyList(reticulate::py_config(), list(ephemeral = TRUE))
    requests <- new.env()
    # The mock links the installed package instead of downloading it.
    mock_py_require <- function(packages) {
      requests$packages <- c(requests$packages, packages)
      file.symlink(file.path(python$source, "torch"), python$library)
      reticulate::import("importlib")$invalidate_caches()
    }
    utils::assignInNamespace("py_config", function() config, "reticulate")
    utils::assignInNamespace("py_require", mock_py_require, "reticulate")
    scmend::impute_matrix(x)
    before <- requests$packages
    values <- lapply(1:2, function(index) {
      scmend::impute_matrix(
        x,
        method = "deepimpute", genes_to_impute = paste0("gene", 1:30), max_epochs = 1, seed = 0
      )
    })
    list(before = before, after = requests$packages, values = values)
  }, counts, python, env = c(RETICULATE_PYTHON = python$path))
  expect_null(actual$before)
  expect_length(actual$after, 1L)
  expect_match(actual$after, "^torch>=")
  expect_identical(dimnames(actual$values[[1]]), dimnames(counts))
  expect_identical(actual$values[[1]], actual$values[[2]])
})

test_that("a module that no group can provide is an error", {
  for (module in c("torch._C", "numpy")) {
    expect_error(require_python_module(module), paste0("cannot import the module \"", module))
  }
})
