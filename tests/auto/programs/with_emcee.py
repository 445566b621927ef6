"""with_emcee.py START_METHOD: fits a line, with a pool unless the method is "none", and notes what emcee says."""

import contextlib
import json
import multiprocessing
import sys
import time

import emcee
import numpy

random = numpy.random.default_rng(0)
x = random.normal(size=2000)
y = 2 * x + 1 + random.normal(size=len(x))


def log_probability(theta):
    slope, intercept, log_noise = theta
    return -0.5 * numpy.sum((y - slope * x - intercept) ** 2 * numpy.exp(-2 * log_noise) + 2 * log_noise)


if __name__ == "__main__":
    numpy.random.seed(0)
    is_alone = sys.argv[1] == "none"
    with contextlib.nullcontext() if is_alone else multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        sampler, began = emcee.EnsembleSampler(16, 3, log_probability, pool=pool), time.perf_counter()
        state = sampler.run_mcmc(random.normal(size=(16, 3)), 200)
        sampler.reset()
        sampler.run_mcmc(state, 800)
        seconds = time.perf_counter() - began
    numpy.save("chain.npy", sampler.get_chain())
    with open("facts.json", "w") as file:
        json.dump({"draws": sampler.get_chain().tobytes().hex(), "seconds": seconds}, file)
