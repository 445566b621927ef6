# Tracers, and what is recorded with them.

check_text <- function(text, what) {
  if (!is.character(text) || length(text) != 1 || is.na(text)) {
    stop(what, " must be one string", call. = FALSE)
  }
  text
}

checked_values <- function(...) {
  values <- list(...)
  is_scalar <- function(value) length(value) == 1 && typeof(value) %in% c("logical", "integer", "double", "character")
  if (is.null(names(values)) || !all(nzchar(names(values))) || !all(vapply(values, is_scalar, TRUE))) {
    stop("each value must have a name, and be one number or string, as in depth = 3", call. = FALSE)
  }
  values
}

tracer <- function(base = NULL, resolution = NULL, enabled = NULL, max_size = NULL) {
  if (!is.null(base)) check_text(base, "the base")
  if (!is.null(max_size) && !(is.numeric(max_size) && isTRUE(max_size >= 1 & max_size < 2^63))) {
    stop("max_size must be a number of bytes", call. = FALSE)
  }
  # To the library, 0 means that the environment decides.
  choice <- function(given, choices) if (is.null(given)) 0L else match(match.arg(given, choices), choices)
  enabled <- choice(if (!is.null(enabled)) as.character(isTRUE(enabled)), c("TRUE", "FALSE"))
  handle <- .Call(c_open_tracer, base, choice(resolution, c("us", "ns")), enabled, c(max_size, 0)[1])
  structure(handle, class = "ppamltracer_tracer")
}

close.ppamltracer_tracer <- function(con, ...) invisible(.Call(c_close_tracer, con))

flush.ppamltracer_tracer <- function(con) invisible(.Call(c_flush_tracer, con))

with_tracer <- function(action, ...) {
  opened <- tracer(...)
  on.exit(close(opened))
  action(opened)
}

name_lane <- function(tracer, name) invisible(.Call(c_name_lane, tracer, check_text(name, "a name")))

phase <- function(tracer, name) {
  # R has lines only for code that keeps its source.
  references <- Filter(Negate(is.null), lapply(rev(sys.calls()), attr, "srcref"))
  file <- if (length(references) > 0) attr(references[[1]], "srcfile")$filename
  is_placed <- isTRUE(file.exists(as.character(file)))
  handle <- .Call(
    c_new_phase, tracer, check_text(name, "a name"),
    if (is_placed) normalizePath(file), if (is_placed) references[[1]][1] else 0L
  )
  structure(handle, tracer = tracer, class = "ppamltracer_phase")
}

with_phase <- function(.phase, .code, ...) {
  .Call(c_start, .phase, if (...length() > 0) checked_values(...))
  on.exit(.Call(c_leave, .phase))
  .code
}

start_phase <- function(.phase, ...) invisible(.Call(c_start, .phase, if (...length() > 0) checked_values(...)))

stop_phase <- function(.phase, ...) invisible(.Call(c_stop, .phase, if (...length() > 0) checked_values(...)))

begin_span <- function(.phase, ..., .lane = NULL) {
  if (!is.null(.lane)) check_text(.lane, "a lane")
  handle <- .Call(c_begin, .phase, .lane, if (...length() > 0) checked_values(...))
  structure(handle, tracer = attr(.phase, "tracer"), class = "ppamltracer_span")
}

end_span <- function(.span, ...) invisible(.Call(c_end, .span, if (...length() > 0) checked_values(...)))

record_call <- function(.phase, .start, .end, ..., .lane = "recorded") {
  moments <- round(1e6 * c(as.numeric(.start), as.numeric(.end)))
  if (length(moments) != 2 || !isTRUE(all(moments >= 0 & moments < 1e16))) {
    stop("the start and the end must be times, as from Sys.time()", call. = FALSE)
  }
  invisible(.Call(c_record, .phase, check_text(.lane, "a lane"), moments, if (...length() > 0) checked_values(...)))
}

counter <- function(tracer, name) {
  structure(.Call(c_new_counter, tracer, check_text(name, "a name")), class = "ppamltracer_counter")
}

sample_counter <- function(counter, value) {
  if (!(is.numeric(value) || is.logical(value)) || length(value) != 1) {
    stop("a sample must be one number", call. = FALSE)
  }
  invisible(.Call(c_sample, counter, value))
}
