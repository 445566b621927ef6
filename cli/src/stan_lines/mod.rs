//! `--auto=lines` for Stan. Once the program has ended, a marked copy of each model is compiled, and run at its fit's draws.
//!
//! ```text
//! a fit's end ─► Job ─► Toolchain: Stan to C++ ─► marks ─► a program, from the cache ─► times by statement ─► lines
//! ```

mod cache;
mod job;
mod marks;
mod repeats;
mod statement;
mod toolchain;
mod vectorise;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use ppamltracer_analysis::Measurement;
use ppamltracer_format::fact::Place;
use ppamltracer_format::gradient::{Cost, CostKind, Line, Model};

use crate::error::Result;
use crate::{output, progress};
use job::Job;
pub use job::{Jobs, Request};
use marks::Marked;
use statement::Source;
use toolchain::{Toolchain, output_of};

/// Leaves each model's measurement in the folder, or a remark that says why there is none.
pub fn measure_all(
    jobs: Jobs,
    by_variable: bool,
    results: &Path,
    mut is_interrupted: impl FnMut() -> bool,
) -> Result<()> {
    for (rank, job) in jobs.into_longest().into_iter().enumerate().take_while(|_| !is_interrupted()) {
        let outcome = progress::waiting("measuring the model's lines", || measure(&job, by_variable));
        let (ending, text) = match outcome {
            Ok(measurement) => ("json", serde_json::to_string(&measurement)?),
            Err(error) => ("remark", format!("the lines of {} were not measured: {error}", job.shown_name())),
        };
        fs::write(results.join(format!("stan-{rank}.{ending}")), text)?;
    }
    Ok(())
}

fn measure(job: &Job, by_variable: bool) -> Result<Measurement> {
    let toolchain = Toolchain::of(job)?;
    let marked = Marked::of(&toolchain.translate(job)?)?;
    let compile = || {
        output::note(&format!("compiling {} once more, to measure its lines", job.shown_name()));
        toolchain.compile(&marked, job.folder())
    };
    let program = cache::program(&(&marked.code, toolchain.identity()), compile)?;
    let mut command = Command::new(program);
    command.args([job.data(), job.draws()]).args([job.replay.seed.to_string(), marked.places.len().to_string()]);
    let (draws, costs) = read_costs(&output_of(&mut command)?, &marked, job)?;

    let mut sources = BTreeMap::from([(job.source.name.clone(), job.source.text.clone())]);
    for (file, _) in costs.keys().flatten() {
        sources.entry(file.clone()).or_insert_with(|| fs::read_to_string(file).unwrap_or_default());
    }
    let parsed = BTreeMap::from_iter(sources.iter().map(|(file, text)| (file, Source::parse(text))));
    let data = repeats::Data::read(&job.data());
    let mut lines = Vec::new();
    for (place, costs) in costs {
        let mut line = Line { place: place.clone(), costs, ..Line::default() };
        if let Some((file, number)) = &place {
            describe(&mut line, &parsed[file], *number, job, &data);
        }
        lines.push(line);
    }
    let model = Model {
        name: job.shown_name(),
        backend: toolchain.name().to_owned(),
        fit_began_ns: Some(job.replay.began_ns),
        draws,
        by_variable,
        saved_draws: job.replay.saved_draws,
        data_loads: job.replay.processes,
        ..Model::default()
    };
    Ok(Measurement { model, lines, sources })
}

/// From what `measure.hpp` prints: the number of draws, and the costs at each place.
fn read_costs(printed: &str, marked: &Marked, job: &Job) -> Result<(u64, BTreeMap<Place, Vec<Cost>>)> {
    let (mut draws, mut costs) = (0, BTreeMap::<Place, Vec<Cost>>::new());
    for row in printed.lines() {
        match Vec::from_iter(row.split(' '))[..] {
            ["draws", count] => draws = count.parse()?,
            [work, statement, ns] => {
                let work: CostKind = serde_json::from_value(work.into())?;
                let place = marked.places.get(statement.parse::<usize>()?).cloned().flatten();
                let place = place.map(|place| job.own_place(place));
                costs.entry(place).or_default().push(Cost { work, ns: ns.parse()?, ..Cost::default() });
            }
            _ => {}
        }
    }
    Ok((draws, costs))
}

fn describe(line: &mut Line, source: &Source<'_>, number: u32, job: &Job, data: &repeats::Data) {
    let Some(statement) = source.at(number) else { return };
    line.functions = statement.functions();
    line.variables.extend(statement.density().map(|density| density.variable().to_owned()));
    line.term = statement.term(&job.request.terms);
    // Nobody edits generated code.
    if !job.source.is_generated {
        line.repeats = repeats::in_density(statement, source, data);
        line.vectorised = vectorise::its_loop(statement, source);
    }
}
