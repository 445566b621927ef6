"""Hamiltonian Monte Carlo for Bayesian logistic regression: four chains, each in a process of its own.

It needs only ppamltracer. Run it as `ppamltracer run -- python sampler.py`.
"""

from __future__ import annotations

import math
import random
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import ppamltracer

TRUTH = [-0.5, 1.2, -0.8, 0.3]
CHAINS, WARM_UP, DRAWS, OBSERVATIONS, MAX_STEPS = 4, 100, 200, 600, 4
PRIOR_VARIANCE, TARGET_ACCEPTANCE = 25, 0.8

tracer = ppamltracer.Tracer()
warm_up = tracer.create_phase("warm-up")
sampling = tracer.create_phase("sampling")
proposal = tracer.create_phase("proposal")
step_sizes = tracer.create_counter("step size")

Vector = list[float]
Data = list[tuple[Vector, bool]]


class Point(NamedTuple):
    beta: Vector
    log_density: float
    gradient: Vector


def dot(a: Vector, b: Vector) -> float:
    return sum(x * y for x, y in zip(a, b))


def moved(start: Vector, distance: float, direction: Vector) -> Vector:
    return [x + distance * dx for x, dx in zip(start, direction)]


def logistic(eta: float) -> float:
    return (1 + math.tanh(eta / 2)) / 2


def simulate(rng: random.Random) -> Data:
    rows = [[1.0] + [rng.gauss(0, 1) for _ in TRUTH[1:]] for _ in range(OBSERVATIONS)]
    return [(x, rng.random() < logistic(dot(x, TRUTH))) for x in rows]


@tracer.create_phase("log-density")
def evaluate(beta: Vector, data: Data) -> Point:
    log_density, gradient = -dot(beta, beta) / (2 * PRIOR_VARIANCE), [-b / PRIOR_VARIANCE for b in beta]
    for x, y in data:
        eta = dot(x, beta)
        log_density += y * eta - max(eta, 0) - math.log1p(math.exp(-abs(eta)))
        gradient = moved(gradient, y - logistic(eta), x)
    return Point(beta, log_density, gradient)


def transition(current: Point, step_size: float, data: Data, rng: random.Random) -> tuple[Point, float]:
    """The next point, and the probability with which the proposal was accepted."""
    steps, point = rng.randint(1, MAX_STEPS), current
    with proposal.running(steps=steps):
        momentum = [rng.gauss(0, 1) for _ in TRUTH]
        energy = dot(momentum, momentum) / 2 - point.log_density
        for _ in range(steps):
            momentum = moved(momentum, step_size / 2, point.gradient)
            point = evaluate(moved(point.beta, step_size, momentum), data)
            momentum = moved(momentum, step_size / 2, point.gradient)
    acceptance = math.exp(min(0, energy - dot(momentum, momentum) / 2 + point.log_density))
    return point if rng.random() < acceptance else current, acceptance


def run_chain(chain: int) -> list[Vector]:
    tracer.name_lane(f"chain {chain}")
    data, rng, step_size = simulate(random.Random(0)), random.Random(chain), 0.02
    with warm_up.running():
        point = evaluate([0.0] * len(TRUTH), data)
        for iteration in range(1, WARM_UP + 1):
            point, acceptance = transition(point, step_size, data, rng)
            step_size *= math.exp((acceptance - TARGET_ACCEPTANCE) / math.sqrt(iteration))
            step_sizes.sample(step_size)
    draws = []
    with sampling.running():
        for _ in range(DRAWS):
            point, _ = transition(point, step_size, data, rng)
            draws.append(point.beta)
    return draws


def main() -> None:
    with tracer, ProcessPoolExecutor(CHAINS) as pool:
        draws = [draw for chain in pool.map(run_chain, range(1, CHAINS + 1)) for draw in chain]
    print(f"Posterior means from {CHAINS} chains of {DRAWS} draws:")
    for k, truth in enumerate(TRUTH):
        print(f"  beta[{k}] = {sum(draw[k] for draw in draws) / len(draws):6.3f}  (simulated with {truth:4.1f})")
    print()


if __name__ == "__main__":
    main()
