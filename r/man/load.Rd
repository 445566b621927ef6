\name{load}
\alias{load}
\alias{report}
\alias{view}
\title{Read a Trace, or Stan's CSV Files}
\description{
  \code{load} reads a finished, running or killed trace. \code{report} writes its page, with a timeline and charts, and
  \code{view} opens that in the viewer pane or a browser. In a document that is knitted to HTML, a profile is shown as its page.
}
\usage{
load(file, envir = parent.frame(), verbose = FALSE)
report(profile, file = tempfile(fileext = ".html"))
view(profile)
}
\arguments{
  \item{file}{For \code{load}, a trace's base, any of its files or its folder, or the CSV files of Stan's chains.
    A file that \code{save} wrote goes to R's own \code{\link[base]{load}}. For \code{report}, the page to write.}
  \item{envir, verbose}{Arguments for R's own \code{load}.}
  \item{profile}{What \code{load} or \code{\link{auto}} has returned.}
}
\value{
  \code{load} returns a profile, which prints as the summary. Its elements \code{phases}, \code{fits}, \code{findings},
  \code{stages}, \code{counters} and \code{warnings} are data frames, with durations in nanoseconds, and \code{json} has all
  figures. The others return the page's path, invisibly.
}
\examples{
base <- tempfile()
with_tracer(function(tracer) with_phase(phase(tracer, "work"), sum(sqrt(1:1e5))), base)
load(base)$phases[c("name", "calls", "total_ns")]
}
