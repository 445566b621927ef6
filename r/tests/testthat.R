library(testthat)
library(ppamltracer)

test_check("ppamltracer")
