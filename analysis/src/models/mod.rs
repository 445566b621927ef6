//! The cost of a model's gradient, by line and by variable.

mod rows;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ppamltracer_format::fact::{Fact, Place};
use ppamltracer_format::gradient::{Cost, CostKind, DuplicateRows, GradientNote, Line, Model, Vectorised};

use crate::fits::FitRow;
use crate::name::{Name, file_and_line};
use crate::words::{count, harmless};
pub use rows::{ListedLine, ModelLine, ModelRow, OtherLine, VariableRow};

/// The row for the lines that declare no variable.
const SHARED: &str = "(shared work)";
const MOST_OPERATIONS: usize = 3;
/// An operation is named, and a line is marked as fused, from this part of the line's time.
const NOTABLE_PART: f64 = 0.1;
/// Counting rows is advised if there are so many, and each comes so often on average.
const LEAST_ROWS: u64 = 1000;
const LEAST_REPEATS: u64 = 4;

pub fn rows(facts: &[Fact], fits: &[FitRow]) -> Vec<ModelRow> {
    let mut measured = Vec::<(Model, Vec<Line>)>::new();
    for fact in facts {
        let Fact::Gradient(json) = fact else { continue };
        match (serde_json::from_str(json), measured.last_mut()) {
            (Ok(GradientNote::Model(model)), _) => measured.push((model, Vec::new())),
            (Ok(GradientNote::Line(line)), Some((_, lines))) => lines.push(line),
            _ => {}
        }
    }
    let mut rows = without_lines(facts);
    rows.extend(measured.iter().map(|(model, lines)| row(model, lines, fits)));
    rows.iter_mut().for_each(|model| model.variables.sort_by_key(|variable| Reverse(variable.gradient_ns)));
    rows
}

/// Traces of format 2 have only each variable's term, compiled alone.
fn without_lines(facts: &[Fact]) -> Vec<ModelRow> {
    let mut models = Vec::new();
    for fact in facts {
        match (fact, models.last_mut()) {
            (&Fact::Model { ref name, gradient_ns, call_ns }, _) => {
                let name = Name::new(name);
                models.push(ModelRow { name, gradient_ns, call_ns, by_variable: true, ..ModelRow::default() });
            }
            (Fact::Term { name, gradient_ns, place }, Some(model)) => {
                model.sum_ns = model.sum_ns.saturating_add(*gradient_ns);
                model.variables.push(variable_row(name, place, *gradient_ns));
            }
            _ => {}
        }
    }
    models
}

fn row(model: &Model, lines: &[Line], fits: &[FitRow]) -> ModelRow {
    let fit = fits.iter().find(|fit| Some(fit.began_ns) == model.fit_began_ns);
    let whole_ns = sum(lines.iter().flat_map(in_gradient));
    let mut by_line = Vec::from_iter(lines.iter().filter_map(|line| line_row(line, whole_ns)));
    by_line.sort_by(|a, b| b.share.total_cmp(&a.share));
    let listed = |line: &Line| {
        let (file, number) = line.place.as_ref()?;
        Some(ListedLine { file: Name::new(file), number: *number, text: line.text.clone() })
    };
    ModelRow {
        name: Name::new(&model.name),
        backend: Some(Name::new(&model.backend)),
        fit: fit.map(|fit| fit.name.clone()),
        draws: model.draws,
        gradient_ns: whole_ns.round() as u64,
        run_gradient_ns: fit.and_then(|fit| fit.sample_cost?.ns_per_gradient).map(|ns| ns.round() as u64),
        sum_ns: whole_ns.round() as u64,
        call_ns: model.call_ns.round() as u64,
        lines: by_line,
        variables: by_variable(lines),
        generated_quantities: other_lines(lines, CostKind::Draw, model.saved_draws),
        transformed_data: other_lines(lines, CostKind::Data, model.data_loads),
        listing: lines.iter().filter_map(listed).collect(),
        by_variable: model.by_variable,
        delay_ns: model.delay_ns,
    }
}

fn in_gradient(line: &Line) -> impl Iterator<Item = &Cost> {
    line.costs.iter().filter(|cost| matches!(cost.work, CostKind::Forward | CostKind::Reverse))
}

fn sum<'a>(costs: impl Iterator<Item = &'a Cost>) -> f64 {
    costs.map(|cost| cost.ns).sum()
}

fn time_in(line: &Line, work: CostKind) -> f64 {
    sum(line.costs.iter().filter(|cost| cost.work == work))
}

/// `None` for a line that takes no part in the gradient.
fn line_row(line: &Line, whole_ns: f64) -> Option<ModelLine> {
    let ns = Some(sum(in_gradient(line))).filter(|&ns| ns > 0.0)?;
    let (file, number) = file_and_line(&line.place);
    Some(ModelLine {
        file,
        line: number,
        share: ns / whole_ns,
        gradient_ns: ns.round() as u64,
        forward_ns: time_in(line, CostKind::Forward).round() as u64,
        reverse_ns: time_in(line, CostKind::Reverse).round() as u64,
        fused: sum(in_gradient(line).filter(|cost| cost.is_fused)) >= NOTABLE_PART * ns,
        operations: operations(line, ns),
        source: line.text.trim().to_owned(),
        term: line.term.clone(),
        remedy: remedy(line),
    })
}

fn operations(line: &Line, line_ns: f64) -> Vec<String> {
    let mut times = BTreeMap::<&String, f64>::new();
    for cost in in_gradient(line) {
        if let Some(operation) = &cost.operation {
            *times.entry(operation).or_default() += cost.ns;
        }
    }
    let mut notable = Vec::from_iter(times.into_iter().filter(|&(_, ns)| ns >= NOTABLE_PART * line_ns));
    notable.sort_by(|a, b| b.1.total_cmp(&a.1));
    notable.into_iter().map(|(name, _)| name).chain(&line.functions).take(MOST_OPERATIONS).cloned().collect()
}

fn remedy(line: &Line) -> Option<String> {
    let is_worth_counting = |it: &&DuplicateRows| it.rows >= LEAST_ROWS && it.distinct <= it.rows / LEAST_REPEATS;
    if let Some(DuplicateRows { variable, rows, distinct }) = line.repeats.as_ref().filter(is_worth_counting) {
        return Some(format!(
            "The {} rows of {} are only {} different ones. Keep one of each, and multiply its log density by its count.",
            count(*rows),
            harmless(variable),
            count(*distinct),
        ));
    }
    let Vectorised { loop_line, code } = line.vectorised.as_ref()?;
    Some(format!("Replace the loop at line {loop_line} with one vectorised statement:\n{}", harmless(code)))
}

fn variable_row(name: &str, place: &Place, gradient_ns: u64) -> VariableRow {
    let (file, line) = file_and_line(place);
    VariableRow { name: Name::new(name), gradient_ns, file, line }
}

fn by_variable(lines: &[Line]) -> Vec<VariableRow> {
    let mut variables = BTreeMap::from([(SHARED, (&None, 0.0))]);
    for line in lines {
        for variable in &line.variables {
            variables.entry(variable).or_insert((&line.place, 0.0));
        }
        let only_variable = line.variables.first().filter(|_| line.variables.len() == 1);
        for cost in in_gradient(line) {
            let name = cost.variable.as_ref().or(only_variable).map_or(SHARED, String::as_str);
            let (_, ns) = variables.entry(name).or_insert((&line.place, 0.0));
            *ns += cost.ns;
        }
    }
    variables.into_iter().map(|(name, (place, ns))| variable_row(name, place, f64::round(ns) as u64)).collect()
}

fn other_lines(lines: &[Line], work: CostKind, times: u64) -> Vec<OtherLine> {
    let row = |line: &Line| {
        let ns = Some(time_in(line, work)).filter(|&ns| ns > 0.0)?;
        let (file, number) = file_and_line(&line.place);
        let run_ns = (ns * times as f64).round() as u64;
        Some(OtherLine { file, line: number, each_ns: ns.round() as u64, run_ns, source: line.text.trim().to_owned() })
    };
    let mut rows = Vec::from_iter(lines.iter().filter_map(row));
    rows.sort_by_key(|row| Reverse(row.run_ns));
    rows
}
