//! The Rust API, checked by reading back what it wrote.

use std::sync::Arc;
use std::{fs, thread};

use ppamltracer_analysis::{Call, Datum, Detail, Name, Summary, Trace};
use ppamltracer_core::{Clock, ErrorKind, MAX_DEPTH, MAX_TEXT_LEN, MAX_VALUES, Options, Tracer};
use tempfile::{TempDir, tempdir};

fn open() -> (TempDir, Tracer) {
    let folder = tempdir().unwrap();
    let tracer = Options::new().base(folder.path().join("t")).clock(Clock::Manual(Arc::default())).open().unwrap();
    (folder, tracer)
}

fn calls(folder: &TempDir) -> Vec<Call> {
    let mut calls = Vec::new();
    Trace::open(folder.path()).unwrap().for_each_call(|call| calls.push(call)).unwrap();
    calls
}

#[test]
fn guards_end_their_calls_in_a_panic_and_dropping_the_tracer_closes_it() {
    let (folder, tracer) = open();
    let (phase, line) = (tracer.phase("work").unwrap(), line!());
    let span = phase.begin().unwrap();
    let panicking = thread::spawn(move || {
        let _guards = (phase.scope().unwrap(), span);
        panic!("on purpose");
    });
    assert!(panicking.join().is_err());
    drop(tracer);
    assert_eq!(phase.start().unwrap_err().kind(), ErrorKind::Closed);

    let summary = Summary::of(&Trace::open(folder.path()).unwrap(), &Detail::default()).unwrap();
    let row = &summary.phases[0];
    assert_eq!((summary.complete, row.calls, row.unfinished), (true, 2, 0));
    assert_eq!((row.file.clone(), row.line), (Some(Name::new(file!())), Some(line)));
}

#[test]
fn text_of_every_length_comes_back_on_the_largest_records() {
    let (folder, tracer) = open();
    let phase = tracer.phase("work").unwrap();
    let keys: Vec<_> = (0..MAX_VALUES).map(|key| tracer.key(key.to_string()).unwrap()).collect();
    let text = |len: usize| Vec::from_iter((0..len).map(|at| (at * 7 + len) as u8));
    for len in 0..=MAX_TEXT_LEN {
        let text = text(len);
        drop(phase.scope_with(&Vec::from_iter(keys.iter().map(|key| key.text(&text)))).unwrap());
    }
    tracer.close().unwrap();
    let read: Vec<Vec<Datum>> =
        calls(&folder).into_iter().map(|call| call.values.into_iter().map(|value| value.1).collect()).collect();
    assert_eq!(read, Vec::from_iter((0..=MAX_TEXT_LEN).map(|len| vec![Datum::Text(Name::new(text(len))); MAX_VALUES])));
}

#[test]
fn a_crossing_larger_than_the_buffer_is_joined_again() {
    let (folder, tracer) = open();
    let (outer, inner) = (tracer.phase("outer").unwrap(), tracer.phase("inner").unwrap());
    outer.start().unwrap();
    (0..50_000).for_each(|_| inner.start().unwrap());
    outer.stop().unwrap();
    (0..50_000).for_each(|_| inner.stop().unwrap());
    tracer.close().unwrap();
    assert_eq!(calls(&folder).iter().filter(|call| !call.unfinished).count(), 50_001);
}

#[test]
fn errors_carry_the_path_and_the_cause() {
    let (folder, tracer) = open();
    let error = Tracer::open(folder.path().join("missing/t")).unwrap_err();
    assert_eq!((error.kind(), error.os_error()), (ErrorKind::Open, Some(2)));
    assert_eq!(error.path(), Some(&*folder.path().join("missing/t.0.def")));
    assert!(Tracer::open("").unwrap_err().to_string().contains("has no name"));

    let foreign = open().1.key("key").unwrap().int(1);
    assert_eq!(tracer.phase("work").unwrap().start_with(&[foreign]).unwrap_err().kind(), ErrorKind::Argument);
    assert_eq!(tracer.key("ppamltracer.unfinished").unwrap_err().kind(), ErrorKind::Argument);
    tracer.close().unwrap();
    assert_eq!(calls(&folder), []);
}

#[test]
fn mangled_files_never_panic_the_reader() {
    let (folder, tracer) = open();
    let (a, b, key) = (tracer.phase("a").unwrap(), tracer.phase("b\"").unwrap(), tracer.key("k").unwrap());
    a.start_with(&[key.text("text")]).and(b.start_with(&[key.float(0.5)])).and(a.stop()).and(a.stop()).unwrap();
    tracer.counter("c").unwrap().sample(1.0).unwrap();
    b.record("past", ppamltracer_core::Interval::monotonic(0, 5000), &[key.int(1)]).unwrap();
    let read =
        |entry: fs::DirEntry| (entry.file_name(), fs::read(entry.path()).unwrap().into_iter().take(1500).collect());
    let originals: Vec<(_, Vec<u8>)> = fs::read_dir(folder.path()).unwrap().flatten().map(read).collect();

    let (mut random, copy, mut readable) = (fastrand::Rng::with_seed(5), tempdir().unwrap(), 0);
    let mut detail = Detail::default();
    (detail.tree, detail.lanes) = (true, true);
    for round in 0..1500 {
        for (name, original) in &originals {
            let mut bytes = original.clone();
            for _ in 0..random.usize(..4).min(bytes.len()) {
                let (at, pieces) = (
                    random.usize(..bytes.len().min(if round % 2 == 0 { 150 } else { 900 })),
                    [&b"\n"[..], b"ffffffffffffffff", b"E", b"L1\n", b"\"", b"0", b"\xff"],
                );
                bytes.splice(at..=at, pieces[random.usize(..pieces.len())].iter().copied());
            }
            fs::write(copy.path().join(name), bytes).unwrap();
        }
        detail.key = random.bool().then(|| Name::new("k"));
        readable += usize::from(Trace::open(copy.path()).and_then(|trace| Summary::of(&trace, &detail)).is_ok());
    }
    assert!(readable > 500, "only {readable} got as far as a summary");
}

#[test]
fn the_stop_of_a_start_that_got_no_lane_ends_no_other_call() {
    let (folder, tracer) = open();
    let phase = tracer.phase("work").unwrap();
    let [definitions, aside] = ["t.0.def", "aside"].map(|name| folder.path().join(name));
    phase.on_task(0).start().unwrap();
    fs::rename(&definitions, &aside).unwrap();
    // Enough for some to share the first task's stream.
    for task in 1..100 {
        assert_eq!(phase.on_task(task).start().unwrap_err().kind(), ErrorKind::Record);
        assert_eq!(phase.on_task(task).stop().unwrap_err().kind(), ErrorKind::Record);
    }
    fs::rename(&aside, &definitions).unwrap();
    assert!(tracer.close().unwrap_err().to_string().starts_with("198 events were lost"));
    assert!(matches!(&calls(&folder)[..], [call] if call.unfinished));
}

#[test]
fn a_start_that_got_no_lane_and_no_stop_harms_no_later_call() {
    let (folder, tracer) = open();
    let phase = tracer.phase("work").unwrap();
    let [definitions, aside] = ["t.0.def", "aside"].map(|name| folder.path().join(name));
    (0..100).for_each(|task| phase.on_task(task).start().unwrap());
    fs::rename(&definitions, &aside).unwrap();
    (100..200).for_each(|task| assert!(phase.on_task(task).start().is_err()));
    fs::rename(&aside, &definitions).unwrap();
    (200..300).for_each(|task| phase.on_task(task).stop().unwrap());
    assert!(tracer.close().unwrap_err().to_string().starts_with("100 events were lost"));
}

#[test]
fn closing_lists_a_lane_that_could_not_be_listed_before() {
    let (folder, tracer) = open();
    let [master, aside] = ["t.otf", "aside"].map(|name| folder.path().join(name));
    fs::rename(&master, &aside).unwrap();
    fs::create_dir(&master).unwrap();
    assert!(tracer.name_lane("other").is_err());
    fs::remove_dir(&master).unwrap();
    fs::rename(&aside, &master).unwrap();
    tracer.close().unwrap();
    assert_eq!(fs::read_to_string(&master).unwrap().trim(), "1:1,2");
}

#[test]
fn a_scope_that_is_refused_at_the_depth_limit_takes_no_other_scopes_stop() {
    let (folder, tracer) = open();
    let phase = tracer.phase("work").unwrap();
    let scopes = Vec::from_iter(std::iter::repeat_with(|| phase.scope().ok()).map_while(|scope| scope));
    assert_eq!(scopes.len(), MAX_DEPTH);
    drop(scopes);
    assert!(tracer.close().unwrap_err().to_string().starts_with("2 events were lost"));
    assert_eq!(Summary::of(&Trace::open(folder.path()).unwrap(), &Detail::default()).unwrap().phases[0].unfinished, 0);
}

/// `ci/aarch64` sets the variable, where it has made the kernel seem to trust the counter.
#[test]
fn nests_on_the_real_clock_keep_their_order_and_their_times() {
    let folder = tempdir().unwrap();
    let tracer = Tracer::open(folder.path().join("t")).unwrap();
    let phases = ["a", "b", "c"].map(|name| (name, tracer.phase(name).unwrap()));
    let (mut random, mut open, mut ended, mut quick) = (fastrand::Rng::with_seed(1), Vec::new(), Vec::new(), 0);
    let (outer, began) = (tracer.phase("outer").unwrap().scope().unwrap(), std::time::Instant::now());
    while ended.len() < 100_000 || !open.is_empty() {
        if ended.len() < 100_000 && random.usize(..8) >= open.len() {
            let (name, phase) = phases[random.usize(..3)];
            if phase.starting(None).record_or(true, || false) {
                quick += 1
            } else {
                phase.start().unwrap()
            }
            open.push((name, phase));
        } else if let Some((name, phase)) = open.pop() {
            phase.stop().unwrap();
            ended.push((Name::new(name), open.len() + 1));
        }
    }
    let at_least_ns = began.elapsed().as_nanos() as u64;
    drop(outer);
    tracer.close().unwrap();
    let mut read = calls(&folder);
    assert!(read.pop().unwrap().duration_ns + 5000 >= at_least_ns);
    assert!(read.into_iter().map(|call| (call.phase, call.depth.unwrap())).eq(ended));
    assert!(
        quick > 99_000 || std::env::var_os("EXPECT_CYCLE_COUNTER").is_none(),
        "only {quick} starts read the counter"
    );
}
