# Prints what the posterior package says of these variables' draws in CmdStan's files, which must have no warm-up.
files <- commandArgs(TRUE)
chains <- lapply(files, function(file) {
  table <- utils::read.csv(file, comment.char = "#")
  as.list(table[!endsWith(names(table), "__")])
})
figures <- posterior::summarise_draws(posterior::as_draws_list(chains), "ess_bulk", "ess_tail", "rhat")
worst <- list(ess_bulk = min(figures$ess_bulk), ess_tail = min(figures$ess_tail), r_hat = max(figures$rhat))
cat(jsonlite::toJSON(worst, auto_unbox = TRUE, digits = NA))
