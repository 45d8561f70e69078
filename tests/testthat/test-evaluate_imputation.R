test_that("evaluate_imputation scores the counts, core methods and R functions", {
  average <- function(x) outer(Matrix::rowSums(x), Matrix::colSums(x)) / sum(x)
  reversed <- function(x) x[rev(seq_len(nrow(x))), rev(seq_len(ncol(x)))]
  methods <- list(average = average, "thinning", smooth = list(estimate = "smooth"), reversed)
  scores <- evaluate_imputation(make_sce(), methods, labels = "group", seed = 0)
  expect_identical(rownames(scores), c("counts", "average", "thinning", "smooth", "method4"))
  expect_gt(scores["thinning", "held_out_gain"], scores["counts", "held_out_gain"] + 0.02)
  expect_equal(scores["average", "gain_as_is"], 0, tolerance = 1e-5)
  expect_gt(scores["thinning", "ari"], 0.95)
  is_score <- names(scores) != "seconds"
  expect_equal(unlist(scores["method4", is_score]), unlist(scores["counts", is_score]))
})

test_that("evaluate_imputation rejects invalid methods and labels", {
  expect_error(evaluate_imputation(counts, "thining"), 'Did you mean "thinning"')
  expect_error(evaluate_imputation(counts, list(t = Matrix::t)), '"t" must return a matrix')
  expect_error(evaluate_imputation(counts, labels = 1:3), "'labels' has 3 labels")
  expect_error(evaluate_imputation(counts, "deepimpute", block = group), "Omit block")
  expect_error(evaluate_imputation(log1p(counts)), "check.counts = FALSE")
})
