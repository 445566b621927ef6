"""made_up.py SHAPE [FITS]: reports fits whose draws are made up to have a known shape, through the public interface."""

import os
import sys

import numpy as np
import ppamltracer

CHAINS, DRAWS = 4, 1000
#: No page may show this, since it is an estimate.
LEVEL = 7654


def noise(random, *shape, memory=0.0):
    """Standard normal draws, each of which remembers so much of the one before."""
    draws = random.normal(size=(CHAINS, DRAWS, *shape))
    for at in range(1, DRAWS if memory else 0):
        draws[:, at] = memory * draws[:, at - 1] + np.sqrt(1 - memory**2) * draws[:, at]
    return draws


def sound(random):
    return {"mean": LEVEL + noise(random), "effects": noise(random, 30)}, 7


def funnel(random, memory=0.98):
    scale = np.exp(noise(random, memory=memory))
    return {"scale": scale, "effects": LEVEL + scale[..., None] * noise(random, 30)}, 15


def two_funnels(random):
    (first, gradients), (second, _) = funnel(random), funnel(random)
    return {**first, "slope_scale": second["scale"], "slopes": second["effects"]}, gradients


def harmless_funnel(random):
    return funnel(random, memory=0)


def pulled_apart(random):
    """A slope that mixes slowly widens the group, which is no funnel."""
    slope = 3 + noise(random, memory=0.98) / 2
    return {"slope": slope, "effects": slope[..., None] * random.normal(size=30) + noise(random, 30) / 2}, 7


def log_funnel(random):
    variables, gradients = funnel(random)
    return {"log_scale": np.log(variables["scale"]), "effects": variables["effects"]}, gradients


def unlike_spreads(random):
    return {"mean": noise(random) * np.array([1, 1, 1, 2.3])[:, None]}, 7


def ridge(random, gradients=300):
    slope = noise(random)
    return {"other": noise(random, 3), "level": LEVEL - 200 * slope + noise(random), "slope": slope}, gradients


def harmless_ridge(random):
    return ridge(random, gradients=5)


def hidden_ridge(random):
    """Two among 900 elements, with more parameters than a correlation matrix of these draws can have."""
    many = noise(random, 900)
    many[..., 777] = -many[..., 333] + noise(random) / 100
    return {"many": many}, 300


def many_parameters(random):
    """Their long trajectories have no ridge for a cause."""
    return {"many": noise(random, 1200)}, 63


def simplex(random):
    return {"shares": random.dirichlet([500] * 5, (CHAINS, DRAWS))}, 63


def non_centred(random):
    scale, mean = np.exp(noise(random, memory=0.9) / 8), noise(random, memory=0.9) / 6
    effects = random.normal(size=30) + noise(random, 30) / 20
    return {"scale": scale, "mean": mean, "z": (effects - mean[..., None]) / scale[..., None]}, 31


def stuck_chain(random):
    variables, gradients = sound(random)
    for draws in variables.values():
        draws[2] = draws[2, 0] + 5
    return variables, gradients


def stuck_parameter(random):
    variables, gradients = sound(random)
    variables["effects"][..., 4] = 0.5
    return variables, gradients


def modes(random):
    return {"mean": noise(random) + np.array([0, 0, 9, 9])[:, None]}, 7


def too_few(random):
    return {"mean": noise(random, memory=0.9)}, 7


def report(tracer, shape, seed, name=None):
    variables, gradients = globals()[shape](np.random.default_rng(seed))
    with tracer.begin_fit(name, library="pymc", chains=CHAINS, warm_up=DRAWS, draws=DRAWS) as fit:
        for rank, chain in enumerate(fit.chains):
            for _ in range(2):
                chain.advance(
                    DRAWS, gradients=gradients * DRAWS, divergences=0, seconds=gradients * 1e-5 * (1 + seed / 50)
                )
            if shape == "funnel":
                chain.mark_divergent(np.argsort(variables["scale"][rank])[:40].tolist())
        for variable, draws in variables.items():
            fit.add_draws(os.environ.get("PREFIX", "") + variable, draws)


if __name__ == "__main__":
    with ppamltracer.Tracer() as tracer:
        first = int(os.environ.get("PPAMLTRACER_ROUND", 0))
        for seed in range(first, first + int(sys.argv[2] if sys.argv[2:] else 1)):
            with tracer.create_phase("fit").running():
                report(tracer, sys.argv[1], seed)
