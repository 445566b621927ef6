"""ArviZ."""

from ..hooks import timed

timed("diagnostics", "arviz", "summary", "ess", "rhat")
timed("LOO", "arviz", "loo", "compare")
timed("conversion", "arviz", "from_numpyro")
