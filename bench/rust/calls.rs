//! calls CASE COUNT: the Rust counterpart of calls.c.

use std::hint::black_box;
use std::time::Instant;

use fastrace::collector::{Config, Reporter, SpanContext, SpanRecord};
use fastrace::local::LocalSpan;
use measureme::{EventId, Profiler};
use ppamltracer_core::Tracer;

struct Loop {
    count: usize,
    pauses: Option<Vec<u128>>,
}

impl Loop {
    #[inline(always)]
    fn repeat(&mut self, mut call: impl FnMut(usize)) {
        let Some(pauses) = &mut self.pauses else { return (0..self.count).for_each(call) };
        let mut last = Instant::now();
        for (turn, pause) in pauses.iter_mut().enumerate() {
            call(turn);
            let now = Instant::now();
            (*pause, last) = ((now - last).as_nanos(), now);
        }
    }
}

struct Discard;

impl Reporter for Discard {
    fn report(&mut self, _: Vec<SpanRecord>) {}
}

fn run(case: &str, calls: &mut Loop) {
    match case {
        "clock" => calls.repeat(|_| _ = black_box((Instant::now(), Instant::now()))),
        "scope" => {
            let tracer = Tracer::open("trace").unwrap();
            let step = tracer.phase("step").unwrap();
            calls.repeat(|_| drop(step.scope().unwrap()));
            tracer.close().unwrap();
        }
        "measureme" => {
            let profiler = Profiler::new("trace").unwrap();
            let step = profiler.alloc_string("step");
            calls.repeat(|_| drop(profiler.start_recording_interval_event(step, EventId::from_label(step), 1)));
        }
        "fastrace" => {
            fastrace::set_reporter(Discard, Config::default());
            let mut root = None;
            calls.repeat(|turn| {
                // A root drops its spans beyond about 10,000.
                if turn % 5000 == 0 {
                    root = None;
                    let span = fastrace::Span::root("root", SpanContext::random());
                    root = Some((span.set_local_parent(), span));
                }
                drop(LocalSpan::enter_with_local_parent("step"));
            });
            drop(root);
            fastrace::flush();
        }
        "tracy" => calls.repeat(|_| drop(tracy_client::span!("step"))),
        _ => panic!("there is no case {case}"),
    }
}

fn main() {
    let [_, case, count] = &Vec::from_iter(std::env::args())[..] else { panic!("usage: calls CASE COUNT") };
    let count = count.parse().unwrap();
    let mut calls = Loop { count, pauses: std::env::var_os("PAUSES").map(|_| vec![1; count]) };
    // Its start sleeps to calibrate, which is no cost of a call.
    let _tracy = (case == "tracy").then(tracy_client::Client::start);
    let started = Instant::now();
    run(case, &mut calls);
    let elapsed = started.elapsed().as_nanos();
    match calls.pauses {
        None => println!("{elapsed} 0"),
        Some(mut pauses) => {
            pauses.sort_unstable();
            println!("{} {}", pauses[count - count / 1000 - 1], pauses[count - 1]);
        }
    }
}
