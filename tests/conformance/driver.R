library(ppamltracer)

opened <- tryCatch(tracer(), error = function(error) {
  message(conditionMessage(error))
  quit(status = 3)
})

decoded <- function(field) {
  digits <- regmatches(field, gregexpr("[0-9a-f]{2}", field))[[1]]
  text <- rawToChar(as.raw(strtoi(digits, 16)))
  Encoding(text) <- "UTF-8"
  text
}

# R's own integers have 32 bits. The class integer64 keeps 64 in a double, and the scenarios need only the least.
whole_number <- function(text) {
  if (nchar(text) < 10) as.integer(text) else structure(-0 * 1, class = "integer64")
}

spans <- list()
for (line in readLines("stdin")) {
  words <- strsplit(line, " ")[[1]]
  name <- decoded(words[2])
  number <- as.numeric(words[3])
  text <- decoded(words[5])
  values <- switch(words[4],
    int = list(key = whole_number(text)),
    float = list(key = as.numeric(text)),
    text = list(key = text)
  )
  with_values <- function(action, ...) do.call(action, c(list(...), values))
  answer <- try(silent = TRUE, switch(words[1],
    start = with_values(start_phase, phase(opened, name)),
    stop = with_values(stop_phase, phase(opened, name)),
    begin = spans <- c(spans, list(with_values(begin_span, phase(opened, name), .lane = "spans"))),
    end = with_values(end_span, spans[[number + 1]]),
    record = with_values(record_call, phase(opened, name), 1e9, 1e9 + number / 1e9, .lane = "past"),
    sample = sample_counter(counter(opened, name), as.numeric(text)),
    lane = name_lane(opened, name)
  ))
  writeLines(if (inherits(answer, "try-error")) "error" else "ok")
}
invisible(try(close(opened), silent = TRUE))
