# Tracing a block, with the hooks of `ppamltracer run --auto`.

# So many seconds may the command take to start.
patience <- 30

# Starts the command's side, and returns the pipe to it and the variables that the block needs.
start_host <- function(base, lines) {
  files <- tempfile(c("variables", "errors"))
  words <- shQuote(c(command(), "host", "--", base, files[1], if (lines) "lines"))
  host <- pipe(paste(c(words, "2>", shQuote(files[2])), collapse = " "), "w")
  deadline <- Sys.time() + patience
  while (!file.exists(files[1]) && !isTRUE(file.size(files[2]) > 0) && Sys.time() < deadline) Sys.sleep(0.005)
  if (!file.exists(files[1])) {
    close(host)
    stop(sub("^error: ", "", paste(readLines(files[2]), collapse = "\n")), call. = FALSE)
  }
  list(pipe = host, variables = unlist(jsonlite::fromJSON(files[1])))
}

# Returns what they were, with NA for those that were not set.
set_variables <- function(variables) {
  before <- Sys.getenv(names(variables), unset = NA, names = TRUE)
  Sys.unsetenv(names(variables)[is.na(variables)])
  if (!all(is.na(variables))) do.call(Sys.setenv, as.list(variables[!is.na(variables)]))
  before
}

record_block <- function(code, base, lines) {
  host <- start_host(base, lines)
  before <- set_variables(c(host$variables, PPAMLTRACER_AUTO_PARENT = Sys.getpid()))
  on.exit({
    set_variables(before)
    writeLines("", host$pipe)
    close(host$pipe)
  })
  saved <- options(ppamltracer.block = TRUE)
  sys.source(host$variables[["R_PROFILE_USER"]], new.env())
  options(saved)
  getOption("ppamltracer.hook")("block")
  code
}

auto <- function(code, base = tempfile("trace"), lines = FALSE) {
  # Under `run --auto`, or in another block, all this is being recorded already.
  if (nzchar(Sys.getenv("PPAMLTRACER_AUTO"))) {
    force(code)
    return(invisible(load(Sys.getenv("PPAMLTRACER_TRACE_BASE"))))
  }
  base <- path.expand(check_text(base, "the base"))
  record_block(code, base, isTRUE(lines))
  invisible(print(load(base)))
}
