# Finds the user's line that is running. Rscript keeps no lines, so the running call is looked up in the script.

# The document that is being knitted, or else the script.
running_file <- function() {
  if (isTRUE(getOption("knitr.in.progress"))) {
    return(knitr::current_input(dir = TRUE))
  }
  argument <- grep("^--file=", commandArgs(), value = TRUE)
  # R's launcher writes spaces in this way.
  if (length(argument) > 0) gsub("~+~", " ", substring(argument[1], 8), fixed = TRUE)
}

# Of a document, only the chunks of R are kept, on their own lines.
code_in <- function(file) {
  lines <- readLines(file, warn = FALSE)
  opens <- grepl("^\\s*```+\\s*\\{r\\b", lines)
  fences <- cumsum(grepl("^\\s*```", lines))
  if (any(opens)) lines[opens | !(fences %in% fences[opens])] <- ""
  lines
}

# The tokens of a file's code. They are kept, since a script may change its folder or itself.
parsed <- function(file) {
  if (is.null(state$parsed[[file]])) {
    saved <- options(keep.parse.data = TRUE)
    on.exit(options(saved))
    code <- parse(text = code_in(file), keep.source = TRUE)
    state$parsed[[file]] <- list(statements = attr(code, "srcref"), tokens = utils::getParseData(code))
  }
  state$parsed[[file]]
}

# The innermost call that the user's own code has made.
own_call <- function() {
  parents <- sys.parents()
  is_own <- vapply(parents, function(parent) identical(topenv(sys.frame(parent)), globalenv()), TRUE)
  # R gives a frame itself as its parent when its caller is no frame.
  calls <- sys.calls()[is_own & parents != seq_along(parents)]
  if (length(calls) > 0) calls[[length(calls)]]
}

# The lines at which the code has this call.
lines_of <- function(call, tokens) {
  name <- sub(".*[:$]", "", deparse(call[[1]])[1])
  callees <- tokens[tokens$token == "SYMBOL_FUNCTION_CALL" & tokens$text == name, ]
  is_same <- function(callee) {
    text <- utils::getParseText(tokens, tokens$parent[tokens$id == callee])
    identical(deparse(str2lang(text)), deparse(call))
  }
  same <- vapply(callees$parent, function(callee) isTRUE(try(is_same(callee), silent = TRUE)), TRUE)
  # A pipe has changed the call, so then its name must do.
  if (any(same)) callees$line1[same] else callees$line1
}

own_place <- function() {
  call <- own_call()
  reference <- attr(call, "srcref")
  file <- attr(reference, "srcfile")$filename
  if (isTRUE(file.exists(as.character(file)))) {
    return(list(file = normalizePath(file), line = reference[1]))
  }
  is_knitting <- isTRUE(getOption("knitr.in.progress"))
  file <- if (is_knitting) running_file() else state$script
  if (is.null(call) || is.null(file) || !isNamespaceLoaded("utils")) {
    return(NULL)
  }
  code <- parsed(file)
  lines <- lines_of(call, code$tokens)
  # Where the same call stands several times, it is the one in the statement that is running.
  running <- if (!is_knitting) code$statements[state$statements + 1][[1]]
  line <- c(lines[lines >= running[1] & lines <= running[3]], lines, running[1])
  if (length(line) > 0) list(file = file, line = line[1])
}
