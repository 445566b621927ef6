"""with_cmdstanpy.py MODEL OPTIONS: samples with these options, in JSON, and notes what Stan says of the run."""

import json
import re
import sys
from pathlib import Path

import cmdstanpy
import numpy

random = numpy.random.default_rng(0)
# Python takes a quarter of a second to exit, in no phase, so the fit must take some seconds.
x = random.normal(size=(50_000, 5))
data = {"n": len(x), "x": x, "y": x @ numpy.arange(5) + random.normal(size=len(x))}
fit = cmdstanpy.CmdStanModel(stan_file=sys.argv[1]).sample(data, chains=2, seed=1, **json.loads(sys.argv[2]))
table, summary = fit.draws_pd(inc_warmup=True), fit.summary().drop("lp__")

console = "".join(Path(file).read_text() for file in fit.stdout_files)
facts = {
    "draws": fit.stan_variable("slopes").tobytes().hex(),
    "seconds": sum(map(float, re.findall(r"(\S+) seconds \(Total\)", console))),
    "gradients": int(table["n_leapfrog__"].sum()),
    "divergences": int(fit.divergences.sum()),
    "ess_bulk": summary["ESS_bulk"].min(),
    "ess_tail": summary["ESS_tail"].min(),
    "r_hat": summary["R_hat"].max(),
}
with open("facts.json", "w") as file:
    json.dump(facts, file)
