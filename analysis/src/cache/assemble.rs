//! From sums by number to a profile by name.

use std::collections::BTreeMap;
use std::thread;
use std::time::SystemTime;

use super::costs::Costs;
use super::profile::{Function, Inlined, Line, Phase, Profile};
use super::sizes;
use super::sums::{Point, Sums, UNKNOWN};

type Points<'a> = Vec<(Point, &'a [i128])>;

/// `written` is when the oldest profile was.
pub fn profile(sums: &Sums, written: Option<SystemTime>, mut warnings: Vec<String>) -> Profile {
    let zero = Costs::zero_of(&sums.events);
    let points: Points<'_> = sums.function_points.rows().collect();
    let (totals, program_points) = (total(&zero, &points), points.len());
    let mut by_phase = vec![Points::new(); sums.phases.keys.len()];
    sums.phase_points.rows().for_each(|row| by_phase[row.0.within as usize].push(row));
    let phase = |(name, points): (&_, Points<'_>)| Phase {
        name: Clone::clone(name),
        costs: total(&zero, &points),
        lines: lines(sums, points, &zero),
        before: None,
    };
    let table = || sizes::table(sums, &totals, written);
    let (functions, lines, (access_sizes, doubts)) = thread::scope(|scope| {
        let decoding = thread::Builder::new().spawn_scoped(scope, table);
        let (functions, lines) = (functions(sums, &points, &zero), lines(sums, points, &zero));
        (functions, lines, decoding.map_or_else(|_| table(), |thread| thread.join().expect("the decoder has panicked")))
    });
    warnings.extend(doubts);
    Profile {
        format: 1,
        commands: sums.commands.keys.clone(),
        caches: sums.caches.keys.clone(),
        totals,
        before: None,
        program_points,
        functions,
        lines,
        phases: sums.phases.keys.iter().zip(by_phase).map(phase).collect(),
        access_sizes,
        warnings,
        threads: sums.threads,
    }
}

fn total(zero: &Costs, points: &[(Point, &[i128])]) -> Costs {
    let mut sum = zero.clone();
    points.iter().for_each(|(_, counts)| sum.add_counts(counts));
    sum
}

fn functions(sums: &Sums, points: &Points<'_>, zero: &Costs) -> Vec<Function> {
    let name = |number: u32| sums.names.keys[number as usize].clone();
    let mut functions = Vec::from_iter(sums.functions.keys.iter().map(|key| Function {
        name: name(key.name),
        file: name(key.file),
        object: Some(name(key.object)).filter(|object| object.as_bytes() != UNKNOWN.as_bytes()),
        line: None,
        costs: zero.clone(),
        inlined: Vec::new(),
        before: None,
    }));
    let mut inlined = BTreeMap::new();
    for &(Point { within, file, line }, counts) in points {
        let function = &mut functions[within as usize];
        function.costs.add_counts(counts);
        if file == sums.functions.keys[within as usize].file {
            function.line = function.line.or((line > 0).then_some(line));
        } else {
            inlined.entry((within, file)).or_insert_with(|| zero.clone()).add_counts(counts);
        }
    }
    for ((function, file), costs) in inlined {
        functions[function as usize].inlined.push(Inlined { file: name(file), costs });
    }
    functions
}

fn lines(sums: &Sums, mut points: Points<'_>, zero: &Costs) -> Vec<Line> {
    points.sort_unstable_by_key(|(point, _)| u64::from(point.file) << 32 | u64::from(point.line));
    let file_of = |points: &[(Point, _)]| &sums.names.keys[points[0].0.file as usize];
    let mut files = Vec::from_iter(points.chunk_by(|a, b| a.0.file == b.0.file));
    files.sort_by_key(|points| file_of(points));
    let lines = files.into_iter().flat_map(|points| points.chunk_by(|a, b| a.0.line == b.0.line));
    lines
        .map(|points| Line {
            file: file_of(points).clone(),
            line: points[0].0.line,
            costs: total(zero, points),
            before: None,
        })
        .collect()
}
