# What is recorded of each package. Each adapter runs once its package is loaded.

waiting <- "waiting for the chains"
# A compilation that is over sooner has come from a cache.
least_compiling_seconds <- 3

compiling_seconds <- function(call) as.numeric(Sys.time() - call$began, units = "secs")

note_uncached <- function(call, cache) {
  if (compiling_seconds(call) >= least_compiling_seconds) {
    tell("uncached", list(name = cache), list(ns = in_nanoseconds(compiling_seconds(call))))
  }
}

# Models count as one if they are of one line, and differ only in numbers, as brms's default priors do.
note_compilation <- function(call, code, cause) {
  subject <- paste(call$place$file, call$place$line, gsub("-?[0-9.]+", "", paste(code, collapse = "")))
  if (subject %in% state$compiled && compiling_seconds(call) >= least_compiling_seconds) {
    numbers <- list(ns = in_nanoseconds(compiling_seconds(call)), times = 1, line = call$place$line)
    tell("recompiled", list(name = "The model", cause = cause, file = call$place$file), numbers)
  }
  state$compiled <- union(state$compiled, subject)
}

adapt_brms <- function() {
  compiled <- function(call, model) {
    note_compilation(call, call$frame$model, "brms")
    is_kept <- call$frame$backend == "cmdstanr" && !is.null(getOption("cmdstanr_write_stan_file_dir"))
    if (!is_kept && is.null(dynGet("file", NULL))) note_uncached(call, paste("brms", call$frame$backend))
  }
  hook("brms", "brm", "building")
  hook("brms", "compile_model", "compilation", after = compiled)
  hook("brms", ".fit_model_rstan", waiting, after = report_stanfit)
  hook("brms", c("read_csv_as_stanfit", "rename_pars"), "conversion")
  hook("brms", c("loo.brmsfit", "waic.brmsfit"), "LOO")
  hook("brms", "log_lik.brmsfit", "log-likelihood")
  predictions <- c("posterior_predict", "posterior_epred", "posterior_linpred", "predict", "fitted")
  hook("brms", paste0(predictions, ".brmsfit"), "predictive sampling")
  hook("brms", "summary.brmsfit", "diagnostics")
}

adapt_rstan <- function() {
  compiled <- function(call, model) {
    if (isS4(model) && front_end("rstan") == "rstan") {
      file <- tryCatch(call$frame$file, error = function(error) NULL)
      note_compilation(call, model@model_code, "rstan")
      if (is.character(file) && !isTRUE(call$frame$auto_write)) note_uncached(call, "rstan")
    }
  }
  # Models are told apart by their code, since most have the same name.
  translated <- function(call, result) {
    file <- if (!eval(quote(missing(file)), call$frame)) call$frame$file
    if (is.character(file) && is.list(result)) state$stan_files[[result$model_code]] <- normalizePath(file)
  }
  sampled <- function(call, stanfit) {
    given <- eval(quote(...names()), call$frame)
    if ("chain_id" %in% given && Sys.getenv("PPAMLTRACER_AUTO_PARENT") != Sys.getpid()) {
      if (isS4(stanfit)) file.create(end_mark(stanfit@stan_args[[1]]$chain_id))
    } else if (isS4(stanfit) && front_end("rstan") != "brms") {
      # `stan` passes the data on without their name.
      rank <- c(which(given == "data"), which(given == ""))[1]
      data <- if (!is.na(rank)) eval(call("...elt", rank), call$frame)
      # rstanarm's data are its own, and it centres the predictors itself.
      own_data <- if (is.list(data) && front_end("rstan") == "rstan") data
      report_stanfit(call, stanfit, own_data, if (is.list(data) && length(data) > 0) data else found_data(stanfit))
    }
  }
  hook("rstan", "stan_model", "compilation", after = compiled)
  hook("rstan", "stanc", "compilation", after = translated)
  hook("rstan", "sampling", waiting, after = sampled)
  hook("rstan", c("optimizing", "vb"), "fit")
  hook("rstan", "throw_sampler_warnings", "diagnostics")
}

adapt_rstanarm <- function() {
  hook("rstanarm", paste0("stan_", c("glm", "glmer", "lm", "polr", "betareg", "gamm4", "nlmer", "clogit")), "building")
  hook("rstanarm", "loo.stanreg", "LOO")
  hook("rstanarm", c("posterior_predict.stanreg", "posterior_epred.stanreg"), "predictive sampling")
}

adapt_cmdstanr <- function() {
  classes <- asNamespace("cmdstanr")
  compiled <- function(call, model) {
    is_temporary <- isTRUE(startsWith(get("self", call$frame)$exe_file(), normalizePath(tempdir())))
    if (is_temporary && front_end("cmdstanr") == "cmdstanr") note_uncached(call, "cmdstanr")
  }
  run <- function(call) {
    run <- get("self", call$frame)
    if (run$method() == "sample") {
      begin_fit(
        call, "cmdstanr", run$output_files(include_failed = TRUE), run$args$stan_file,
        for_lines = list(program = run$args$exe_file, cmdstan = cmdstanr::cmdstan_path())
      )
    }
  }
  ran <- function(call, result) {
    if (!is.null(call$key)) end_fit(call, has_failed = !any(get("self", call$frame)$procs$is_finished()))
  }
  hook_methods(classes$CmdStanModel, "compile", "compilation", after = compiled)
  hook_methods(classes$CmdStanRun, c("run_cmdstan", "run_cmdstan_mpi"), waiting, before = run, after = ran)
  hook_methods(classes$CmdStanMCMC, "loo", "LOO")
  hook_methods(classes$CmdStanFit, c("summary", "cmdstan_summary", "cmdstan_diagnose"), "diagnostics")
  hook("cmdstanr", "read_cmdstan_csv", "conversion")
}

adapters <- list(brms = adapt_brms, rstan = adapt_rstan, rstanarm = adapt_rstanarm, cmdstanr = adapt_cmdstanr)
