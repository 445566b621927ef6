"""ArviZ."""

from ..hooks import timed

timed("diagnostics", "arviz", "summary", "ess", "rhat", "loo")
