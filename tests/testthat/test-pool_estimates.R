test_that("pool_estimates follows Rubin's rules", {
  # The within variance is 1, and the between variance is (1 + 1 / 3) * 1.
  pooled <- pool_estimates(1:3, c(1, 1, 1))
  expect_equal(pooled$estimate, 2)
  expect_equal(pooled$std_error, sqrt(7 / 3))
  expect_equal(pooled$df, 6.125)
})

test_that("pool_estimates matches quantities by name", {
  estimates <- rbind(c(a = 1, b = 10), c(2, 30), c(4, 20))
  variances <- rbind(c(a = 1, b = 50), c(2, 60), c(3, 70))
  pooled <- pool_estimates(estimates, variances)
  expect_identical(rownames(pooled), c("a", "b"))
  expect_equal(pooled$estimate, unname(colMeans(estimates)))
  rows <- list(estimates[1, ], rev(estimates[2, ]), estimates[3, ])
  expect_identical(pool_estimates(rows, variances[, 2:1]), pooled)
  expect_identical(pool_estimates(as.data.frame(estimates), unname(variances)), pooled)
  colnames(variances) <- c("a", "c")
  expect_error(pool_estimates(estimates, variances), "names", class = "simpleError")
})

test_that("pool_estimates rejects incomplete rows, covariance matrices and text", {
  expect_error(pool_estimates(list(1:2, 1), list(1:2, 1:2)), "finite", class = "simpleError")
  covariances <- list(diag(2), diag(2))
  expect_error(pool_estimates(list(1:2, 2:3), covariances), "diagonal", class = "simpleError")
  expect_error(pool_estimates(c("a", "b"), 1:2), "'estimates' must be numeric")
})
