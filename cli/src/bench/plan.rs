//! From the arguments to the commands of each variant.

use std::ffi::OsString;

use ppamltracer_analysis::{BenchVariant, LOOKS};

use crate::arguments::{Bench, Parameter};
use crate::compare::check_names;
use crate::error::{Result, usage};
use crate::study::Study;

/// With the parameter's value in its commands.
pub struct Job {
    pub variant: BenchVariant,
    pub line: OsString,
    pub setup: Option<OsString>,
    pub prepare: Option<OsString>,
}

pub fn variants(jobs: &[Job]) -> Vec<BenchVariant> {
    jobs.iter().map(|job| job.variant.clone()).collect()
}

pub fn jobs(bench: &Bench) -> Result<Vec<Job>> {
    let Bench { commands, setup, prepare, param, judging, .. } = bench;
    check(bench)?;
    let values = match param {
        Some(Parameter { name, values }) => values.iter().map(|value| Some((name.clone(), value.clone()))).collect(),
        None => vec![None],
    };
    let mut jobs = Vec::<Job>::new();
    for (index, line) in commands.iter().enumerate() {
        let command = line.to_string_lossy().into_owned();
        let mut name = judging.name.get(index).unwrap_or(&command).clone();
        if jobs.iter().any(|job| job.variant.name == name) {
            name = format!("{name} #{}", index + 1);
        }
        for parameter in &values {
            let filled = |line: &OsString| match parameter {
                Some((name, value)) => line.to_string_lossy().replace(&format!("{{{name}}}"), value).into(),
                None => line.clone(),
            };
            let [setup, prepare] = [setup, prepare].map(|lines| lines.get(index).or(lines.first()).map(filled));
            let looks = if bench.until.is_some() { LOOKS } else { 1 };
            let variant = BenchVariant {
                name: name.clone(),
                command: Some(command.clone()),
                parameter: parameter.clone(),
                looks,
            };
            jobs.push(Job { variant, line: filled(line), setup, prepare });
        }
    }
    Study::baseline(&variants(&jobs), judging)?;
    Ok(jobs)
}

fn check(Bench { commands, setup, prepare, param, judging, .. }: &Bench) -> Result<()> {
    check_names(judging, commands.len())?;
    for (option, lines) in [("--setup", setup), ("--prepare", prepare)] {
        if lines.len() > 1 && lines.len() != commands.len() {
            return Err(usage(&format!("give {option} once, or once for each of the {} commands", commands.len())));
        }
    }
    let Some(Parameter { name, .. }) = param else {
        return if commands.len() < 2 { Err(usage("give at least two commands, or --param")) } else { Ok(()) };
    };
    let hole = format!("{{{name}}}");
    let has_hole = |line: &OsString| line.to_string_lossy().contains(&hole);
    match commands.iter().find(|line| !has_hole(line)).filter(|_| !setup.iter().chain(prepare).any(has_hole)) {
        Some(line) => Err(usage(&format!("none of `{}`, --setup and --prepare has {hole}", line.display()))),
        None => Ok(()),
    }
}
