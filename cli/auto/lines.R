# What the command needs to measure a Stan model's lines. `cli/src/stan_lines` says what becomes of it.

most_draws <- 20

measures_lines <- function() nzchar(Sys.getenv("PPAMLTRACER_AUTO_GRADIENT"))

labels_in <- function(formula) if (inherits(formula, "formula")) attr(stats::terms(formula), "term.labels")

# For one of a formula's parameters, whose names in brms's code end in `suffix`.
names_of_terms <- function(part, suffix) {
  numbered <- function(names, terms) {
    keys <- outer(paste0(names, suffix), seq_along(terms), paste, sep = "_")
    # Within brms's own functions the names have no number.
    bare <- if (length(terms) == 1) paste0(names, "=", terms)
    if (length(terms) > 0) c(paste0(keys, "=", rep(terms, each = length(names))), bare)
  }
  slopes <- paste(labels_in(part$fe), collapse = " + ")
  c(
    if (nzchar(slopes)) paste0(c("X", "Xc", "b"), suffix, "=", slopes),
    numbered(c("Zs", "zs", "s"), labels_in(part$sm)),
    numbered(c("Xgp", "zgp", "sdgp", "gp_pred"), labels_in(part$gp)),
    numbered(c("Xmo", "simo"), labels_in(part$sp))
  )
}

# Each line has a name in brms's code, and the term of the formula that it stands for.
brms_terms <- function(fit) {
  parts <- brms::brmsterms(fit$formula)
  parts <- c(parts$dpars, parts$nlpars)
  suffixes <- ifelse(names(parts) == "mu", "", paste0("_", names(parts)))
  of_group <- function(group) {
    coefficients <- paste(unique(sub("^Intercept$", "1", group$coef)), collapse = " + ")
    sprintf("%s_%d=(%s | %s)", c("J", "r", "z", "L", "sd"), group$id[1], coefficients, group$group[1])
  }
  groups <- as.data.frame(unclass(fit$ranef)[c("id", "group", "coef")])
  unlist(c(Map(names_of_terms, parts, suffixes), if (nrow(groups) > 0) lapply(split(groups, groups$id), of_group)))
}

# A shell's command that compiles as rstan does.
rstan_compiler <- function() {
  setting <- function(name) system2(file.path(R.home("bin"), "R"), c("CMD", "config", name), stdout = TRUE)
  headers <- function(package, ...) paste0("-I", shQuote(system.file("include", ..., package = package)))
  printed <- function(flags) paste(utils::capture.output(flags()), collapse = " ")
  solvers <- system.file("lib", package = "StanHeaders")
  paste(c(
    unlist(lapply(c("CXX17", "CXX17STD", "CPPFLAGS", "CXX17FLAGS"), setting)),
    headers("RcppEigen"), headers("BH"), headers("StanHeaders"), headers("StanHeaders", "src"),
    "-DEIGEN_NO_DEBUG -DBOOST_DISABLE_ASSERTS -DBOOST_PENDING_INTEGER_LOG2_HPP -D_HAS_AUTO_PTR_ETC=0 -DUSE_STANC3",
    printed(StanHeaders:::CxxFlags), "-w -pthread -x c++ marked.hpp -x none -o marked",
    paste0("-L", shQuote(solvers)), "-lStanHeaders", setting("LDFLAGS"), printed(StanHeaders:::LdFlags)
  ), collapse = " ")
}

# A parameter that the fit has not saved, as brms and rstanarm leave some out, is at its mean.
rstan_draws <- function(stanfit) {
  draws <- stanfit@sim$samples[[1]]
  means <- attr(draws, "mean_pars")
  columns <- unlist(Map(rstan:::flatnames, names(stanfit@par_dims), lapply(stanfit@par_dims, list), TRUE))
  rows <- unique(round(seq(stanfit@sim$warmup2[1] + 1, length(draws[[1]]), length.out = most_draws)))
  points <- matrix(means, length(rows), length(means), byrow = TRUE)
  for (column in which(columns[seq_along(means)] %in% names(draws))) points[, column] <- draws[[columns[column]]][rows]
  apply(points, 1, function(point) paste(sprintf("%.17g", point), collapse = " "))
}

# Without a list of data, rstan takes the variables of those names that it finds.
found_data <- function(stanfit) {
  code <- rstan::get_cppcode(stanfit@stanmodel)
  names <- unique(sub('.*"', "", regmatches(code, gregexpr('context__.vals_[ri][(]"\\w+', code))[[1]]))
  own_frames <- Filter(function(frame) identical(topenv(frame), globalenv()), sys.frames())
  mget(names, c(rev(own_frames), globalenv())[[1]], inherits = TRUE, ifnotfound = list(NULL))
}

# rstanarm's programs have functions in C++, which go before the model's class.
translate_for_rstan <- function(code) {
  has_cpp <- front_end("rstan") == "rstanarm"
  result <- rstan::stanc(
    model_code = code, model_name = "marked", obfuscate_model_name = FALSE, allow_undefined = has_cpp
  )
  if (has_cpp) {
    header <- system.file("include", "stan_meta_header.hpp", package = "rstanarm")
    result$cppcode <- sub("\nclass ", sprintf('\n#include "%s"\nclass ', header), result$cppcode)
  }
  result
}

# Writes all that it takes to compile and run an rstan model without R, unless the model has had a fit nearly as long.
rstan_files <- function(stanfit, data) {
  code <- as.character(stanfit@stanmodel@model_code)
  seconds <- sum(rstan::get_elapsed_time(stanfit))
  known <- Find(function(model) identical(model$code, code), state$measured)
  if (!is.null(known) && seconds <= 2 * known$seconds) {
    return(NULL)
  }
  translated <- if (is.null(known)) translate_for_rstan(code) else known$translated
  state$measured <- c(list(list(code = code, seconds = seconds, translated = translated)), state$measured)
  if (is.null(state$compiler)) state$compiler <- rstan_compiler()

  folder <- file.path(auto_folder(), fresh_name())
  dir.create(folder)
  writeLines(translated$cppcode, file.path(folder, "model.hpp"))
  writeLines(translated$model_code, file.path(folder, "model.stan"))
  data <- Filter(is.numeric, rstan:::data_preprocess(data[!duplicated(names(data))]))
  rstan::stan_rdump(names(data), file.path(folder, "data"), envir = list2env(data), quiet = TRUE)
  writeLines(rstan_draws(stanfit), file.path(folder, "draws"))
  writeLines(state$compiler, file.path(folder, "compiler"))
  list(files = folder)
}

# The fields that ask for a fit to be measured. `fields` is evaluated only here, so that its errors cannot lose the fit.
request_for_lines <- function(fields, library) {
  failed <- function(error) {
    tell("remark", list(text = paste("a Stan model's lines were not measured:", conditionMessage(error))))
    NULL
  }
  fields <- if (measures_lines()) tryCatch(fields, error = failed)
  if (is.null(fields)) {
    return(NULL)
  }
  terms <- if (library == "brms") tryCatch(brms_terms(dynGet("x")), error = function(error) NULL)
  c(fields, list(measure = "1", terms = terms))
}
