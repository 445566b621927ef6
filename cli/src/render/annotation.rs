//! Each phase's time beside the line that created it, and each line's part of a model's gradient.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use ppamltracer_analysis::{FitRow, ModelRow, Name, OtherLine, Summary};

use super::model;
use super::sheet::Sheet;
use super::source::{Margin, Mark, Sources};
use super::summary::{facts, self_time};
use crate::format::{count, counted, duration, name, r_hat};

const LEAST_PART_BESIDE_A_MODEL: u64 = 50;
const LEAST_NS_OUTSIDE_GRADIENTS: u64 = 1_000_000;

/// Something that has figures, and a line.
struct Placed<'a> {
    file: &'a Name,
    line: u32,
    label: String,
    cells: Vec<String>,
    /// Its part of the largest of its kind.
    weight: f64,
}

struct Annotations<'a> {
    headings: Vec<String>,
    all: Vec<Placed<'a>>,
    has_model: bool,
}

impl<'a> Annotations<'a> {
    fn of(summary: &'a Summary) -> Self {
        let of_models = ["gradient", "share"].into_iter().filter(|_| !summary.models.is_empty());
        let headings = ["calls", "total", "self"].into_iter().chain(of_models);
        let mut annotations = Self {
            headings: headings.map(str::to_owned).collect(),
            all: Vec::new(),
            has_model: !summary.models.is_empty(),
        };
        summary.models.iter().for_each(|model| annotations.add_model(model));
        annotations.add(summary.totals.iter().map(|it| {
            let label = format!("{} on {}", name(&it.name), name(&it.lane));
            (it.file.as_ref(), it.line, label, vec![count(it.calls), duration(it.total_ns)], it.total_ns)
        }));
        annotations.add(summary.fits.iter().map(|fit| {
            let cells = vec![String::new(), duration(fit.wall_ns)];
            (fit.file.as_ref(), fit.line, fit_label(fit), cells, fit.wall_ns)
        }));
        // Beside a model's lines, the moments that building each of them takes would only be in the way.
        let least_ns = if summary.models.is_empty() { 0 } else { summary.wall_ns / LEAST_PART_BESIDE_A_MODEL };
        let by_line = summary
            .phases_by_line
            .iter()
            .filter(|it| it.total_ns >= least_ns)
            .map(|it| (&it.name, &it.file, it.line, it.calls, it.total_ns, it.self_ns));
        let divided = divided_phases(summary);
        let bounds: HashSet<_> =
            summary.phases.iter().filter(|it| it.parts.is_self_a_bound).map(|it| &it.name).collect();
        let whole = summary.phases.iter().filter(|phase| !divided.contains(&phase.name));
        let whole = whole.map(|it| (&it.name, &it.file, it.line, it.calls, it.total_ns, it.self_ns));
        annotations.add(by_line.chain(whole).map(|(phase, file, line, calls, total_ns, self_ns)| {
            let own = self_time(self_ns, bounds.contains(phase));
            (file.as_ref(), line, name(phase), vec![count(calls), duration(total_ns), own], self_ns)
        }));
        annotations
    }

    fn add_model(&mut self, model: &'a ModelRow) {
        let cells = |ns: u64| {
            let share = model::percent(ns as f64 / model.sum_ns.max(1) as f64);
            ["", "", "", &duration(ns), &share].map(str::to_owned).into()
        };
        let variables = model.variables.iter().filter(|it| model.by_variable && it.gradient_ns > 0);
        let declaring = HashSet::<_>::from_iter(variables.clone().map(|it| (&it.file, it.line)));
        self.add(
            variables.map(|it| (it.file.as_ref(), it.line, name(&it.name), cells(it.gradient_ns), it.gradient_ns)),
        );
        let lines = model.lines.iter().filter(|it| !declaring.contains(&(&it.file, it.line)));
        self.add(
            lines.map(|it| (it.file.as_ref(), it.line, model::details(it), cells(it.gradient_ns), it.gradient_ns)),
        );
        for (label, lines) in
            [("for all draws", &model.generated_quantities), ("for the data", &model.transformed_data)]
        {
            let cells = |line: &OtherLine| vec![String::new(), duration(line.run_ns)];
            let notable = lines.iter().filter(|it| it.run_ns >= LEAST_NS_OUTSIDE_GRADIENTS);
            self.add(notable.map(|it| (it.file.as_ref(), it.line, label.to_owned(), cells(it), 0)));
        }
    }

    fn add(&mut self, rows: impl Iterator<Item = (Option<&'a Name>, Option<u32>, String, Vec<String>, u64)> + Clone) {
        let largest = rows.clone().map(|(.., ns)| ns).max().unwrap_or(0).max(1);
        self.all.extend(rows.filter_map(|(file, line, label, mut cells, ns)| {
            cells.resize(self.headings.len(), String::new());
            Some(Placed { file: file?, line: line.unwrap_or(0), label, cells, weight: ns as f64 / largest as f64 })
        }));
    }
}

/// Those that are shown line by line, and not at the first line that led to them.
fn divided_phases(summary: &Summary) -> HashSet<&Name> {
    summary.phases_by_line.iter().map(|part| &part.name).collect()
}

/// Such as "fit 2: ESS 11, R-hat 1.31".
fn fit_label(fit: &FitRow) -> String {
    let ess = fit.ess_bulk.map(|ess| format!("ESS {}", count(ess.round() as u64)));
    let r_hat = fit.r_hat.map(|value| format!("R-hat {}", r_hat(value)));
    let figures = Vec::from_iter(ess.into_iter().chain(r_hat)).join(", ");
    if figures.is_empty() { name(&fit.name) } else { format!("{}: {figures}", name(&fit.name)) }
}

pub fn sheet(summary: &Summary, base: &Path, sources: &Sources<'_>) -> Sheet {
    let warnings = summary.warnings.iter().map(|warning| warning.message.clone()).collect();
    let mut sheet = Sheet { title: name(&base.display()), facts: facts(summary), warnings, ..Sheet::default() };
    let (annotations, mut seen) = (Annotations::of(summary), HashSet::new());
    let files = Vec::from_iter(annotations.all.iter().map(|it| it.file).filter(|&file| seen.insert(file)));
    sources.add_to(&mut sheet, &annotations, &files, files.len());
    for measured in &summary.models {
        let unplaced = measured.lines.iter().find(|line| line.line.is_none());
        let unplaced = unplaced.map(|line| format!(", of which {} has no line", model::percent(line.share)));
        sheet.say(format!("{}{}. {}", model::title(measured), unplaced.unwrap_or_default(), model::method(measured)));
    }
    let divided = divided_phases(summary);
    let unplaced = Vec::from_iter(summary.phases.iter().filter(|it| it.file.is_none() && !divided.contains(&it.name)));
    if let Some(first) = unplaced.first().filter(|_| summary.stages.is_empty()) {
        let (phases, first) = (counted(unplaced.len() as u64, "phase"), first.name.quoted());
        sheet.say(format!(
            "The trace gives no line for {phases}, such as {first}. In C, create phases with PPAML_PHASE_INIT, or build \
             with -g for --auto."
        ));
    }
    sheet
}

impl Margin for Annotations<'_> {
    const ORIGIN: &'static str = "trace";
    const FIGURES: &'static str = "phases";

    fn headings(&self) -> Vec<String> {
        self.headings.clone()
    }

    fn marks(&self, paths: &[&Name]) -> BTreeMap<u32, Mark> {
        let mut by_line = BTreeMap::<u32, Vec<&Placed<'_>>>::new();
        for placed in self.all.iter().filter(|placed| paths.contains(&placed.file)) {
            by_line.entry(placed.line).or_default().push(placed);
        }
        let mark = |all: Vec<&Placed<'_>>| {
            let heat = all.iter().map(|placed| placed.weight).sum::<f64>().sqrt().min(1.0);
            // Totals of phases that may nest cannot be added, so only a lone one or a gradient's part is beside the line.
            let (beside, others) = match &all[..] {
                [first, others @ ..] if first.cells[1].is_empty() => (Some(first), others),
                [only] if !only.cells[0].is_empty() && !self.has_model => (Some(only), &[][..]),
                all => (None, all),
            };
            let cells = beside.map(|it| it.cells.clone()).unwrap_or_default();
            let below = others.iter().map(|it| (it.cells.clone(), format!("└ {}", it.label))).collect();
            Mark { cells, heat, is_hot: true, above: Vec::new(), below }
        };
        by_line.into_iter().map(|(line, all)| (line, mark(all))).collect()
    }
}
