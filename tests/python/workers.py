"""workers.py SCENARIO START_METHOD: programs whose workers must be able to import them."""

import functools
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import ppamltracer

shared = ppamltracer.Tracer()


def given_a_phase(phase):
    with phase.running():
        time.sleep(0.001)


@shared.create_phase("task")
def decorated(_):
    time.sleep(0.001)


def opens_its_own(_):
    with ppamltracer.Tracer() as tracer:
        given_a_phase(tracer.create_phase("task"))


def busy(phase, started, stop):
    with phase.running():
        started.release()
        while not stop.value:
            given_a_phase(phase.tracer.create_phase("task"))


def log_probability(x, scale):
    with open(os.environ["PROGRESS"], "ab") as count:
        count.write(b".")
    return -0.5 * float(x @ x) / scale


def pool(context, function):
    with shared, shared.create_phase("parent").running(), context.Pool(4) as workers:
        workers.map(function, [shared.create_phase("task")] * 20, chunksize=1)


def executor(context):
    with ProcessPoolExecutor(4, mp_context=context) as workers:
        # The workers exist before the tracer is opened.
        workers.submit(int).result()
        with ppamltracer.Tracer() as tracer, tracer.create_phase("parent").running():
            list(workers.map(given_a_phase, [tracer.create_phase("task")] * 20))


level = shared.create_counter("level")


def every_event(number, tracer=shared):
    # A worker's first event in a new run is of each kind in turn.
    events = [
        lambda: decorated(0) if tracer is shared else given_a_phase(tracer.create_phase("task")),
        lambda: tracer.create_phase("inner").begin(number=number).end(),
        lambda: tracer.create_phase("past").record(time.perf_counter(), time.perf_counter()),
        lambda: (level if tracer is shared else tracer.create_counter("level")).sample(number),
        lambda: tracer.name_lane(f"worker {os.getpid()}"),
    ]
    for index in range(len(events)):
        events[(number + index) % len(events)]()


def three_runs(workers, tracer, *more):
    for count in [20, 7, 3]:
        with tracer:
            workers().starmap(every_event, [(number, *more) for number in range(count)], chunksize=1)
        print(ppamltracer.load("t")["task"].calls)


def lasting_pool(context):
    with context.Pool(4) as workers:
        three_runs(lambda: workers, shared)


def pool_from_the_first_run(context):
    workers = functools.cache(lambda: context.Pool(4))
    three_runs(workers, shared)
    workers().terminate()


def lasting_pool_given_phases(context):
    with context.Pool(4) as workers:
        tracer = ppamltracer.Tracer()
        three_runs(lambda: workers, tracer, tracer)


def idle_during_a_run(context):
    with context.Pool(1) as workers:
        with shared:
            workers.map(decorated, range(5))
        shared.open().close()
        workers.map(decorated, range(1))


def kills(context):
    started, stop = context.Semaphore(0), context.RawValue("b", 0)
    with shared:
        workers = [context.Process(target=busy, args=(shared.create_phase("busy"), started, stop)) for _ in range(4)]
        for worker in workers:
            worker.start()
            started.acquire()
        workers[0].terminate()
        workers[1].kill()
        for worker in workers:
            stop.value = worker in workers[2:]
            worker.join()
    print(workers[0].pid, workers[1].pid)


def ensemble(context):
    import emcee
    import numpy

    with shared, context.Pool(2) as workers:
        function = ppamltracer.emcee.LogProbability(shared, log_probability)
        sampler = emcee.EnsembleSampler(8, 2, function, args=[2.0], pool=workers)
        sampler.run_mcmc(numpy.random.default_rng(0).normal(size=(8, 2)), 25)
    print(sampler.nwalkers * (sampler.iteration + 1))


if __name__ == "__main__":
    scenario, context = globals()[sys.argv[1]], multiprocessing.get_context(sys.argv[2])
    if scenario in (given_a_phase, decorated, opens_its_own):
        pool(context, scenario)
    else:
        scenario(context)
