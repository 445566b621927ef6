//! Core's own source files, run by loom. Each model must pass as they are, and fail without any one of their fences.

#![allow(dead_code)]

#[path = "../../core/src/sync/biased.rs"]
mod biased;
#[path = "../../core/src/files/handover.rs"]
mod handover;
#[path = "../../core/src/sync/spin.rs"]
mod spin;
mod sys;

use std::process::Command;
use std::sync::Arc;

use biased::{Bias, Biased};
use loom::cell::UnsafeCell;
use loom::thread;
use spin::Patience;
use sys::atomic::AtomicU64;
use sys::atomic::Ordering::Relaxed;

const KEY: u64 = 7;
const REMOVE: &str = "REMOVE_FENCE";

/// Loom reports any two accesses that nothing orders.
fn add_one(count: &UnsafeCell<u32>) {
    // SAFETY: loom checks this very access.
    count.with_mut(|count| unsafe { *count += 1 });
}

fn add_under_the_gate(lock: &Biased<UnsafeCell<u32>>) {
    let guard = lock.lock(&mut { Patience::FULL }).unwrap();
    add_one(&guard);
    guard.readmit();
}

fn assert_total(lock: &Biased<UnsafeCell<u32>>, total: u32) {
    // SAFETY: loom checks this very access.
    assert_eq!(lock.lock(&mut { Patience::FULL }).unwrap().with(|count| unsafe { *count }), total);
}

fn owner_and_visitor(may_drop_fence: bool) {
    sys::HAS_MEMBARRIER.set(may_drop_fence);
    let (lock, bias) = (Arc::new(Biased::new(UnsafeCell::new(0))), &*Box::leak(Box::<Bias>::default()));
    let mut guard = lock.lock(&mut { Patience::FULL }).unwrap();
    guard.adopt(bias, KEY, may_drop_fence);
    let count = &raw const *guard;
    guard.readmit();
    assert_eq!(bias.admits(KEY), may_drop_fence);
    let shared = lock.clone();
    let visitor = thread::spawn(move || add_under_the_gate(&shared));
    for _ in 0..2 {
        assert!(bias.try_raise());
        let is_admitted = bias.admits(KEY) || bias.admits_after_fence(KEY);
        if is_admitted {
            // SAFETY: the bias has admitted us.
            add_one(unsafe { &*count });
        }
        bias.lower();
        if !is_admitted {
            add_under_the_gate(&lock);
        }
    }
    visitor.join().unwrap();
    assert_total(&lock, 3);
}

fn tasks_and_visitor() {
    let lock = Arc::new(Biased::new(UnsafeCell::new(0)));
    let shared = lock.clone();
    let visitor = thread::spawn(move || add_under_the_gate(&shared));
    let add = |count: &mut UnsafeCell<u32>| {
        add_one(count);
        Some(())
    };
    // SAFETY: the lock has no owner.
    unsafe { lock.try_unowned(add) }.unwrap_or_else(|| add_under_the_gate(&lock));
    visitor.join().unwrap();
    assert_total(&lock, 2);
}

/// A side file with room for an opening and one event, and the length of its events file. An opening is that length, and
/// event number n is n + 100.
#[derive(Default)]
struct Files {
    base: AtomicU64,
    end: AtomicU64,
    data: [AtomicU64; 2],
    events_len: AtomicU64,
}

impl handover::RawSideFile for Files {
    type Error = ();

    fn base(&self) -> Result<u64, ()> {
        Ok(self.base.load(Relaxed))
    }

    fn end(&self) -> Result<u64, ()> {
        Ok(self.end.load(Relaxed))
    }

    fn data(&self, len: u64) -> Result<Option<Vec<u8>>, ()> {
        Ok(self.data.get(..len as usize).map(|words| words.iter().map(|word| word.load(Relaxed) as u8).collect()))
    }
}

fn writer_and_reader() {
    let files = Arc::new(Files::default());
    let shared = files.clone();
    let writer = thread::spawn(move || {
        for event in 0..2 {
            for (place, word) in [event, event + 100].into_iter().enumerate() {
                shared.data[place].store(word, Relaxed);
                handover::publish(&shared.end, 2 * event + place as u64 + 1);
            }
            if event == 0 {
                shared.events_len.store(1, Relaxed);
                handover::rebase(&shared.base, 2);
            }
        }
    });
    let (base, data) = handover::read(&*files).unwrap().expect("a sound file is not called damaged");
    let drained = base as u8 / 2;
    assert!(files.events_len.load(Relaxed) >= drained.into(), "the events file has all before the data");
    assert!([drained, drained + 100].starts_with(&data), "the words go on from where their opening says");
    writer.join().unwrap();
}

/// The cheapest come first.
fn run_models() {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound = Some(3);
    checker.check(writer_and_reader);
    checker.check(tasks_and_visitor);
    checker.check(|| owner_and_visitor(true));
    checker.check(|| owner_and_visitor(false));
}

/// A failing model may abort, so each removal gets a process.
#[test]
fn the_models_pass_and_need_every_fence() {
    if let Some((file, line)) = std::env::var(REMOVE).ok().and_then(|place| place.leak().split_once(':')) {
        sys::REMOVED.set(Some((file, line.parse().unwrap())));
        return run_models();
    }
    run_models();
    let fences = sys::SEEN.take();
    assert!(fences.len() >= 15, "the models reach only {fences:?}");
    let fails_without = |place: &String| {
        let output = Command::new(std::env::current_exe().unwrap())
            .env(REMOVE, place)
            .env("RUST_BACKTRACE", "0")
            .arg("--nocapture")
            .output()
            .unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        ["Causality violation", "a sound file", "the events file has", "the words go on"]
            .iter()
            .any(|fault| message.contains(fault))
    };
    let needless = Vec::from_iter(
        fences.iter().map(|(file, line)| format!("{file}:{line}")).filter(|place| !fails_without(place)),
    );
    assert!(needless.is_empty(), "no model fails without {needless:?}");
}
