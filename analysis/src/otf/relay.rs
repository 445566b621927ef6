//! Several threads on one file: each reads and lexes a chunk, and then waits for its turn.

use std::io::Read;
use std::path::Path;
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{mem, thread};

use ppamltracer_core::store::OnFile;

use super::chunk::Chunk;
use super::lines::Lines;
use crate::error::Result;

/// Passes the chunks of the file at `path` to `take`, in order.
pub fn alone(source: &mut Lines<impl Read>, path: &Path, mut take: impl FnMut(&Chunk) -> Result<()>) -> Result<()> {
    let mut chunk = Chunk::default();
    while chunk.read(source).on("read", path)? {
        chunk.lex();
        take(&chunk)?;
    }
    Ok(())
}

/// The same on several threads. `take` itself is the baton, so a thread that fails stops all after it.
pub fn in_turns(
    threads: usize,
    source: &mut Lines<impl Read + Send>,
    path: &Path,
    take: impl FnMut(&Chunk) -> Result<()> + Send,
) -> Result<()> {
    let (first, last_turn) = mpsc::channel();
    let _ = first.send(take);
    let queue = Mutex::new((source, last_turn));
    let work = || {
        let mut chunk = Chunk::default();
        loop {
            let (hand_over, next_turn) = mpsc::channel();
            let (has_more, turn) = {
                let (source, last_turn) = &mut *queue.lock().expect("another reader has panicked");
                (chunk.read(source), mem::replace(last_turn, next_turn))
            };
            if let Ok(true) = has_more {
                chunk.lex();
            }
            let Some(mut take) = wait_for(&turn) else { return Ok(()) };
            if !has_more.on("read", path)? {
                return Ok(());
            }
            take(&chunk)?;
            let _ = hand_over.send(take);
        }
    };
    on_threads(threads, work)
}

/// Polls at first. Waking a thread takes a good part of a turn, and nobody has the baton meanwhile.
fn wait_for<T>(turn: &mpsc::Receiver<T>) -> Option<T> {
    const SEVERAL_TURNS: Duration = Duration::from_millis(2);
    let started = Instant::now();
    while started.elapsed() < SEVERAL_TURNS {
        match turn.try_recv() {
            Err(mpsc::TryRecvError::Empty) => thread::yield_now(),
            result => return result.ok(),
        }
    }
    turn.recv().ok()
}

/// Runs `work` on this thread, and on as many more as can be started.
pub fn on_threads(threads: usize, work: impl Fn() -> Result<()> + Sync) -> Result<()> {
    thread::scope(|scope| {
        let helpers: Vec<_> =
            (1..threads).filter_map(|_| thread::Builder::new().spawn_scoped(scope, &work).ok()).collect();
        helpers.into_iter().fold(work(), |result, helper| result.and(helper.join().expect("a reader has panicked")))
    })
}
