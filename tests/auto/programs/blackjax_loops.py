"""blackjax_loops.py: one fit in each of BlackJAX's ways, each of another density, and what each should come to."""

import functools
import json

import blackjax
import jax
import jax.numpy as jnp
import numpy
import optax

facts = {}
keys = jax.random.split(jax.random.key(0), 200)
START = jnp.zeros(2)


def density(centre, position):
    return -((position - centre) ** 2).sum() / 2


def fresh():
    return functools.partial(density, float(len(facts)))


def nuts():
    return blackjax.nuts(fresh(), 0.7, jnp.ones(2))


def steps_in(*infos):
    return int(sum(numpy.asarray(info.num_integration_steps).sum() for info in infos))


def note(name, iterations, gradients, has_ess=True):
    facts[name] = {"iterations": iterations, "gradients": gradients, "has_ess": has_ess}


def scan(step, state, keys=keys):
    def body(state, key):
        state, info = step(key, state)
        return state, (state, info)

    return jax.lax.scan(body, state, keys)


def in_python(step, state):
    infos = []
    for key in keys:
        state, info = step(key, state)
        infos.append(info)
    return infos


algorithm = nuts()


@jax.jit
def own_step(key, state):
    return algorithm.step(key, state)


note("a Python loop over one's own step", [200], steps_in(*in_python(own_step, algorithm.init(START))))

algorithm = nuts()
note("a Python loop over its step", [200], steps_in(*in_python(jax.jit(algorithm.step), algorithm.init(START))))

algorithm = nuts()
whole = jax.jit(functools.partial(scan, algorithm.step))
runs = [whole(algorithm.init(START + chain))[1][1] for chain in range(3)]
note("a jitted loop for each chain", [200] * 3, steps_in(*runs))

algorithm = nuts()
state, (_, first) = scan(algorithm.step, algorithm.init(START))
note("a chain in two parts", [400], steps_in(first, scan(algorithm.step, state)[1][1]))

algorithm = nuts()
states = jax.vmap(algorithm.init)(jnp.zeros((4, 2)))
note("vmap within the loop", [50] * 4, steps_in(scan(jax.vmap(algorithm.step), states, keys.reshape(50, 4))[1][1]))

algorithm = nuts()
mapped = jax.vmap(functools.partial(scan, algorithm.step))(states, keys.reshape(4, 50))
note("vmap around the loop", [50] * 4, steps_in(mapped[1][1]))

target, kernel = fresh(), blackjax.nuts.build_kernel()
bare = scan(lambda key, state: kernel(key, state, target, 0.7, jnp.ones(2)), blackjax.nuts.init(START, target))
note("a bare kernel", [200], steps_in(bare[1][1]))

algorithm = nuts()
jax.lax.scan(lambda state, key: (algorithm.step(key, state)[0], None), algorithm.init(START), keys)
note("a loop that returns nothing", [200], None, has_ess=False)

for name in ["window_adaptation", "staged_adaptation", "window_adaptation_low_rank"]:
    if hasattr(blackjax, name):
        target = fresh()
        (state, parameters), adapted = getattr(blackjax, name)(blackjax.nuts, target).run(keys[0], START, 150)
        note(name, [350], steps_in(adapted.info, scan(blackjax.nuts(target, **parameters).step, state)[1][1]))

sgld = blackjax.sgld(lambda position, batch: batch - position)
jax.lax.scan(lambda position, key: (sgld.step(key, position, 1.0, 0.1),) * 2, START, keys)
note("SGLD in a scan", [200], 200)

position, step = START, jax.jit(blackjax.sgld(lambda position, batch: 2 * batch - position).step)
for key in keys:
    position = step(key, position, 1.0, 0.1)
note("SGLD in Python", [200], 200)

algorithm = blackjax.meanfield_vi(fresh(), optax.sgd(0.1))
scan(algorithm.step, algorithm.init(START))
note("mean-field VI", [200], None, has_ess=False)

blackjax.pathfinder.approximate(keys[0], fresh(), START)

with open("facts.json", "w") as file:
    json.dump(facts, file)
