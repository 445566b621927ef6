# Tells the command of a fit: whose it is, which files it has, and what its data are.

most_rows <- 1000
most_columns <- 50

# The package that the user has called, if another does its sampling.
front_end <- function(sampler) {
  packages <- vapply(sys.frames(), function(frame) environmentName(topenv(frame)), "")
  c(intersect(c("brms", "rstanarm"), packages), sampler)[1]
}

# One line for each column of numbers, with its name and evenly spaced rows.
predictor_lines <- function(data) {
  lines <- character()
  for (name in names(data)) {
    value <- data[[name]]
    if (!is.numeric(value) || length(dim(value)) > 2 || NROW(value) < 5 || NCOL(value) > most_columns) next
    rows <- as.matrix(value)[seq(1, NROW(value), by = ceiling(NROW(value) / most_rows)), , drop = FALSE]
    names <- if (is.matrix(value)) c(colnames(value), sprintf("%s[, %d]", name, seq_len(ncol(value)))) else name
    for (column in seq_len(ncol(rows))) {
      lines <- c(lines, paste0(names[column], "=", paste(sprintf("%.9g", rows[, column]), collapse = ",")))
    }
  }
  lines[seq_len(min(length(lines), 200))]
}

begin_fit <- function(call, sampler, outputs, source, data = NULL, for_lines = list()) {
  library <- front_end(sampler)
  design <- switch(library, brms = dynGet("sdata", NULL)$X, rstanarm = dynGet("xtemp", NULL))
  texts <- list(
    key = call$key <- fresh_name(), library = library, file = call$place$file, source = source, folder = getwd(),
    outputs = outputs, predictors = predictor_lines(if (is.null(design)) data else list(X = design)),
    slopes = if (library == "brms") "b" else "beta",
    coefficients = if (!is.null(design)) paste0(if (library == "brms") "b_", colnames(design))
  )
  texts <- c(texts, request_for_lines(for_lines, library))
  is_generated <- library != sampler || startsWith(c(source, "")[1], normalizePath(tempdir())) || isTRUE(call$is_copied)
  numbers <- list(at = in_nanoseconds(call$began), line = call$place$line, generated = if (is_generated) 1)
  tell("fit", texts, numbers, wait = TRUE)
}

end_fit <- function(call, has_failed = FALSE) {
  tell("fit_end", list(key = call$key), list(failed = if (has_failed) 1), wait = TRUE)
}

# A chain's variables, with the parameters first.
variables_of <- function(draws) {
  variables <- draws[names(draws) != "lp__"]
  if (front_end("rstan") != "rstanarm") {
    return(variables)
  }
  # rstanarm leaves this one out of its own diagnostics.
  variables$mean_PPD <- NULL
  names(variables)[names(variables) == "alpha[1]"] <- "Intercept"
  if (isTRUE(dynGet("is_gaussian", NULL))) names(variables)[names(variables) == "aux"] <- "sigma"
  variables[order(!startsWith(names(variables), "beta["))]
}

# rstanarm keeps only what it computes from its parameters. Only its slopes still have their parameters' shape.
rstanarm_code <- function(stanfit) {
  variables <- unique(sub("[[].*", "", names(variables_of(stanfit@sim$samples[[1]]))))
  is_sampled <- variables == "beta" & !is.null(dynGet("xtemp", NULL))
  declared <- paste0("real ", variables, ";")
  c("parameters {", declared[is_sampled], "}", "generated quantities {", declared[!is_sampled], "}")
}

# rstan keeps its draws in R. They go to the command as a file with Stan's comments, and then doubles in place of rows.
write_chain <- function(stanfit, chain, file) {
  settings <- stanfit@stan_args[[chain]]
  draws <- stanfit@sim$samples[[chain]]
  seconds <- attr(draws, "elapsed_time")
  columns <- c(draws["lp__"], attr(draws, "sampler_params"), variables_of(draws))
  counts <- vapply(settings[c("iter", "warmup", "thin", "chain_id")], as.double, 0)
  comments <- c(
    sprintf("%s=%.0f", names(counts), counts),
    paste0("save_warmup=", as.integer(stanfit@sim$warmup2[chain] > 0)),
    paste0("max_treedepth=", c(settings$control$max_treedepth, 10)[1]),
    paste0("binary_rows=", length(columns[[1]])),
    sprintf("%.6f seconds (%s)", seconds, c("Warm-up", "Sampling"))
  )
  adaptation <- strsplit(c(attr(draws, "adaptation_info"), "")[1], "\n")[[1]]
  metric <- grep("Adaptation", adaptation, value = TRUE, invert = TRUE)
  names <- gsub("[[,]", ".", sub("]", "", names(columns), fixed = TRUE))
  connection <- file(file, "wb")
  on.exit(close(connection))
  writeLines(c(paste("#", comments), metric, paste(names, collapse = ",")), connection)
  for (column in columns) writeBin(as.double(column), connection, endian = "little")
}

# A worker leaves this file as its chain ends.
end_mark <- function(chain_id) file.path(auto_folder(), paste0("chain-", chain_id, ".end"))

# Where no worker has said when its chain ended, the chains have run one after another.
chain_ends <- function(stanfit, began, ended) {
  marks <- file.mtime(end_mark(vapply(stanfit@stan_args, function(settings) settings$chain_id, 0)))
  if (!anyNA(marks) && all(marks > began)) {
    return(marks)
  }
  seconds <- vapply(stanfit@sim$samples, function(draws) sum(attr(draws, "elapsed_time")), 0)
  ended - rev(cumsum(rev(seconds))) + seconds
}

# `data` are the user's own, and `all_data` are those that Stan was given.
report_stanfit <- function(call, stanfit, data = NULL, all_data = dynGet("sdata")) {
  if (!isS4(stanfit) || stanfit@mode != 0 || stanfit@stan_args[[1]]$method != "sampling") {
    return()
  }
  ends <- chain_ends(stanfit, call$began, Sys.time())
  start_phase("ppamltracer's own work", call$place)
  files <- file.path(auto_folder(), paste0(fresh_name(), "-", c(seq_along(ends), "model.stan")))
  on.exit({
    unlink(files)
    stop_phase()
  })
  for (chain in seq_along(ends)) {
    write_chain(stanfit, chain, files[chain])
    Sys.setFileTime(files[chain], max(ends[chain], call$began))
  }
  source <- state$stan_files[[stanfit@stanmodel@model_code]]
  call$is_copied <- is.null(source)
  if (call$is_copied) {
    source <- files[length(files)]
    writeLines(if (front_end("rstan") == "rstanarm") rstanarm_code(stanfit) else stanfit@stanmodel@model_code, source)
  }
  begin_fit(call, "rstan", files[seq_along(ends)], source, data, rstan_files(stanfit, all_data))
  end_fit(call)
}
