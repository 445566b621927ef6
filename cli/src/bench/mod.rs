//! `ppamltracer bench`: makes runs of some commands, and compares them.

mod counted;
mod plan;
mod shell;
mod timed;

use crate::arguments::Bench;
use crate::compare::conclude;
use crate::destination;
use crate::error::Result;

pub fn bench(bench: &Bench) -> Result<u8> {
    bench.judging.output.as_deref().map(destination::check_page).transpose()?;
    let jobs = plan::jobs(bench)?;
    let lines = Vec::from_iter(jobs.iter().map(|job| job.line.to_string_lossy()));
    let words = lines.iter().flat_map(|line| line.split([' ', '\t', '\n', '<', '=', ';', '&', '|', '"', '\'']));
    bench.judging.output.as_deref().map(|page| destination::check_apart(page, words)).transpose()?;
    let study = match &bench.count {
        Some(event) => counted::study(bench, &jobs, event)?,
        None => timed::study(bench, &jobs)?,
    };
    conclude(&study, &bench.judging)
}
