"""with_blackjax.py LOOP: adapts, samples in one of the usual loops, and notes what BlackJAX says of the run."""

import json
import sys

import blackjax
import jax
import numpy
from jax import jit

random = numpy.random.default_rng(0)
x = random.normal(size=(20_000, 5))
y = x @ numpy.arange(5) + random.normal(size=len(x))
compilations = []
jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: compilations.append(event))


def log_density(slopes):
    return -((y - x @ slopes) ** 2).sum() / 2


(state, parameters), warm_up = blackjax.window_adaptation(blackjax.nuts, log_density).run(
    jax.random.key(0), jax.numpy.zeros(5), 500
)
kernel, keys = blackjax.nuts(log_density, **parameters), jax.random.split(jax.random.key(1), 1000)


def scan(state, keys):
    def one_step(state, key):
        state, info = kernel.step(key, state)
        return state, (state.position if sys.argv[1] == "positions" else state, info)

    return jax.lax.scan(one_step, state, keys)[1]


if sys.argv[1] == "python":
    step, history = jit(kernel.step), []
    for key in keys:
        state, info = step(key, state)
        history.append((state, info))
    states, infos = jax.tree.map(lambda *values: numpy.stack(values), *history)
elif sys.argv[1] == "helper":
    _, (states, infos) = blackjax.util.run_inference_algorithm(keys[0], kernel, len(keys), state)
elif sys.argv[1] == "vmap":
    states, infos = jax.vmap(scan, in_axes=(None, 0))(state, keys.reshape(2, -1))
else:
    states, infos = (jit(scan) if sys.argv[1] == "jit" else scan)(state, keys)

facts = {
    "draws": numpy.asarray(getattr(states, "position", states)).tobytes().hex(),
    "gradients": sum(int(numpy.asarray(it.num_integration_steps).sum()) for it in [warm_up.info, infos]),
    "divergences": int(numpy.asarray(infos.is_divergent).sum()),
    "compilations": compilations.count("/jax/core/compile/backend_compile_duration"),
}
with open("facts.json", "w") as file:
    json.dump(facts, file)
