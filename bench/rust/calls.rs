//! calls CASE COUNT: the Rust counterpart of calls.c.

use std::hint::black_box;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use fastrace::collector::{Config, Reporter, SpanContext, SpanRecord};
use fastrace::local::LocalSpan;
use measureme::{EventId, Profiler};
use ppamltracer_core::Tracer;

struct Loop {
    count: usize,
    pauses: Option<Vec<u128>>,
    /// With SHAPE=spaced: the steps in a microsecond of work.
    steps: Option<u64>,
    started: Instant,
    /// The time of the blocks without calls.
    bare: Duration,
}

const PHASES: usize = 300;
const BLOCK: usize = 1200;

#[inline(never)]
fn work(steps: u64) {
    static STATE: AtomicU64 = AtomicU64::new(1);
    let step = |value: u64, _| (value ^ value >> 29).wrapping_mul(6364136223846793005);
    STATE.store((0..steps).fold(STATE.load(Relaxed), step), Relaxed);
}

fn time(act: impl FnOnce()) -> Duration {
    let started = Instant::now();
    act();
    started.elapsed()
}

impl Loop {
    fn phases(&self) -> usize {
        self.steps.map_or(1, |_| PHASES)
    }

    /// `start` gets the turn and the phase, and returns a guard.
    #[inline(always)]
    fn repeat<G>(&mut self, mut start: impl FnMut(usize, usize) -> G) {
        if let Some(steps) = self.steps {
            self.started = Instant::now();
            for block in 0..self.count / BLOCK {
                for turn in block * BLOCK..(block + 1) * BLOCK {
                    let guard = start(turn, turn % PHASES);
                    work(steps);
                    drop(guard);
                    work(steps);
                }
                self.bare += time(|| (0..2 * BLOCK).for_each(|_| work(steps)));
            }
            return;
        }
        let mut call = |turn| drop(start(turn, 0));
        let Some(pauses) = &mut self.pauses else { return (0..self.count).for_each(call) };
        let mut last = Instant::now();
        for (turn, pause) in pauses.iter_mut().enumerate() {
            call(turn);
            let now = Instant::now();
            (*pause, last) = ((now - last).as_nanos(), now);
        }
    }
}

/// Reads the clock when it is made, and when it is dropped.
struct Stopwatch(Instant);

impl Drop for Stopwatch {
    fn drop(&mut self) {
        black_box((self.0, Instant::now()));
    }
}

struct Discard;

impl Reporter for Discard {
    fn report(&mut self, _: Vec<SpanRecord>) {}
}

fn run(case: &str, calls: &mut Loop) {
    match case {
        "clock" => calls.repeat(|_, _| Stopwatch(Instant::now())),
        "scope" => {
            let tracer = Tracer::open("trace").unwrap();
            let phases = Vec::from_iter((0..calls.phases()).map(|number| tracer.phase(number.to_string()).unwrap()));
            calls.repeat(|_, phase| phases[phase].scope().unwrap());
            tracer.close().unwrap();
        }
        "measureme" => {
            let profiler = Profiler::new("trace").unwrap();
            let step = profiler.alloc_string("step");
            calls.repeat(|_, _| profiler.start_recording_interval_event(step, EventId::from_label(step), 1));
        }
        "fastrace" => {
            fastrace::set_reporter(Discard, Config::default());
            let mut root = None;
            calls.repeat(|turn, _| {
                // A root drops its spans beyond about 10,000.
                if turn % 5000 == 0 {
                    root = None;
                    let span = fastrace::Span::root("root", SpanContext::random());
                    root = Some((span.set_local_parent(), span));
                }
                LocalSpan::enter_with_local_parent("step")
            });
            drop(root);
            fastrace::flush();
        }
        "tracy" => calls.repeat(|_, _| tracy_client::span!("step")),
        _ => panic!("there is no case {case}"),
    }
}

fn main() {
    let [_, case, count] = &Vec::from_iter(std::env::args())[..] else { panic!("usage: calls CASE COUNT") };
    let count = count.parse().unwrap();
    // Its start sleeps to calibrate, which is no cost of a call.
    let _tracy = (case == "tracy").then(tracy_client::Client::start);
    let least_ns = || (0..200).map(|_| time(|| work(10_000))).min().unwrap().as_nanos() as u64;
    let steps = std::env::var_os("SHAPE").map(|_| 10_000 * 1000 / least_ns() + 1);
    let pauses = std::env::var_os("PAUSES").map(|_| vec![1; count]);
    let mut calls = Loop { count, pauses, steps, started: Instant::now(), bare: Duration::ZERO };
    run(case, &mut calls);
    let elapsed = calls.started.elapsed().as_secs_f64() - 2.0 * calls.bare.as_secs_f64();
    match calls.pauses {
        None => println!("{:.0} 0", elapsed * 1e9),
        Some(mut pauses) => {
            pauses.sort_unstable();
            println!("{} {}", pauses[count - count / 1000 - 1], pauses[count - 1]);
        }
    }
}
