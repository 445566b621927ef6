//! Random programs, recorded at once into a whole trace and into one with a tiny budget, on an injected clock.

mod worker;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fastrand::Rng;
use ppamltracer_analysis::{Call, Detail, Name, Selection, Summary, Trace, WarningKind, Watch, merge};
use ppamltracer_core::{Clock, Handle, Interval, Options, Phase, Resolution, Result, Span, Tracer};
use serde_json::Value;
use worker::Worker;

const PHASES: usize = 5;

enum Action {
    Start(Option<u64>),
    Stop(Option<u64>),
    Begin,
    End(Span),
    Record(u64, u64),
    Sample(f64),
    NameLane,
    Flush,
}

fn twice(action: impl Fn() -> Action) -> [Action; 2] {
    [action(), action()]
}

/// `few` and `many` are the values under the keys of those names.
fn act(tracer: Handle, phase: Phase, action: Action, few: Option<i64>, many: Option<i64>) -> Result<Option<Span>> {
    let text = |int: i64| ["accept", "reject"][int as usize % 2];
    let (few_key, many_key) = (tracer.key("few")?, tracer.key("many")?);
    let few = few.map(|int| if int < 2 { few_key.text(text(int).as_bytes()) } else { few_key.int(int) });
    let values = Vec::from_iter(few.into_iter().chain(many.map(|int| many_key.float(int as f64 / 8.0))));
    match action {
        Action::Start(None) => phase.start_with(&values),
        Action::Stop(None) => phase.stop_with(&values),
        Action::Start(Some(task)) => phase.on_task(task).start_with(&values),
        Action::Stop(Some(task)) => phase.on_task(task).stop_with(&values),
        Action::Begin => return phase.begin_on("spans", &values).map(Some),
        Action::End(span) => span.end_with(&values),
        Action::Record(start, end) => phase.record("past", Interval::monotonic(start, end), &values),
        Action::Sample(value) => tracer.counter("level")?.sample(value),
        Action::NameLane => tracer.name_lane("named"),
        Action::Flush => tracer.flush(),
    }
    .map(|()| None)
}

/// The whole trace, and the one with the budget.
#[derive(Clone)]
struct Pair {
    tracers: [Handle; 2],
    phases: [[Phase; PHASES]; 2],
    time: Arc<AtomicU64>,
    tick_ns: u64,
}

impl Pair {
    fn wait(&self, random: &mut Rng, most_bits: u32) {
        self.time
            .fetch_add((random.u64(..1 << most_bits) >> random.u32(..=most_bits)) * self.tick_ns, Ordering::Relaxed);
    }

    /// Well nested calls without values, as a folder's quick loop takes them.
    fn nest(&self, random: &mut Rng, depth: u32) -> Result<()> {
        let phase = random.usize(..PHASES);
        self.phases.iter().try_for_each(|phases| phases[phase].start())?;
        (0..random.u32(..=depth)).try_for_each(|_| self.nest(random, depth - 1))?;
        self.wait(random, 10);
        self.phases.iter().try_for_each(|phases| phases[phase].stop())?;
        self.wait(random, 2);
        Ok(())
    }
}

fn summary(base: &Path, key: Option<&str>, selection: &Selection) -> Summary {
    let (mut trace, mut detail) = (Trace::open(base).unwrap(), Detail::default());
    (detail.tree, detail.lanes) = (true, true);
    trace.narrow(selection.clone()).unwrap();
    detail.key = key.map(Name::new);
    Summary::of(&trace, &detail).or_else(|_| Summary::of(&trace, &Detail::default())).unwrap()
}

/// Quantiles may differ by so many thousandths. Nothing else may, but for what is kept.
fn assert_same(whole: &Value, folded: &Value, slack: u64, path: &str) {
    match (whole, folded) {
        (Value::Object(whole), Value::Object(folded)) => {
            assert!(whole.keys().eq(folded.keys()), "{path}: {whole:?} against {folded:?}");
            for (key, value) in whole.iter().filter(|it| !matches!(&it.0[..], "kept_calls" | "warnings")) {
                assert_same(value, &folded[key], slack, &format!("{path}.{key}"));
            }
        }
        (Value::Array(whole), Value::Array(folded)) if whole.len() == folded.len() => {
            (0..whole.len()).for_each(|at| assert_same(&whole[at], &folded[at], slack, &format!("{path}[{at}]")));
        }
        _ if [".p50_ns", ".p95_ns", ".p99_ns"].iter().any(|end| path.ends_with(end)) => {
            let [whole, folded] = [whole, folded].map(|it| it.as_u64().unwrap());
            assert!(whole.abs_diff(folded) * 1000 <= whole * slack, "{path}: {whole} against {folded}");
        }
        _ => assert_eq!(whole, folded, "{path}"),
    }
}

fn has(summary: &Summary, kind: WarningKind) -> bool {
    summary.warnings.iter().any(|warning| warning.kind == kind)
}

fn calls(base: &Path) -> Vec<Call> {
    let mut calls = Vec::new();
    Trace::open(base).unwrap().for_each_call(|call| calls.push(call)).unwrap();
    calls
}

fn assert_figures_are_equal(bases: &[PathBuf; 2], slack: u64) {
    let mut some_phases = Selection::default();
    some_phases.phases = vec![Name::new("1"), Name::new("3")];
    for (key, selection) in
        [(None, &Selection::default()), (Some("few"), &Selection::default()), (Some("few"), &some_phases)]
    {
        let [whole, folded] = bases.each_ref().map(|base| summary(base, key, selection));
        assert_same(&serde_json::json!(whole), &serde_json::json!(folded), slack, "");
        assert!(!has(&folded, WarningKind::KeptCalls) && !has(&folded, WarningKind::Damaged), "{:?}", folded.warnings);
    }
    let [whole, folded] = bases.each_ref().map(|base| summary(base, Some("many"), &Selection::default()));
    if !has(&folded, WarningKind::KeptCalls) && folded.by.is_some() {
        assert_same(&serde_json::json!(whole.by), &serde_json::json!(folded.by), slack, "many");
    }
}

/// Each kept call is a true one, with its values and self time, and each phase's slowest is among them.
fn assert_kept_calls_are_true(bases: &[PathBuf; 2]) {
    let [whole, kept] = bases.each_ref().map(|base| calls(base));
    let words = |it: &Call| {
        format!("{:?}", (&it.lane, &it.phase, it.start_ns, it.duration_ns, it.self_ns, it.unfinished, &it.values))
    };
    let all: BTreeSet<String> = whole.iter().map(words).collect();
    kept.iter().for_each(|call| assert!(all.contains(&words(call)), "{call:?}"));
    let folded = summary(&bases[1], None, &Selection::default());
    assert_eq!(folded.kept_calls, kept.len() as u64);
    for phase in &folded.phases {
        let longest = kept.iter().filter(|call| call.phase == phase.name).map(|call| call.duration_ns).max();
        assert_eq!(longest, phase.durations.map(|it| it.max_ns), "{}", phase.name);
    }
}

/// A stretch widens to whole slices, and its figures are then those of the whole trace for the same stretch, or missing.
fn assert_stretches_are_exact(bases: &[PathBuf; 2], random: &mut Rng) {
    let wall_ns = summary(&bases[0], None, &Selection::default()).wall_ns;
    for _ in 0..3 {
        let (mut asked, to) = (Selection::default(), 1 + (random.u64(..=wall_ns) >> random.u32(..4)));
        (asked.from_ns, asked.to_ns) = (Some(random.u64(..to)), Some(to));
        let folded = summary(&bases[1], None, &asked);
        let widened = folded.selection.clone().unwrap();
        assert!(widened.from_ns.unwrap() < asked.from_ns.unwrap() + 1000 && widened.to_ns >= asked.to_ns);
        let whole = summary(&bases[0], None, &widened);
        if !has(&folded, WarningKind::KeptCalls) {
            assert_same(&serde_json::json!(whole), &serde_json::json!(folded), 0, "stretch");
        }
        let sums = |summary: &Summary| {
            let phases = summary.phases.iter().map(|it| (&it.name, it.calls, it.unfinished, it.total_ns, it.self_ns));
            format!("{:?} {:?}", Vec::from_iter(phases), summary.counters)
        };
        assert_eq!(sums(&whole), sums(&folded), "{widened:?}");
        for (whole, folded) in whole.phases.iter().zip(&folded.phases).filter(|it| it.1.durations.is_some()) {
            assert_eq!(format!("{:?}", whole.durations), format!("{:?}", folded.durations));
        }
    }
}

/// Returns how many calls there were, and how many were kept.
fn run_random_program(seed: u64) -> (u64, u64) {
    let mut random = Rng::with_seed(seed);
    let (resolution, tick_ns) = [(Resolution::Microseconds, 1000), (Resolution::Nanoseconds, 1)][seed as usize % 2];
    let (folder, time) = (tempfile::tempdir().unwrap(), Arc::new(AtomicU64::new(0)));
    let bases = ["whole", "folded"].map(|name| folder.path().join(name));
    let options = |base| Options::new().base(base).resolution(resolution).clock(Clock::Manual(time.clone()));
    let budget = 1 << random.u32(0..19);
    let tracers = [options(&bases[0]), options(&bases[1]).max_size(budget)].map(|it| it.open().unwrap());
    let phases = tracers.each_ref().map(|it| std::array::from_fn(|phase| it.phase(phase.to_string()).unwrap()));
    let pair = Pair { tracers: tracers.each_ref().map(|it| **it), phases, time, tick_ns };
    // Which stream a span takes is a matter of chance, and a new stream would use up a lane's number.
    for task in pair.phases.iter().flat_map(|phases| (100..400).map(|task| phases[0].on_task(task))) {
        task.start().and_then(|()| task.stop()).unwrap();
    }
    let mut watches = bases.each_ref().map(|base| Watch::open(base).unwrap());
    let (mut workers, mut spans) = ([(); 3].map(|()| Worker::new()), Vec::<[Option<Span>; 2]>::new());

    for _ in 0..random.usize(10..1500) {
        pair.wait(&mut random, 16);
        let (slot, phase, now) = (random.usize(..3), random.usize(..PHASES), pair.time.load(Ordering::Relaxed));
        let task = random.bool().then(|| random.u64(..4)).filter(|_| random.bool());
        let actions = match random.u32(..100) {
            0..30 => twice(|| Action::Start(task)),
            30..62 => twice(|| Action::Stop(task)),
            62..67 => twice(|| Action::Begin),
            67..72 if !spans.is_empty() => {
                spans.swap_remove(random.usize(..spans.len())).map(|it| Action::End(it.unwrap()))
            }
            72..80 => [random.u64(..=now / tick_ns); 2].map(|start| Action::Record(start * tick_ns, now)),
            80..85 => [[f64::NAN, random.i16(..).into()][random.usize(..9).min(1)]; 2].map(Action::Sample),
            85 => twice(|| Action::NameLane),
            86 => {
                std::mem::replace(&mut workers[slot], Worker::new()).end();
                continue;
            }
            87..91 => {
                let (pair, mut random, count) = (pair.clone(), random.fork(), random.u32(..300));
                workers[slot].run(move || (0..count).try_for_each(|_| pair.nest(&mut random, 3)));
                continue;
            }
            91 if random.u32(..4) == 0 => {
                watches.iter_mut().for_each(|watch| assert!(watch.update().unwrap().is_running));
                continue;
            }
            _ => twice(|| Action::Flush),
        };
        let [few, many] = [random.i64(0..6), random.i64(..)].map(|int| Some(int).filter(|_| random.u32(..3) == 0));
        let pair = pair.clone();
        let ([first, second], on) =
            (actions, move |it: usize, action| act(pair.tracers[it], pair.phases[it][phase], action, few, many));
        let begun = workers[slot].run(move || Ok([on(0, first)?, on(1, second)?]));
        spans.extend(Some(begun).filter(|spans| spans[0].is_some()));
    }

    pair.tracers.iter().for_each(|tracer| tracer.counter("end").unwrap().sample(0.0).unwrap());
    assert_figures_are_equal(&bases, 0);
    assert_kept_calls_are_true(&bases);
    tracers.into_iter().map(Tracer::close).for_each(Result::unwrap);
    assert_figures_are_equal(&bases, 0);
    assert_kept_calls_are_true(&bases);
    assert_stretches_are_exact(&bases, &mut random);
    let whole = Summary::of(&Trace::open(&bases[0]).unwrap(), &Detail::default()).unwrap();
    for update in watches.map(|mut watch| watch.update().unwrap()) {
        assert!(!update.is_running);
        assert_same(&serde_json::json!(whole), &serde_json::json!(update.summary), 0, "watched");
    }
    assert_merges_are_equal(&bases);
    workers.into_iter().for_each(Worker::end);
    (whole.calls(), summary(&bases[1], None, &Selection::default()).kept_calls)
}

/// Each is merged with a trace in nanoseconds, which changes the ids and perhaps the ticks.
fn assert_merges_are_equal(bases: &[PathBuf; 2]) {
    let merged = bases.each_ref().map(|base| {
        let (other, merged) = (base.with_extension("other"), base.with_extension("merged"));
        let options = Options::new().base(&other).resolution(Resolution::Nanoseconds);
        let tracer = options.clock(Clock::Manual(Arc::default())).open().unwrap();
        tracer.name_lane("other").unwrap();
        drop(tracer.phase("other").unwrap().scope().unwrap());
        tracer.close().unwrap();
        merge(&[other, base.clone()], &merged).unwrap();
        merged
    });
    let [whole, folded] = merged.each_ref().map(|base| {
        let mut summary = summary(base, Some("few"), &Selection::default());
        // These follow from when each tracer was opened, and from its base.
        (summary.wall_ns, summary.lanes, summary.imbalance, summary.slowest) = (0, None, None, None);
        serde_json::json!(summary)
    });
    assert_same(&whole, &folded, 10, "merged");
    let own_times = |base| Vec::from_iter(calls(base).iter().map(|call| call.self_ns.unwrap()).filter(|&own| own > 0));
    assert_eq!(own_times(&merged[1]), own_times(&bases[1]));
}

#[test]
fn figures_under_a_tiny_budget_are_those_of_the_whole_trace() {
    let seeds = std::env::var("SEEDS").map_or(8, |seeds| seeds.parse().unwrap());
    let counts = (0..seeds).inspect(|seed| println!("seed {seed}")).map(run_random_program);
    let (calls, kept) = counts.fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
    assert!(kept * 5 < calls, "{kept} of {calls} calls were kept, so few were folded");
}
