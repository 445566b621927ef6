# A trend over calendar years. With the argument `mended`, they are centred.
library(brms)

set.seed(1)
d <- data.frame(year = runif(200, 2000, 2010))
d$y <- 0.5 * (d$year - 2000) + rnorm(200)
if ("mended" %in% commandArgs()) d$year <- d$year - mean(d$year)

fit <- brm(y ~ 0 + Intercept + year, d, seed = 1, refresh = 0)
