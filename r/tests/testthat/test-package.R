traced <- function(action) {
  base <- tempfile()
  with_tracer(action, base)
  load(base)
}

test_that("a call ends with its code, after an error or an interrupt too", {
  profile <- traced(function(tracer) {
    step <- phase(tracer, "step")
    expect_equal(with_phase(step, 1 + 1, depth = 3L), 2)
    expect_error(with_phase(step, stop("its own")), "its own")
    interrupt <- structure(list(), class = c("interrupt", "condition"))
    expect_true(tryCatch(with_phase(step, signalCondition(interrupt)), interrupt = function(condition) TRUE))
    sample_counter(counter(tracer, "energy"), 1.5)
  })
  expect_equal(profile$phases[c("name", "calls", "unfinished")], data.frame(name = "step", calls = 3, unfinished = 0))
  expect_equal(profile$counters$last, 1.5)
  expect_equal(nrow(profile$findings), 0)
  expect_output(print(profile), "3 calls on 1 lane")
})

test_that("mistakes get errors that name their causes", {
  expect_error(tracer(file.path(tempfile(), "trace")), "trace.0.def")
  expect_error(load(tempfile("absent")), "absent.*no such trace")
  traced(function(tracer) {
    expect_error(phase(tracer, c("a", "b")), "one string")
    expect_error(start_phase(phase(tracer, "a"), 3), "must have a name")
    expect_error(start_phase("a"), "not one of ppamltracer's objects")
  })
})

test_that("load still reads R's own files", {
  file <- tempfile()
  local({
    kept <- 7
    save(kept, file = file)
  })
  expect_equal(load(file), "kept")
  expect_equal(kept, 7)
})

test_that("a block keeps its assignments, and leaves the environment and the random numbers alone", {
  set.seed(1)
  before <- list(Sys.getenv(), .Random.seed)
  expect_output(profile <- auto(loaded <- loadNamespace("splines")), "imports")
  expect_true(is.environment(loaded))
  expect_setequal(profile$phases$name, c("the block", "imports"))
  expect_error(auto(stop("its own")), "its own")
  expect_identical(list(Sys.getenv(), .Random.seed), before)
})

test_that("the page opens in the viewer, and is embedded in a knitted document", {
  profile <- traced(function(tracer) with_phase(phase(tracer, "shown"), NULL))
  saved <- options(viewer = function(page) expect_match(readLines(page), "shown", all = FALSE))
  on.exit(options(saved))
  view(profile)
  knitr::opts_knit$set(rmarkdown.pandoc.to = "html")
  on.exit(knitr::opts_knit$restore(), add = TRUE)
  expect_match(knitr::knit(text = c("```{r}", "profile", "```"), quiet = TRUE), "<iframe")
})
