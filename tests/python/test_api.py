"""The installed Python package in one thread."""

import contextlib
import copy
import gc
import inspect
import math
import pickle
import sys
import time
import weakref
from pathlib import Path

import numpy
import ppamltracer
import pytest
from ppamltracer import ClosedError, InvalidArgumentError, Phase, Tracer, load
from support import MS, THREE_FILES, files, limited, run, summary, whole


@pytest.mark.parametrize("base", [None, "t", b"t", Path("t"), "t.otf"], ids=repr)
def test_a_2014_program(base):
    def fibonacci(phase, n):
        with phase.running():
            return n if n < 2 else fibonacci(phase, n - 1) + fibonacci(phase, n - 2)

    tracer = Tracer(report_name_base=base)
    assert files() == []
    for _ in range(2):
        with tracer as entered, tracer.create_phase("fibonacci") as phase, Phase(tracer, b"by hand") as other:
            assert entered is tracer and fibonacci(phase, 10) == 55
            other._start()
            other._stop()
        assert whole().calls == {"fibonacci": 177, "by hand": 1} and files() == THREE_FILES


def test_the_exception_tree_pickles_and_explains_itself():
    writer = "Initialization PhaseDefinition Entry Exit Close Resolution ProcessDefinition"
    tree = {
        "TracerError": ["ConfigurationError", "OTFError", "TimingError", "ClosedError", "ReadError"],
        "ConfigurationError": ["UndefinedTracerBasePathError"],
        "OTFError": ["OTFManagerError", "OTFWriterError"],
        "OTFManagerError": ["OTFManagerInitializationError"],
        "OTFWriterError": [f"OTFWriter{name}Error" for name in writer.split()],
        "TimingError": ["ClockAcquisitionError"],
    }
    for parent, children in tree.items():
        for child in (getattr(ppamltracer, name) for name in children):
            assert child.__bases__ == (getattr(ppamltracer, parent),) and len(str(child())) > 10
            again = pickle.loads(pickle.dumps(child("why")))
            assert (type(again), str(again)) == (child, "why")
    assert ppamltracer.TracerError.__bases__ == (Exception,)
    assert ppamltracer.UnwrappedCErrorWarning.__bases__ == (Warning,)


def test_opening_says_what_went_wrong(monkeypatch):
    with pytest.raises(ppamltracer.OTFWriterInitializationError, match="missing/t.0.def: No such file"):
        Tracer("missing/t").open()
    with pytest.raises(ppamltracer.OTFWriterInitializationError, match="no name"):
        Tracer("").open()
    with pytest.raises(ValueError, match="resolution"):
        Tracer(resolution="ms")
    monkeypatch.setenv("PPAMLTRACER_RESOLUTION", "ms")
    with pytest.raises(ppamltracer.ConfigurationError, match="PPAMLTRACER_RESOLUTION"):
        Tracer().open()
    monkeypatch.delenv("PPAMLTRACER_TRACE_BASE")
    with pytest.raises(ppamltracer.UndefinedTracerBasePathError):
        Tracer().open()


class Prefixed(Tracer):
    def __init__(self, prefix, base):
        super().__init__(base)
        self.prefix = prefix

    def create_phase(self, name):
        return Counting(self.prefix + name, self)


class Counting(Phase):
    def __init__(self, name, tracer):
        Phase.__init__(self, tracer, name)
        self.starts = 0

    def _start(self):
        self.starts += 1
        super()._start()


def test_subclasses_keep_their_own_arguments_overrides_and_attributes():
    with Prefixed("my ", "t") as tracer, tracer.create_phase("step") as phase:
        with phase.running():
            pass
        with pickle.loads(pickle.dumps(Phase(tracer, "plain").running(n=1))):
            twin = pickle.loads(pickle.dumps(phase))
        with twin.running():
            pass
    assert (phase.starts, twin.starts, twin.tracer.prefix) == (1, 2, "my ")
    assert whole().calls == {"my step": 2, "plain": 1}


def test_2014_subclasses_may_use_the_names_that_are_new():
    class Closing(Tracer):
        def close(self):
            self.is_open = False
            self.__exit__(None, None, None)

    class Stopwatch(Phase):
        def __init__(self, tracer, name):
            super().__init__(tracer, f"model.{name}")
            self.name, self._running = name, None

        def start(self):
            self._running = self.running()
            self._running.__enter__()

        def stop(self):
            self._running.__exit__(None, None, None)

    tracer = Closing().__enter__()
    with Stopwatch(tracer, "step") as phase:
        phase.start()
        phase.stop()
    tracer.close()
    assert whole().calls == {"model.step": 1} and files() == THREE_FILES


def test_closing_inside_a_call_does_not_hide_its_outcome():
    tracer = Tracer().open()
    phase = tracer.create_phase("step")
    with pytest.raises(KeyError), phase.running(), phase.running(n=1), phase.begin():
        tracer.close()
        raise KeyError
    assert whole().phase("step")["unfinished"] == 3


def test_a_phase_may_be_entered_twice_and_deep_copied():
    phase = Tracer().create_phase("step")
    twin = copy.deepcopy(phase)
    with phase.tracer, phase, twin.running():
        with phase:
            phase.start()
        phase.stop()
    assert whole().calls == {"step": 2}


def test_use_outside_the_lifetime_is_a_clear_error():
    tracer = Tracer()
    early = tracer.create_phase("early")
    with pytest.raises(ClosedError, match="'early'.*has not been opened"):
        early.start()
    with tracer:
        with tracer.create_phase("brief") as brief:
            pass
        with pytest.raises(ClosedError, match="`with` block has ended"), brief.running():
            pass
        span = early.begin()
        early.start()
    tracer.close()
    for use in [early.start, early.stop, early.begin, span.end, tracer.flush, lambda: early.record(1, 2)]:
        with pytest.raises(ClosedError, match="closed"):
            use()
    assert whole().phase("early")["unfinished"] == 2
    with tracer, early.running():
        pass
    assert whole().calls == {"early": 1}


class Overriding(Phase):
    def _stop(self):
        super()._stop()


@pytest.mark.parametrize(("kind", "values"), [(Phase, {}), (Phase, {"depth": 1}), (Overriding, {})])
def test_a_call_that_outlives_its_phases_block_still_ends(kind, values):
    with Tracer() as tracer, contextlib.ExitStack() as later, kind(tracer, "brief") as phase:
        later.enter_context(phase.running(**values))
    result = whole()
    assert (result.calls, result.phase("brief")["unfinished"], result["unmatched_stops"]) == ({"brief": 1}, 0, 0)


def test_the_first_event_may_come_from_a_finaliser_during_shutdown():
    program = """
import ppamltracer
phase = ppamltracer.Tracer().open().create_phase("last")
class Late:
    def __del__(self, phase=phase):
        try:
            phase.start()
            phase.stop()
        finally:
            print("survived")
late = Late()
"""
    assert run(sys.executable, "-c", program).stdout == "survived\n"


def test_a_with_block_leaves_a_tracer_open_that_it_did_not_open():
    tracer = Tracer().open()
    with tracer.open(), tracer:
        pass
    tracer.flush()
    tracer.close()
    assert files() == THREE_FILES


def test_exceptions_pass_through_and_end_the_call():
    with Tracer() as tracer:
        phase, line = tracer.create_phase("step"), inspect.currentframe().f_lineno
        for timer in [phase.running(), phase.running(n=1), phase.begin()]:
            with pytest.raises(KeyboardInterrupt), timer:
                raise KeyboardInterrupt
    figures = load("t")["step"]
    assert (figures.calls, figures.unfinished, figures.file, figures.line) == (3, 0, __file__, line)


def test_crossed_and_extra_stops():
    with Tracer() as tracer:
        a, b = tracer.create_phase("a"), tracer.create_phase("b")
        a.start()
        b.start()
        for _ in range(8):
            a.stop()
        time.sleep(0.01)
        b.stop()
    result = whole()
    assert (result.calls, result["unmatched_stops"]) == ({"a": 1, "b": 1}, 7) and result.phase("b")["min_ns"] >= 10 * MS


def test_values_of_every_kind():
    given = [3, True, numpy.int8(-2), 2**70, 0.5, numpy.float32(1.5), -math.inf, "é\n", b"raw"]
    with Tracer() as tracer:
        phase = tracer.create_phase("step")
        for value in given:
            with phase.running(value=value):
                pass
        phase.start(self=1, value=0)
        phase.stop(value=7)
        phase.begin(lane="side", first=1).end(last=2)
        with pytest.raises(TypeError, match="'value' must be a number or a string"):
            phase.start(value=None)
        with pytest.raises(TypeError, match="by keyword"):
            phase.running(3)
        for refused, error in [([], TypeError), ("x" * 257, InvalidArgumentError)]:
            phase.start()
            with pytest.raises(error):
                phase.stop(value=refused)
        counter = tracer.create_counter("energy")
        for value in [1, numpy.float32(2), math.nan]:
            counter.sample(value)
    profile = load("t")
    calls = sorted(profile.calls(), key=lambda call: call.lane)
    expected = [{"value": value} for value in [3, 1, -2, 2.0**70, 0.5, 1.5, -math.inf, "é\n", "raw"]]
    assert [call.values for call in calls] == [*expected, {"self": 1, "value": 7}, {}, {}, {"first": 1, "last": 2}]
    assert calls[-1].lane == "side" and not any(call.unfinished for call in calls)
    assert profile.counters["energy"].mean == 1.5 and math.isnan(profile.counters["energy"].last)
    whole()


def test_finished_calls_from_both_clocks_land_in_the_right_place():
    with Tracer() as tracer:
        phase = tracer.create_phase("step")
        before, now, after = time.time_ns(), time.perf_counter(), time.time_ns()
        phase.record(now - 3, now - 2, lane="perf_counter")
        phase.record(before / 1e9 - 3, before / 1e9 - 2, lane="epoch", clock="epoch", n=1)
        phase.record_ns(before - 3 * 10**9, before - 2 * 10**9, clock="epoch")
        for start, end in [(now, now - 1), (-1, 0), (math.nan, now), (now, math.inf), (time.time(), time.time())]:
            with pytest.raises(InvalidArgumentError):
                phase.record(start, end)
    calls = load("t").calls()
    assert sorted(call.lane for call in calls) == ["epoch", "perf_counter", "recorded"]
    for call in calls:
        assert before - MS <= call.start_ns + 3 * 10**9 <= after + MS and abs(call.duration_ns - 10**9) <= 1000
    whole()


def test_decorated_functions_and_methods_keep_their_identity():
    tracer = Tracer()

    class Model:
        @tracer.traced
        def method(self, x: int = 1):
            """Doubles."""
            return 2 * x

        @tracer.create_phase("class")
        @classmethod
        def made(cls):
            return cls

        @staticmethod
        @tracer.create_phase("static").running(n=1)
        def fixed():
            return 5

    with tracer:
        assert (Model().method(x=4), Model.made(), Model().fixed()) == (8, Model, 5)
    assert (Model.method.__doc__, str(inspect.signature(Model.method))) == ("Doubles.", "(self, x: int = 1)")
    assert whole().calls == {Model.method.__qualname__: 1, "class": 1, "static": 1}


def test_a_generators_work_is_timed_and_its_protocol_kept():
    with Tracer() as tracer:

        @tracer.create_phase("generator")
        def echo():
            time.sleep(0.02)
            try:
                yield (yield "first")
            except KeyError:
                yield "caught"
            return "done"

        generator = echo()
        assert inspect.isgeneratorfunction(echo) and summary().calls == {}
        assert next(generator) == "first"
        with tracer.create_phase("consumer").running():
            assert generator.send("sent") == "sent"
        assert generator.throw(KeyError()) == "caught"
        with pytest.raises(StopIteration, match="done"):
            next(generator)
        with contextlib.closing(echo()) as abandoned:
            next(abandoned)
    result = whole("t", "--tree")
    assert result.calls == {"generator": 5, "consumer": 1} and result.phase("generator")["total_ns"] >= 40 * MS
    assert {node["name"] for node in result["tree"]} == {"generator", "consumer"}


def test_a_disabled_tracer_accepts_everything(monkeypatch):
    monkeypatch.delenv("PPAMLTRACER_TRACE_BASE")
    with Tracer(enabled=False) as tracer:
        phase = pickle.loads(pickle.dumps(tracer.create_phase("step")))
        with phase.running(), phase.running(n=1), phase.begin():
            phase.record(1, 2)
            tracer.create_counter("c").sample(1)
            tracer.name_lane("lane")
    assert files() == []


def test_phases_are_collected_and_calls_leak_nothing():
    with Tracer() as tracer:
        phase = tracer.create_phase("step")
        counts = sys.getrefcount(phase), sys.getrefcount(phase.running()), sys.getallocatedblocks()
        for i in range(20_000):
            with phase.running(), phase.running(i=i, text="x"):
                pass
        assert (sys.getrefcount(phase), sys.getrefcount(phase.running())) == counts[:2]
        assert sys.getallocatedblocks() < counts[2] + 1000
        reference = weakref.ref(phase)
        del phase
        gc.collect()
        assert reference() is None


def test_lost_events_raise_and_closing_counts_them():
    script = """if True:
        import ppamltracer
        tracer = ppamltracer.Tracer().open()
        phase, lost = tracer.create_phase("step"), 0
        for _ in range(300_000):
            try: phase.start()
            except ppamltracer.OTFWriterEntryError: lost += 1
            try: phase.stop()
            except ppamltracer.OTFWriterExitError: lost += 1
        try: tracer.close()
        except ppamltracer.OTFWriterCloseError as error: print(lost, error)
    """
    lost, message = run(*limited("-f 600", sys.executable, "-c", script)).stdout.split(" ", 1)
    assert message.startswith(f"{lost} events were lost") and summary()["lost_events"] == int(lost)


@pytest.mark.parametrize(("ending", "code"), [("pass", 0), ("os.kill(os.getpid(), 9)", -9)])
def test_a_program_that_never_closes_loses_nothing(ending, code):
    script = f"import os, ppamltracer; ppamltracer.Tracer().open().create_phase('step').start(); {ending}"
    run(sys.executable, "-c", script, code=code)
    profile = load("t")
    assert (profile["step"].unfinished, profile.complete) == (1, code == 0)


def test_importing_and_recording_pull_in_nothing_heavy():
    script = "import sys, ppamltracer; ppamltracer.Tracer().open().create_phase('a').start(); print(*sys.modules)"
    loaded = set(run(sys.executable, "-c", script).stdout.split())
    loaded -= set(run(sys.executable, "-c", "import sys; print(*sys.modules)").stdout.split())
    assert not loaded & {"asyncio", "typing", "inspect", "json", "threading", "multiprocessing"}


def test_a_start_that_raises_at_the_depth_limit_takes_no_later_stop():
    with pytest.raises(ppamltracer.OTFWriterCloseError, match="1 events were lost"), Tracer() as tracer:
        phase = tracer.create_phase("a")
        for _ in range(2**20):
            phase.start()
        with pytest.raises(ppamltracer.OTFWriterEntryError), phase.running():
            pass
        for _ in range(2**20):
            phase.stop()
    assert load("t")["a"].unfinished == 0


def test_values_are_the_same_the_first_time_and_later_and_in_another_trace():
    numbers = [3, -(2**63), 2**63, True, 0.5, math.inf, numpy.int8(4), "text"]
    tracer = Tracer("t")
    phase = tracer.create_phase("step")
    block = phase.running(first=1, n=2)
    for keys in [["n", "first"], ["first", "n"]]:
        with tracer:
            tracer.create_phase("other").start(**dict.fromkeys(keys, 0))
            for number in numbers * 2:
                with phase.running(n=number):
                    phase.start(**{f"k{i}": i for i in range(8)})
                    phase.stop(n=number)
            with block, block:
                pass
        calls = [call.values for call in load("t").calls() if call.phase == "step"]
        assert [values["n"] for values in calls] == [n for n in numbers * 2 for _ in "io"] + [2, 2]
        assert [len(values) for values in calls] == [1, 9] * 16 + [2, 2]


def test_a_counter_takes_what_float_takes():
    with Tracer() as tracer:
        counter = tracer.create_counter("c")
        for value in [1, 2.0, True, "4", numpy.float32(5), 2**70]:
            counter.sample(value)
        counter.sample(value=-1)
        for arguments, keywords in [((), {}), ((1, 2), {}), ((), {"other": 1}), ((None,), {})]:
            with pytest.raises(TypeError):
                counter.sample(*arguments, **keywords)
    (row,) = summary()["counters"]
    assert (row["samples"], row["max"], row["last"]) == (7, 2.0**70, -1)


def test_a_decorated_function_takes_its_arguments_as_before():
    def plain(running, function, /, timed, last=[]):  # noqa: B006
        return running, function, timed, last

    with Tracer() as tracer:
        decorated = tracer.create_phase("step")(plain)
        assert inspect.isfunction(decorated) and inspect.signature(decorated) == inspect.signature(plain)
        assert decorated(1, 2, timed=3)[3] is plain.__defaults__[0] and decorated(1, 2, 3, last=4) == (1, 2, 3, 4)
        for arguments, keywords in [((1,), {"function": 2, "timed": 3}), ((1, 2), {}), ((1, 2, 3, 4, 5), {})]:
            with pytest.raises(TypeError, match="plain"):
                decorated(*arguments, **keywords)
        assert tracer.create_phase("step")(lambda: 7)() == 7
    assert whole().calls == {"step": 3}


def test_record_takes_a_perf_counter_that_starts_with_the_process():
    script = """if True:
        import sys, time
        real, began = time.perf_counter_ns, time.perf_counter_ns()
        time.perf_counter_ns = lambda: real() - began
        # On Linux the two are known to be one clock.
        platform, sys.platform = sys.platform, "darwin"
        import ppamltracer
        sys.platform = platform
        with ppamltracer.Tracer() as tracer, tracer.create_phase("outer").running():
            tracer.create_phase("recorded").record_ns(time.perf_counter_ns(), time.perf_counter_ns())
    """
    run(sys.executable, "-c", script)
    starts = [call.start_ns for call in ppamltracer.load("t").calls()]
    assert max(starts) - min(starts) < 10**9
