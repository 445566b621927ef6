# 85 groups that hardly differ, with a shrinking prior of the user's own.
# With the argument `mended`, they get brms's own group-level term, which is non-centred.
library(brms)

set.seed(1)
d <- data.frame(group = factor(rep(1:85, 3)))
d$y <- rnorm(85, 0, 0.1)[d$group] + rnorm(255)

scale <- stanvar(scode = "real<lower=0> tau;", block = "parameters")
shrinking <- prior(normal(0, tau), class = "b") + prior("target += normal_lpdf(tau | 0, 1)", check = FALSE)
fit <- if ("mended" %in% commandArgs()) {
  brm(y ~ 0 + (1 | group), d, seed = 1, refresh = 0)
} else {
  brm(y ~ 0 + group, d, prior = shrinking, stanvars = scale, seed = 1, refresh = 0)
}
