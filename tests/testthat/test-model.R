test_that("a saved model imputes other cells, by gene name", {
  model <- suppressMessages(fit_model(make_sce(), seed = 0))
  file <- save_model(model, withr::local_tempfile())
  expect_identical(load_model(file), model)
  expect_output(print(model), "scmend model")
  actual <- suppressMessages(impute_matrix(sparse[120:1, 1:20], model = load_model(file)))
  expect_equal(actual, imputed_counts[120:1, 1:20], tolerance = 1e-4)
  suppressMessages(
    expect_message(impute_matrix(sparse[-7, ], model = model), "lack 1 of.*\"gene7\"")
  )
})

test_that("an invalid model or model file is an error", {
  file <- withr::local_tempfile(lines = "text")
  expect_error(load_model(file), "not a valid scmend model")
  expect_error(load_model(tempfile()), "No such file")
  expect_error(impute_matrix(counts, model = file), "load_model")
})

test_that("draws from one model differ from call to call", {
  model <- suppressMessages(fit_model(counts, seed = 0))
  draw <- function() suppressMessages(impute_matrix(counts, model = model, estimate = "draw"))
  expect_gt(mean(draw() != draw()), 0.99)
})
