//! Random programs, run on real threads with an injected clock, against a simple model.

mod worker;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ppamltracer_analysis::{Datum, Detail, Name, Summary, Trace, TreeNode, merge};
use ppamltracer_core::{Clock, Interval, Options, Phase, Resolution, Span};
use worker::Worker;

const PHASES: usize = 4;
const THREADS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Caller {
    /// Never used again once its thread has ended.
    Thread(usize),
    Task(u64),
    Span,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Call {
    start: u64,
    end: u64,
    phase: usize,
    own: u64,
    unfinished: bool,
    value: Option<i64>,
}

#[derive(Default)]
struct Model {
    /// Each lane's caller, whether that caller still starts calls there, and its open calls.
    lanes: Vec<(Caller, bool, Vec<Call>)>,
    done: Vec<Call>,
    totals: [u64; PHASES],
    unmatched: u64,
    now: u64,
}

impl Model {
    fn wait(&mut self, ticks: u64) {
        self.now += ticks;
        for (_, _, open) in &mut self.lanes {
            open.last_mut().into_iter().for_each(|innermost| innermost.own += ticks);
            for phase in (0..PHASES).filter(|&phase| open.iter().any(|call| call.phase == phase)) {
                self.totals[phase] += ticks;
            }
        }
    }

    fn start(&mut self, caller: Caller, phase: usize, value: Option<i64>) -> usize {
        let current = self.lanes.iter().position(|lane| lane.0 == caller && lane.1 && caller != Caller::Span);
        let lane = current.unwrap_or_else(|| {
            self.lanes.push((caller, true, Vec::new()));
            self.lanes.len() - 1
        });
        self.lanes[lane].2.push(Call { start: self.now, end: 0, phase, own: 0, unfinished: false, value });
        lane
    }

    fn leave_lane(&mut self, caller: Caller) {
        self.lanes.iter_mut().filter(|lane| lane.0 == caller).for_each(|lane| lane.1 = false);
    }

    fn stop(&mut self, caller: Caller, phase: usize, value: Option<i64>) {
        let open =
            self.lanes.iter().enumerate().filter(|(_, lane)| lane.0 != Caller::Span).flat_map(|(index, lane)| {
                let calls = lane.2.iter().enumerate().filter(|(_, call)| call.phase == phase);
                calls.map(move |(depth, call)| (lane.0 == caller, lane.0 == caller && lane.1, call.start, index, depth))
            });
        match open.max() {
            Some((.., lane, depth)) => self.end(lane, depth, value),
            None => self.unmatched += 1,
        }
    }

    fn end(&mut self, lane: usize, depth: usize, value: Option<i64>) {
        let call = self.lanes[lane].2.remove(depth);
        self.done.push(Call { end: self.now, value: value.or(call.value), ..call });
    }

    fn calls(&self) -> Vec<Call> {
        let open = self.lanes.iter().flat_map(|lane| &lane.2);
        let open = open.map(|call| Call { end: self.now, unfinished: true, ..call.clone() });
        let mut calls: Vec<Call> = self.done.iter().cloned().chain(open).collect();
        calls.sort();
        calls
    }
}

fn read_calls(trace: &Trace, tick_ns: u64) -> Vec<Call> {
    let mut calls = Vec::new();
    let visit = |call: ppamltracer_analysis::Call| {
        calls.push(Call {
            start: call.start_ns / tick_ns,
            end: (call.start_ns + call.duration_ns) / tick_ns,
            phase: call.phase.to_string().parse().unwrap(),
            own: call.self_ns.unwrap() / tick_ns,
            unfinished: call.unfinished,
            value: call.values.first().map(|(_, datum)| if let Datum::Int(int) = datum { *int } else { panic!() }),
        });
    };
    trace.for_each_call(visit).unwrap();
    calls.sort();
    calls
}

fn assert_tree_adds_up(nodes: &[TreeNode], own: &mut BTreeMap<Name, u64>) {
    for node in nodes {
        assert_eq!(node.total_ns, node.self_ns + node.children.iter().map(|child| child.total_ns).sum::<u64>());
        *own.entry(node.name.clone()).or_default() += node.self_ns;
        assert_tree_adds_up(&node.children, own);
    }
}

fn assert_matches(base: &Path, model: &Model, tick_ns: u64) {
    let trace = Trace::open(base).unwrap();
    let calls = model.calls();
    assert_eq!(read_calls(&trace, tick_ns), calls);
    let mut detail = Detail::default();
    detail.tree = true;
    let summary = Summary::of(&trace, &detail).unwrap();
    assert_eq!(summary.unmatched_stops, model.unmatched);
    let mut own_in_tree = BTreeMap::new();
    assert_tree_adds_up(summary.tree.as_ref().unwrap(), &mut own_in_tree);
    let is_pruned = summary.warnings.iter().any(|warning| warning.message.contains("the tree stops"));
    for row in &summary.phases {
        let phase: usize = row.name.to_string().parse().unwrap();
        let calls: Vec<&Call> = calls.iter().filter(|call| call.phase == phase).collect();
        let mut durations: Vec<u64> = calls.iter().map(|call| (call.end - call.start) * tick_ns).collect();
        // Of those that start in one tick, the outermost is the first.
        let first = calls.iter().rposition(|call| call.start == calls[0].start).unwrap();
        assert_eq!((row.calls, row.first_ns), (calls.len() as u64, Some(durations[first])));
        assert_eq!(row.total_ns, model.totals[phase] * tick_ns);
        assert_eq!(row.self_ns, calls.iter().map(|call| call.own * tick_ns).sum::<u64>());
        assert!(is_pruned || row.self_ns == own_in_tree[&row.name]);
        durations.sort();
        let spread = row.durations.unwrap();
        assert_eq!((spread.min_ns, spread.max_ns), (durations[0], durations[durations.len() - 1]));
        assert_eq!(spread.mean_ns, durations.iter().sum::<u64>() / row.calls);
        for (percent, estimate) in [(50, spread.p50_ns), (95, spread.p95_ns), (99, spread.p99_ns)] {
            let exact = durations[(durations.len() * percent).div_ceil(100) - 1];
            assert!(estimate.abs_diff(exact) * 100 <= exact, "p{percent} is {exact}, not {estimate}");
        }
    }
}

/// Returns how many starts were seen to take the quickest path.
fn run_random_program(seed: u64) -> u32 {
    let mut random = fastrand::Rng::with_seed(seed);
    let (resolution, tick_ns) = [(Resolution::Microseconds, 1000), (Resolution::Nanoseconds, 1)][seed as usize % 2];
    let (folder, time) = (tempfile::tempdir().unwrap(), Arc::new(AtomicU64::new(0)));
    let base = folder.path().join("t");
    let tracer = Options::new().base(&base).resolution(resolution).clock(Clock::Manual(time.clone())).open().unwrap();
    let (handle, key) = (*tracer, tracer.key("value").unwrap());
    let phases: Vec<Phase> = (0..PHASES).map(|phase| tracer.phase(phase.to_string()).unwrap()).collect();
    let mut workers: Vec<(usize, Worker)> = (0..THREADS).map(|id| (id, Worker::new())).collect();
    let (mut model, mut spans) = (Model::default(), Vec::<(usize, Span)>::new());
    let mut quick_starts = 0;

    for step in THREADS..random.usize(10..300) {
        model.wait(1 + (random.u64(..100_000) >> random.u32(..17)));
        time.store(model.now * tick_ns, Ordering::Relaxed);
        let (slot, index, task) = (random.usize(..THREADS), random.usize(..PHASES), random.u64(..4));
        let value = random.bool().then(|| random.i64(..) >> random.u32(..64));
        let (phase, values) = (phases[index], Vec::from_iter(value.map(|value| key.int(value))));
        let (thread, worker) = (Caller::Thread(workers[slot].0), &workers[slot].1);
        match random.u32(..23) {
            20 if random.u32(..8) == 0 => {
                // Deep enough for searches to need the index.
                worker.run(move || (0..20).try_for_each(|_| phase.start()));
                (0..20).for_each(|_| _ = model.start(thread, index, None));
            }
            0..=4 | 20 | 21 => {
                let is_quick = worker.run(move || {
                    let is_quick = values.is_empty() && phase.starting(None).record_if_quick();
                    if is_quick { Ok(true) } else { phase.start_with(&values).map(|()| false) }
                });
                quick_starts += u32::from(is_quick);
                model.start(thread, index, value);
            }
            5..=9 | 22 => {
                worker.run(move || phase.stop_with(&values));
                model.stop(thread, index, value);
            }
            10 | 11 => {
                worker.run(move || phase.on_task(task).start_with(&values));
                model.start(Caller::Task(task), index, value);
            }
            12 | 13 => {
                worker.run(move || phase.on_task(task).stop_with(&values));
                model.stop(Caller::Task(task), index, value);
            }
            14 => spans.push((model.start(Caller::Span, index, value), worker.run(move || phase.begin_with(&values)))),
            15 if !spans.is_empty() => {
                let (lane, span) = spans.swap_remove(random.usize(..spans.len()));
                worker.run(move || span.end_with(&values));
                model.end(lane, 0, value);
            }
            16 => {
                worker.run(move || handle.name_lane(format!("lane {step}")));
                model.leave_lane(thread);
            }
            17 => {
                worker.run(move || handle.name_task(task, format!("task lane {step}")));
                model.leave_lane(Caller::Task(task));
            }
            18 => std::mem::replace(&mut workers[slot], (step, Worker::new())).1.end(),
            _ => worker.run(move || handle.flush()),
        }
    }

    // A last event, so that open calls end at the same time whether the trace is running or closed.
    tracer.counter("end").unwrap().sample(0.0).unwrap();
    assert_matches(&base, &model, tick_ns);
    tracer.close().unwrap();
    assert_matches(&base, &model, tick_ns);
    merge(&[base], &folder.path().join("merged")).unwrap();
    assert_matches(&folder.path().join("merged"), &model, tick_ns);
    workers.into_iter().for_each(|(_, worker)| worker.end());
    quick_starts
}

#[test]
fn random_programs_match_the_model() {
    let quick_starts: u32 = (0..200).inspect(|seed| println!("seed {seed}")).map(run_random_program).sum();
    assert!(quick_starts > 100, "only {quick_starts} starts took the path that real programs take");
}

#[test]
fn finished_calls_in_any_order_keep_their_times() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let folder = tempfile::tempdir().unwrap();
        let tracer = Options::new().base(folder.path().join("t")).clock(Clock::Manual(Arc::default())).open().unwrap();
        let mut expected = Vec::new();
        for value in 0..random.i64(1..100) {
            let (phase, start) = (random.usize(..PHASES), random.u64(..40));
            let end = start + random.u64(..15);
            let (lane, interval) = (["a", "b"][random.usize(..2)], Interval::monotonic(start * 1000, end * 1000));
            let values = [tracer.key("value").unwrap().int(value)];
            tracer.phase(phase.to_string()).unwrap().record(lane, interval, &values).unwrap();
            expected.push((Some(value), phase, start, end));
        }
        let read = || {
            let calls = read_calls(&Trace::open(folder.path()).unwrap(), 1000);
            let mut calls: Vec<_> = calls.iter().map(|call| (call.value, call.phase, call.start, call.end)).collect();
            calls.sort();
            calls
        };
        assert_eq!(read(), expected, "seed {seed}");
        tracer.close().unwrap();
        assert_eq!(read(), expected, "seed {seed}");
    }
}
