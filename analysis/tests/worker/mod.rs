use std::sync::mpsc;
use std::thread::{self, JoinHandle};

/// A thread that runs one job at a time, so that the order of events is the test's.
pub struct Worker {
    jobs: mpsc::Sender<Box<dyn FnOnce() + Send>>,
    thread: JoinHandle<()>,
}

impl Worker {
    pub fn new() -> Self {
        let (jobs, queue) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        Self { jobs, thread: thread::spawn(move || queue.into_iter().for_each(|job| job())) }
    }

    pub fn run<T: Send + 'static>(&self, job: impl FnOnce() -> ppamltracer_core::Result<T> + Send + 'static) -> T {
        let (result, answer) = mpsc::channel();
        self.jobs.send(Box::new(move || result.send(job()).unwrap())).unwrap();
        answer.recv().unwrap().unwrap()
    }

    pub fn end(self) {
        drop(self.jobs);
        self.thread.join().unwrap();
    }
}
