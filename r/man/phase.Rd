\name{phase}
\alias{phase}
\alias{with_phase}
\alias{start_phase}
\alias{stop_phase}
\alias{begin_span}
\alias{end_span}
\alias{record_call}
\alias{counter}
\alias{sample_counter}
\title{Mark Phases and Counters}
\description{
  A phase is a named kind of work. \code{with_phase} times some code as one call of it, however that code ends.
  \code{start_phase} and \code{stop_phase} mark a call by hand. A span is a call that may overlap others, and
  \code{record_call} adds one that is over. A counter is a number that is sampled over time.
}
\usage{
phase(tracer, name)
with_phase(.phase, .code, ...)
start_phase(.phase, ...)
stop_phase(.phase, ...)
begin_span(.phase, ..., .lane = NULL)
end_span(.span, ...)
record_call(.phase, .start, .end, ..., .lane = "recorded")
counter(tracer, name)
sample_counter(counter, value)
}
\arguments{
  \item{tracer}{An open \code{\link{tracer}}.}
  \item{name}{Its name.}
  \item{.phase}{What \code{phase} has returned.}
  \item{.code}{The code to time.}
  \item{...}{The call's values, each one named number or string, as in \code{depth = 3}.}
  \item{.lane}{What the call is listed under.}
  \item{.span}{What \code{begin_span} has returned.}
  \item{.start, .end}{Times, as from \code{Sys.time}.}
  \item{counter}{What \code{counter} has returned.}
  \item{value}{One number.}
}
\value{\code{with_phase} returns the value of its code. \code{phase}, \code{begin_span} and \code{counter} return those objects.}
\examples{
with_tracer(base = tempfile(), function(tracer) {
  step <- phase(tracer, "step")
  position <- counter(tracer, "position")
  for (i in 1:100) sample_counter(position, with_phase(step, stats::rnorm(1), iteration = i))
})
}
