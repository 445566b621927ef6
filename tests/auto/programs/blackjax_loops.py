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

target = fresh()


@jax.jit
def both_stages(key):
    (state, parameters), adapted = blackjax.window_adaptation(blackjax.nuts, target).run(key, START, 200)
    return adapted, scan(blackjax.nuts(target, **parameters).step, state)[1]


adapted, (_, info) = jax.vmap(both_stages)(keys[:2])
note("both stages in one jit", [400] * 2, steps_in(adapted.info, info))

target = fresh()
for name, length in [("a pilot run", 20), ("the long run", 200)]:
    (state, parameters), adapted = blackjax.window_adaptation(blackjax.nuts, target).run(keys[0], START, 150)
    info = scan(blackjax.nuts(target, **parameters).step, state, keys[:length])[1][1]
    note(name, [150 + length], steps_in(adapted.info, info))

algorithm, key, infos = nuts(), keys[0], []


def carrying_its_key(carried, _):
    key, own = jax.random.split(carried[0])
    state, info = algorithm.step(own, carried[1])
    return (key, state), (state, info)


for chain in range(2):
    (key, _), (_, info) = jax.lax.scan(carrying_its_key, (key, algorithm.init(START + chain)), length=200)
    infos.append(info)
note("chains that share only a key", [200] * 2, steps_in(*infos))


def of_data(data, length):
    algorithm = blackjax.nuts(functools.partial(density, data), 0.7, jnp.ones(2))
    return scan(algorithm.step, algorithm.init(START), keys[:length])[1]


whole, data = jax.jit(of_data, static_argnames="length"), jnp.ones((3, 2))
note("the first data", [100], steps_in(whole(data, 100)[1]))
note("other data", [100], steps_in(whole(data + 1, 100)[1]))
runs = [whole(data, 200)[1], jax.jit(of_data, static_argnames="length")(data, 200)[1]]
note("another length, and a second jit", [200] * 2, steps_in(*runs))
note("other data for each chain", [50] * 2, steps_in(jax.vmap(whole, [0, None])(data[:2], 50)[1]), has_ess=False)


class Model:
    def __call__(self, position):
        return density(self.centre, position)


model = Model()
for model.centre in [-1.0, -2.0]:
    algorithm = blackjax.nuts(model, 0.7, jnp.ones(2))
    note(f"an object at {model.centre}", [200], steps_in(scan(algorithm.step, algorithm.init(START))[1][1]))

position, infos = START, []
for key in keys[:6]:
    algorithm = blackjax.hmc(functools.partial(density, position / 2), 0.7, jnp.ones(2), 2)
    state, info = algorithm.step(key, algorithm.init(position))
    position, infos = state.position, [*infos, info]
note("a density that changes with each step", [6], steps_in(*infos))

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
