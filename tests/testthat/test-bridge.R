test_that("the summary is an R message, and nothing else is printed", {
  expect_message(impute_matrix(counts), "read 120 genes x 200 cells from the matrix")
  log <- withr::local_tempfile()
  callr::r(function(x) suppressMessages(scmend::impute_matrix(x)), list(counts), stderr = log)
  expect_identical(readLines(log), character())
})

test_that("verbose = FALSE silences every function that logs, for that call only", {
  labeled <- make_labeled_objects()$sce
  calls <- list(
    list(impute_matrix, counts),
    list(impute_sce, make_sce()),
    list(RunImpute, make_seurat()),
    list(fit_model, counts),
    list(gene_correlation, counts, 1:2),
    list(split_counts, counts),
    list(compare_groups, make_sce(), "group"),
    list(evaluate_imputation, counts),
    list(report, counts, withr::local_tempfile(fileext = ".html")),
    list(rspr, log1p(counts[, 1:10])),
    list(fill_missing, airquality),
    list(consensus_clusters, labeled, c("one", "two")),
    list(project_reference, labeled, labeled, "cell_type"),
    list(spread_labels, labeled, "partial"),
    list(cluster_fit, labeled)
  )
  for (call in calls) {
    expect_silent(do.call(call[[1]], c(call[-1], verbose = FALSE)))
  }
  expect_error(impute_matrix(-counts, verbose = FALSE), "negative")
  expect_true(bridge_state$verbose)
  expect_error(impute_matrix(counts, verbose = NA), "'verbose' must be TRUE or FALSE; got NA")
})

test_that("verbose = FALSE still reports problems in the data", {
  sce <- make_sce()
  sce$group[1:3] <- NA
  messages <- capture_messages(compare_groups(sce, "group", verbose = FALSE))
  expect_length(messages, 1L)
  expect_match(messages, "3 cells")
})

test_that("user errors from Python are simple R errors", {
  expect_identical(class(tryCatch(impute_matrix(-counts), error = identity))[1], "simpleError")
})

test_that("errors use R's parameter names, and report the user's text verbatim", {
  expect_error(
    impute_matrix(counts, num.threads = 0),
    "^num\\.threads must be a positive integer, or NULL for all cores; got 0\\.$"
  )
  path <- file.path(withr::local_tempdir(), "batch_key", "n_jobs.npz")
  expect_error(load_model(path), path, fixed = TRUE)
  model <- readRDS(test_path("stored", "model-thinning.rds"))$model
  expect_error(save_model(model, path), dirname(path), fixed = TRUE)
})

test_that("a programming error keeps its Python traceback", {
  expect_error(call_python("run_rspr", values = "text", options = drop_nulls(list())), "Attribute")
  expect_match(reticulate::py_last_error()$message, "in run_rspr")
})

test_that("an error in reading counts propagates, and later calls succeed", {
  failing <- DelayedArray:::stash_DelayedUnaryIsoOpStack(
    DelayedArray::DelayedArray(counts),
    function(x) if (length(x) > 1000) stop("read failure") else x
  )
  expect_error(impute_matrix(failing), "read failure")
  expect_identical(suppressMessages(impute_matrix(counts, seed = 0)), imputed_counts)
})

test_that("an interrupt leaves the object unchanged, and later calls succeed", {
  skip_on_os("windows")
  actual <- run_in_subprocess(function(sce, delayed) {
    scmend::impute_sce(sce)
    for (delay in seq(0.3, 1.2, by = 0.1)) {
      tryCatch(
        {
          system(sprintf("(sleep %s; kill -INT %d) &", delay, Sys.getpid()))
          repeat lapply(list(delayed, sce), scmend::impute_sce)
        },
        interrupt = identity
      )
    }
    list(sce, scmend::impute_sce(sce, seed = 0))
  }, make_sce(), make_sce(DelayedArray::DelayedArray(sparse)))
  expect_identical(actual[[1]], make_sce())
  expect_identical(get_assay_matrix(actual[[2]]), imputed_counts)
})
