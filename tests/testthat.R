testthat::test_check("scmend")
