# fits.R WAY: fits a model as an ordinary script would, and notes what Stan and the posterior package say of it.
way <- commandArgs(TRUE)
set.seed(1)
d <- data.frame(x = rnorm(3000))
d$y <- rbinom(3000, 1, plogis(d$x))
writeLines(
  "data { int N; vector[N] x; array[N] int y; } parameters { real a, b; } model { y ~ bernoulli_logit(a + b * x); }",
  "model.stan"
)
data <- c(list(N = nrow(d)), d)
cores <- if (any(c("forked", "sockets") %in% way)) 2 else 1

if (way[1] == "cmdstanr") {
  model <- cmdstanr::cmdstan_model("model.stan")
  fit <- model$sample(data, seed = 1, chains = 2, parallel_chains = 2, refresh = 0)
  draws <- fit$draws(c("a", "b"))
  statistics <- posterior::as_draws_df(fit$sampler_diagnostics())
  seconds <- sum(fit$time()$chains[c("warmup", "sampling")])
} else {
  fit <- switch(way[1],
    rstan = rstan::stan("model.stan", data = data, seed = 1, chains = 2, cores = cores, refresh = 0),
    rstanarm = rstanarm::stan_glm(y ~ x, binomial(), d,
      seed = 1, chains = 2, cores = cores, refresh = 0, open_progress = FALSE
    )$stanfit,
    brms = brms::brm(y ~ x, d, brms::bernoulli(), seed = 1, chains = 2, refresh = 0, backend = way[2])$fit
  )
  draws <- posterior::as_draws_array(as.array(fit))
  statistics <- as.data.frame(do.call(rbind, rstan::get_sampler_params(fit, inc_warmup = FALSE)))
  seconds <- sum(rstan::get_elapsed_time(fit))
}

figures <- posterior::summarise_draws(draws, "ess_bulk", "ess_tail", "rhat")
facts <- list(
  draws = sum(draws), seconds = seconds, figures = figures,
  divergences = sum(statistics$divergent__), gradients = sum(statistics$n_leapfrog__)
)
jsonlite::write_json(facts, "facts.json", auto_unbox = TRUE, digits = NA)
