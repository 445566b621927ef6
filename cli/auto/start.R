# Installs the hooks, and then reads the profile that R would have read without us.

install <- function() {
  options(ppamltracer.hook = dispatch)
  state$statements <- 0
  script <- running_file()
  if (!is.null(script) && file.exists(script)) {
    state$script <- normalizePath(script)
    addTaskCallback(name = "ppamltracer", function(...) {
      state$statements <- state$statements + 1
      TRUE
    })
  }
  hook("base", c("library", "loadNamespace"), "imports")
  Map(function(package, adapt) {
    if (isNamespaceLoaded(package)) adapt()
    setHook(packageEvent(package, "onLoad"), function(...) guarded(package, adapt()))
  }, names(adapters), adapters)
}

# The R package reads this file too, for a block, and sets that option first.
is_for_block <- isTRUE(getOption("ppamltracer.block"))

if (Sys.getenv("PPAMLTRACER_AUTO_PARENT") == "") Sys.setenv(PPAMLTRACER_AUTO_PARENT = Sys.getpid())
if (is.null(getOption("ppamltracer.hook"))) guarded("R", install())

if (!is_for_block) {
  given <- Sys.getenv("PPAMLTRACER_AUTO_R_PROFILE")
  profiles <- Filter(file.exists, if (nzchar(given)) given else c(".Rprofile", "~/.Rprofile"))
  if (length(profiles) > 0) source(profiles[1], print.eval = TRUE)
}
invisible()
