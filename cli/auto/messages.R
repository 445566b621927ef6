# What R tells the command. `cli/src/follow` has the messages.
# These files are joined into the profile that R reads as it starts.

# The command diagnoses a fit before it answers.
patience_seconds <- 120

state <- new.env()
state$messages <- 0

auto_folder <- function() Sys.getenv("PPAMLTRACER_AUTO")

is_on <- function() dir.exists(auto_folder())

in_nanoseconds <- function(seconds) sprintf("%.0f000", 1e6 * as.numeric(seconds))

# A name that no other file of this run has, and that sorts by its time.
fresh_name <- function() {
  state$messages <- state$messages + 1
  sprintf("%s-%d-%09.0f", in_nanoseconds(Sys.time()), Sys.getpid(), state$messages)
}

encoded <- function(value) {
  text <- paste(value, collapse = "\n")
  paste(sprintf("%%%02x", as.integer(charToRaw(enc2utf8(text)))), collapse = "")
}

# Numbers go in `numbers`, as text. A field that is NULL is left out.
tell <- function(kind, texts = list(), numbers = list(), wait = FALSE) {
  fields <- c(lapply(Filter(length, texts), encoded), Filter(length, numbers), pid = Sys.getpid())
  file <- file.path(auto_folder(), "inbox", fresh_name())
  writeLines(paste(c("ppamltracer", kind, paste0(names(fields), "=", unlist(fields))), collapse = " "), file)
  message_file <- paste0(file, ".message")
  file.rename(file, message_file)
  deadline <- Sys.time() + patience_seconds
  while (wait && file.exists(message_file) && Sys.time() < deadline) Sys.sleep(0.002)
}
