\name{tracer}
\alias{tracer}
\alias{with_tracer}
\alias{name_lane}
\title{Open a Trace}
\description{
  A tracer records the phases and counters of your own sampler. \code{close} ends it, and so does the end of the session.
  What it has recorded survives an error, an interrupt and a kill. \code{with_tracer} opens one for a function, and closes it.
}
\usage{
tracer(base = NULL, resolution = NULL, enabled = NULL, max_size = NULL)
with_tracer(action, ...)
name_lane(tracer, name)
}
\arguments{
  \item{base}{What the names of the trace's files start with. Under \command{ppamltracer run}, leave it out.}
  \item{resolution}{\code{"us"}, the default, or \code{"ns"}.}
  \item{enabled}{With \code{FALSE}, nothing is recorded.}
  \item{max_size}{The most bytes that the trace may take. Its figures stay exact.}
  \item{action}{A function of the tracer.}
  \item{...}{Arguments for \code{tracer}.}
  \item{tracer}{An open tracer.}
  \item{name}{What this process's calls are listed under, such as \code{"chain 1"}.}
}
\value{\code{tracer} returns a tracer, and \code{with_tracer} what its function does.}
\examples{
opened <- tracer(tempfile())
name_lane(opened, "chain 1")
close(opened)
}
