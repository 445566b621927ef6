# The one way in which an adapter gets between a program and a package.
#
# A wrapper would change what a function sees of its caller, and what its errors say. So the hooks go into its own body.

state$open <- list()
state$hooks <- list()
state$stan_files <- list()

# Whatever goes wrong in a hook, the program goes on, and sees nothing of it.
guarded <- function(target, action) {
  if (!is_on() || isTRUE(state$is_busy)) {
    return(NULL)
  }
  state$is_busy <- TRUE
  on.exit(state$is_busy <- FALSE)
  misfit <- function(error) {
    text <- sprintf("the hook on %s does not fit (%s), so figures may be missing", target, conditionMessage(error))
    try(suppressWarnings(tell("remark", list(text = text))), silent = TRUE)
    NULL
  }
  tryCatch(suppressWarnings(action), error = misfit)
}

start_phase <- function(name, place) {
  tell("start", list(name = name, file = place$file), list(at = in_nanoseconds(Sys.time()), line = place$line))
}

stop_phase <- function() tell("stop", numbers = list(at = in_nanoseconds(Sys.time())))

# A forked child's calls are its own, whatever its parent was in.
own_open_calls <- function() Filter(function(call) call$pid == Sys.getpid(), state$open)

enter <- function(target, frame) {
  hook <- state$hooks[[target]]
  is_new <- !(hook$phase %in% vapply(own_open_calls(), function(call) call$hook$phase, ""))
  call <- list2env(list(hook = hook, frame = frame, pid = Sys.getpid(), began = Sys.time(), is_timed = is_new))
  if (is_new || !is.null(hook$before) || !is.null(hook$after)) {
    call$place <- tryCatch(own_place(), error = function(error) NULL)
    state$open <- c(state$open, call)
    if (is_new) start_phase(hook$phase, call$place)
    if (!is.null(hook$before)) hook$before(call)
  }
}

leave <- function(frame, result) {
  call <- state$open[length(state$open)]
  if (length(call) > 0 && identical(call[[1]]$frame, frame)) {
    state$open <- state$open[-length(state$open)]
    if (call[[1]]$is_timed) stop_phase()
    if (!is.null(call[[1]]$hook$after)) call[[1]]$hook$after(call[[1]], result)
  }
}

# The hooked functions find this by an option, so an object that is saved with one of them still works without us.
dispatch <- function(event, target, frame, result = NULL) {
  switch(event,
    enter = guarded(target, enter(target, frame)),
    leave = guarded(target, leave(frame, result)),
    # The command stops it with the block.
    block = guarded("the block", start_phase("the block", NULL))
  )
  invisible()
}

hook_call <- function(event, target) {
  bquote(getOption("ppamltracer.hook", function(...) NULL)(.(event), .(target), environment(), returnValue()))
}

# A function's own `on.exit` may replace ours, so ours is added again after each.
keeping_exit <- function(code, exit) {
  if (!is.call(code) || identical(code[[1]], quote(`function`)) || !("on.exit" %in% all.names(code))) {
    return(code)
  }
  if (identical(code[[1]], quote(on.exit))) {
    return(call("{", code, exit))
  }
  as.call(lapply(code, keeping_exit, exit))
}

# `before` gets the call, and `after` the call and its result, which is NULL after an error.
hooked <- function(original, target, phase, before = NULL, after = NULL) {
  state$hooks[[target]] <- list(phase = phase, before = before, after = after)
  exit <- call("on.exit", hook_call("leave", target), add = TRUE)
  # R does not compile a function that mentions its browser, and compiling these would take longer than running them.
  code <- call("{", quote(if (FALSE) browser()), exit, hook_call("enter", target), keeping_exit(body(original), exit))
  changed <- as.function(c(formals(original), code), environment(original))
  if (!isS4(original)) {
    return(changed)
  }
  original@.Data <- changed
  original
}

replace_in <- function(place, name, original, changed) {
  if (is.environment(place) && identical(get0(name, place, inherits = FALSE), original)) {
    was_locked <- bindingIsLocked(name, place)
    get("unlockBinding")(name, place)
    assign(name, changed, place)
    if (was_locked) lockBinding(name, place)
  }
}

# Hooks those of these functions that a loaded package has, wherever R has copied them.
hook <- function(package, names, phase, ...) {
  namespace <- asNamespace(package)
  copies <- function() {
    attached <- if (paste0("package:", package) %in% search()) as.environment(paste0("package:", package))
    others <- lapply(setdiff(loadedNamespaces(), "base"), asNamespace)
    tables <- lapply(c(baseenv(), others), function(other) other[[".__S3MethodsTable__."]])
    c(namespace, attached, lapply(others, parent.env), tables)
  }
  for (name in Filter(function(name) exists(name, namespace, inherits = FALSE), names)) {
    original <- namespace[[name]]
    changed <- hooked(original, paste0(package, "::", name), phase, ...)
    for (place in copies()) replace_in(place, name, original, changed)
  }
}

# The same for the methods of an R6 class.
hook_methods <- function(class, names, phase, ...) {
  for (name in intersect(names, names(class$public_methods))) {
    changed <- hooked(class$public_methods[[name]], paste0(class$classname, "$", name), phase, ...)
    class$set("public", name, changed, overwrite = TRUE)
  }
}
