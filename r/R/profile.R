# Reading a trace, through the command that the package brings.

command <- function() system.file("bin", "ppamltracer", package = "ppamltracer", mustWork = TRUE)

# Returns what it has printed, and fails with what it has complained of.
run_command <- function(...) {
  files <- tempfile(c("output", "errors"))
  on.exit(unlink(files))
  status <- system2(command(), shQuote(c(...)), stdout = files[1], stderr = files[2])
  printed <- lapply(files, readLines, encoding = "UTF-8", warn = FALSE)
  if (status != 0) stop(sub("^error: ", "", paste(printed[[2]], collapse = "\n")), call. = FALSE)
  printed[[1]]
}

# A table without rows still has the columns that scripts ask for first.
as_table <- function(rows, columns) {
  if (is.data.frame(rows)) {
    return(jsonlite::flatten(rows))
  }
  as.data.frame(sapply(columns, function(column) character(), simplify = FALSE))
}

# What `save` writes starts with these two letters, whatever its name.
is_saved_by_r <- function(file) {
  if (!utils::file_test("-f", file)) {
    return(grepl("[.]rda(ta?)?$", file, ignore.case = TRUE))
  }
  connection <- gzfile(file, "rb")
  on.exit(close(connection))
  identical(readBin(connection, "raw", 2), charToRaw("RD"))
}

load <- function(file, envir = parent.frame(), verbose = FALSE) {
  # Attaching the package hides R's own function of this name, which scripts must not notice.
  if (!is.character(file) || is_saved_by_r(file[1])) {
    return(invisible(base::load(file, envir, verbose)))
  }
  trace <- file.path(normalizePath(dirname(file), mustWork = FALSE), basename(file))
  json <- jsonlite::fromJSON(paste(run_command("summary", "--json", "--", trace), collapse = "\n"))
  profile <- list(
    phases = as_table(json$phases, "name"),
    fits = as_table(json$fits, "name"),
    findings = as_table(json$findings, c("kind", "fit", "message", "remedy", "file", "line")),
    lines = as_table(do.call(rbind, as.list(json$models$lines)), c("file", "line", "share", "source")),
    stages = as_table(json$stages, "name"),
    counters = as_table(json$counters, "name"),
    warnings = as_table(json$warnings, c("kind", "message")),
    json = json,
    text = run_command("summary", "--", trace),
    trace = trace
  )
  structure(profile, class = "ppamltracer_profile")
}

print.ppamltracer_profile <- function(x, ...) {
  writeLines(c(x$text, sprintf("warning: %s", x$warnings$message)))
  invisible(x)
}

report <- function(profile, file = tempfile(fileext = ".html")) {
  run_command("report", "--output", path.expand(check_text(file, "the file")), "--", profile$trace)
  invisible(file)
}

view <- function(profile) {
  page <- report(profile)
  if (is.null(getOption("viewer")) && identical(getOption("browser"), "")) {
    message("R knows no browser. The page is ", page)
  } else {
    getOption("viewer", utils::browseURL)(page)
  }
  invisible(page)
}

# nolint start: object_name_linter, object_length_linter. The name is knitr's.
knit_print.ppamltracer_profile <- function(x, ...) {
  if (!knitr::is_html_output()) {
    return(print(x))
  }
  file <- report(x)
  on.exit(unlink(file))
  # As an address of its own, the page stays apart from the document's styles, and from Markdown.
  encoded <- gsub("\n", "", jsonlite::base64_enc(readBin(file, "raw", file.size(file))), fixed = TRUE)
  frame <- '<iframe title="ppamltracer" style="width: 100%%; height: 80vh; border: 0" src="data:text/html;base64,%s">'
  knitr::asis_output(paste0(sprintf(frame, encoded), "</iframe>"))
}
# nolint end
