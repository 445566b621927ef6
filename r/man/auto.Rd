\name{auto}
\alias{auto}
\title{Find Out Why a Model Is Slow}
\description{
  Runs a block, records what \pkg{brms}, \pkg{cmdstanr}, \pkg{rstan} and \pkg{rstanarm} do in it, and prints the answer:
  where the time went, whether each fit has converged, and each cause of slowness with its remedy.
}
\usage{
auto(code, base = tempfile("trace"), lines = FALSE)
}
\arguments{
  \item{code}{The block. It runs where it stands, so its assignments stay.}
  \item{base}{What the names of the trace's files start with. Give one to keep the trace, or to \code{\link{load}} it after an error.}
  \item{lines}{Whether to divide the cost of each model's gradient among its lines afterwards. That compiles the model once more.}
}
\value{The profile, as from \code{\link{load}}, invisibly.}
\examples{
profile <- auto({
  library(stats4)
})
profile$phases
\dontrun{
profile <- auto({
  fit <- brms::brm(mpg ~ wt, mtcars)
})
profile$findings
}
}
