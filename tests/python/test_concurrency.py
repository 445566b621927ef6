"""Threads, asyncio, worker processes, Dask and a notebook's kernel."""

import asyncio
import contextlib
import fcntl
import inspect
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from ppamltracer import Tracer, TracerError, load
from support import MS, assert_two_overlapping_calls, checked, files, run, summary, whole

WORKERS = Path(__file__).with_name("workers.py")
START_METHODS = ["fork", "forkserver", "spawn"]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_threads_share_a_phase_and_may_stop_each_others_calls():
    with Tracer() as tracer, ThreadPoolExecutor(4) as pool:
        phase, handed_over = tracer.create_phase("step"), tracer.create_phase("handed over")

        def work(chain):
            tracer.name_lane(f"chain {chain}")
            for _ in range(50_000):
                with phase.running():
                    pass

        list(pool.map(work, range(4)))
        for _ in range(100):
            handed_over.start()
            pool.submit(handed_over.stop).result()
            pool.submit(handed_over.begin().end).result()
    result = whole("t", "--by", "lane")
    assert result.calls == {"step": 200_000, "handed over": 200} and not result.warnings("unfinished")
    assert [result.lane_calls[f"chain {chain}"] for chain in range(4)] == [50_000] * 4


def test_two_tasks_overlap_and_keep_their_own_durations():
    async def task(phase, delay, length):
        await asyncio.sleep(delay)
        with phase.running():
            await asyncio.sleep(length)

    async def main(phase):
        await asyncio.gather(task(phase, 0, 0.101), task(phase, 0.05, 0.301))

    with Tracer() as tracer:
        asyncio.run(main(tracer.create_phase("step")))
    assert_two_overlapping_calls("step")


def test_coroutines_and_async_generators_are_timed_while_they_work():
    tracer = Tracer()

    @tracer.create_phase("stream")
    async def stream():
        await asyncio.sleep(0.01)
        yield (yield 1)

    @tracer.create_phase("request")
    async def request(number):
        if number < 2:
            tracer.name_lane(f"request {number}")
        items = stream()
        return await items.__anext__() + await items.asend(number) + len([item async for item in items])

    async def main():
        return await asyncio.gather(*map(request, range(1000)))

    assert inspect.iscoroutinefunction(request) and inspect.isasyncgenfunction(stream)
    with tracer:
        assert asyncio.run(main()) == list(range(1, 1001))
    result = whole("t", "--by", "lane")
    assert result.calls == {"request": 1000, "stream": 3000} and result["unmatched_stops"] == 0
    assert result.phase("request")["min_ns"] >= 9 * MS and result.lane_calls["request 1"] == 3


def test_tasks_are_noticed_when_asyncio_is_imported_late():
    script = """if True:
        import ppamltracer
        with ppamltracer.Tracer() as tracer:
            phase = tracer.create_phase("step")
            with phase.running():
                import asyncio
                async def task():
                    with phase.running():
                        await asyncio.sleep(0.01)
                async def main():
                    await asyncio.gather(task(), task())
                asyncio.run(main())
    """
    run(sys.executable, "-c", script)
    assert whole()["lane_count"] == 3


OVERLAPPING = {
    "gevent": "import gevent; gevent.joinall([gevent.spawn(work, gevent.sleep, *times) for times in TIMES])",
    "patched gevent": "import gevent.monkey; gevent.monkey.patch_all(); import threading, time\n"
    "threads = [threading.Thread(target=work, args=(time.sleep, *times)) for times in TIMES]\n"
    "[thread.start() for thread in threads], [thread.join() for thread in threads]",
    "gevent in a task": "import asyncio, gevent\n"
    "async def cell(): gevent.joinall([gevent.spawn(work, gevent.sleep, *times) for times in TIMES])\n"
    "asyncio.run(cell())",
    "Trio": "import trio\n"
    "async def task(delay, length):\n"
    "    await trio.sleep(delay)\n"
    "    tracer.name_lane(str(delay))\n"
    "    with phase.running(): await trio.sleep(length)\n"
    "async def main():\n"
    "    async with trio.open_nursery() as nursery: [nursery.start_soon(task, *times) for times in TIMES]\n"
    "trio.run(main)",
}


@pytest.mark.parametrize("scheduler", OVERLAPPING)
def test_greenlets_and_trios_tasks_keep_their_own_durations(scheduler):
    script = """if True:
        import ppamltracer
        TIMES = [(0, 0.105), (0.05, 0.305)]
        tracer = ppamltracer.Tracer().open()
        phase, on_thread = tracer.create_phase("step"), tracer.create_phase("on the thread")
        on_thread.start()
        def work(sleep, delay, length):
            sleep(delay)
            tracer.name_lane(str(delay))
            with phase.running():
                sleep(length)
    \n"""
    run(sys.executable, "-c", f"{script}{OVERLAPPING[scheduler]}\nwith on_thread.running(): on_thread.stop()")
    assert_two_overlapping_calls("step")
    assert summary("t", "--by", "lane").lane_calls == {"main": 2, "0": 1, "0.05": 1}


def test_a_call_that_a_dead_task_left_open_encloses_none_of_a_later_task():
    async def main(leaked, later):
        async def leak():
            leaked.start()

        async def work():
            with later.running():
                pass

        for task in [leak, work] * 20:
            await asyncio.create_task(task())
            await asyncio.sleep(0)

    with Tracer() as tracer:
        asyncio.run(main(tracer.create_phase("leaked"), tracer.create_phase("later")))
    assert [call.level for call in load("t").calls()] == [0] * 40


@pytest.mark.parametrize("action", ["open", "close"])
def test_other_threads_run_while_the_tracer_waits_for_a_file(action):
    tracer = Tracer().open()
    with open("t.0.def") as definitions:
        fcntl.flock(definitions, fcntl.LOCK_EX)
        other = Tracer()
        waiter = threading.Thread(target=other.open if action == "open" else tracer.close)
        waiter.start()
        time.sleep(0.2)
        assert waiter.is_alive()
    waiter.join()
    other.close()
    tracer.close()
    whole()


@pytest.mark.parametrize("method", START_METHODS)
@pytest.mark.parametrize("scenario", ["given_a_phase", "decorated", "opens_its_own", "executor"])
def test_worker_processes_join_the_trace(scenario, method):
    assert run(sys.executable, WORKERS, scenario, method).stderr == ""
    assert summary().calls == {"task": 20, "parent": 1}
    run("ppamltracer", "recover", "t")
    assert whole().calls == {"task": 20, "parent": 1}


@pytest.mark.parametrize("method", START_METHODS)
@pytest.mark.parametrize("scenario", ["lasting_pool", "pool_from_the_first_run", "lasting_pool_given_phases"])
def test_a_pool_that_outlives_a_run_records_into_the_next(scenario, method):
    done = run(sys.executable, WORKERS, scenario, method)
    assert (done.stdout.split(), done.stderr) == (["20", "7", "3"], "")
    run("ppamltracer", "recover", "t")
    assert whole().calls == {"task": 3, "inner": 3, "past": 3} and summary()["counters"][0]["samples"] == 3


def test_a_worker_that_sat_out_a_run_does_not_raise_after_it():
    run(sys.executable, WORKERS, "idle_during_a_run", "fork")
    assert summary().calls == {"task": 1}


@pytest.mark.parametrize("method", START_METHODS)
def test_terminated_and_killed_workers_are_flagged(method):
    victims = run(sys.executable, WORKERS, "kills", method).stdout.split()
    result = checked()
    assert (result.calls["busy"], result.phase("busy")["unfinished"], result["complete"]) == (4, 2, False)
    assert all(f"pid {pid}" in result.warnings("unclosed") for pid in victims)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_emcee_with_a_pool_records_each_evaluation(method):
    expected = int(run(sys.executable, WORKERS, "ensemble", method).stdout)
    assert whole().calls == {"log-probability": expected} and os.path.getsize(os.environ["PROGRESS"]) == expected


def test_dask_workers_join_each_run_and_let_go_of_it():
    from distributed import Client, LocalCluster

    def task(number, phase):
        with phase.running(number=number):
            time.sleep(0.005)

    cluster = LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        for count in [20, 7]:
            with Tracer() as tracer:
                client.gather(client.map(task, range(count), phase=tracer.create_phase("task"), pure=False))
            assert load("t")["task"].calls == count
            wait_until(lambda: load("t").complete)
            assert whole().calls == {"task": count}
            assert not [name for name in files() if name.endswith((".side", ".alive"))]


def test_a_notebook_survives_an_interrupt_and_a_second_opening():
    from jupyter_client.manager import KernelManager

    manager = KernelManager(transport="ipc", ip=str(Path("../kernel").absolute()))
    manager.start_kernel()
    client = manager.client()
    client.start_channels()

    def cell(code):
        outputs = []

        def take(message):
            outputs.append(message["content"])
            if message["content"].get("text") == "inside\n":
                manager.interrupt_kernel()

        return {**client.execute_interactive(code, output_hook=take, timeout=60)["content"], "outputs": outputs}

    try:
        client.wait_for_ready(timeout=60)
        opening = "import ppamltracer, time\ntracer = ppamltracer.Tracer('t').open()"
        cell(opening + "\nstep = tracer.create_phase('step')\nacross = tracer.create_phase('across')\nacross.start()")
        interrupted = cell("with step.running():\n print('inside', flush=True, end='\\n')\n time.sleep(100)")
        assert interrupted["ename"] == "KeyboardInterrupt"
        cell("with tracer: across.stop()")
        result = summary()
        assert result.calls == {"step": 1, "across": 1} and not result.warnings("unfinished")
        assert result.phase("step")["cpu_ns"] is not None

        assert cell(opening)["status"] == "ok"
        stale = cell("step.start()")
        assert stale["ename"] == "ClosedError" and "'step'" in stale["evalue"] and "has been closed" in stale["evalue"]
        shown = cell("with tracer.create_phase('new').running(): pass\ntracer.close()\nppamltracer.load('t')")
        assert "<table>" in next(output["data"]["text/html"] for output in shown["outputs"] if "data" in output)
        assert whole().calls == {"new": 1}
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_a_phase_that_is_first_used_while_its_tracer_closes_works_in_the_next_run():
    tracer = Tracer()

    def use(phase):
        with contextlib.suppress(TracerError):
            phase.start()

    for _ in range(200):
        phase = tracer.open().create_phase("a")
        thread = threading.Thread(target=use, args=(phase,))
        thread.start()
        tracer.close()
        thread.join()
        with tracer, phase.running():
            pass
    assert whole().calls == {"a": 1}
