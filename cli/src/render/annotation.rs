//! Each phase's time beside the line that created it.

use std::collections::BTreeMap;
use std::path::Path;

use ppamltracer_analysis::{Name, PhaseRow, Summary};

use super::format::{count, counted, duration, name};
use super::sheet::Sheet;
use super::source::{Margin, Mark, Sources};
use super::summary::facts;

pub fn sheet(summary: &Summary, base: &Path, sources: &Sources<'_>) -> Sheet {
    let warnings = summary.warnings.iter().map(|warning| warning.message.clone()).collect();
    let mut sheet = Sheet { title: name(&base.display()), facts: facts(summary), warnings, ..Sheet::default() };
    let mut files = Vec::new();
    for file in summary.phases.iter().filter_map(|phase| phase.file.as_ref()) {
        files.extend((!files.contains(&file)).then_some(file));
    }
    sources.add_to(&mut sheet, summary, &files, files.len());
    let unplaced = Vec::from_iter(summary.phases.iter().filter(|phase| phase.file.is_none()));
    if let Some(first) = unplaced.first() {
        let (phases, first) = (counted(unplaced.len() as u64, "phase"), first.name.quoted());
        sheet.say(format!(
            "The trace gives no line for {phases}, such as {first}. In C, create phases with PPAML_PHASE_INIT."
        ));
    }
    sheet
}

impl Margin for Summary {
    const ORIGIN: &'static str = "trace";
    const FIGURES: &'static str = "phases";

    fn headings(&self) -> Vec<String> {
        ["calls", "total", "self"].map(str::to_owned).into()
    }

    fn marks(&self, paths: &[&Name]) -> BTreeMap<u32, Mark> {
        let mut by_line = BTreeMap::<u32, Vec<&PhaseRow>>::new();
        for phase in self.phases.iter().filter(|phase| phase.file.as_ref().is_some_and(|file| paths.contains(&file))) {
            by_line.entry(phase.line.unwrap_or(0)).or_default().push(phase);
        }
        let cells = |phase: &PhaseRow| vec![count(phase.calls), duration(phase.total_ns), duration(phase.self_ns)];
        let hottest = self.phases.iter().map(|phase| phase.self_ns).max().unwrap_or(0).max(1);
        let mark = |phases: Vec<&PhaseRow>| {
            let heat = (phases.iter().map(|phase| phase.self_ns as f64).sum::<f64>() / hottest as f64).sqrt().min(1.0);
            // Totals of phases that may nest cannot be added.
            let (cells, below) = match phases[..] {
                [only] => (cells(only), Vec::new()),
                _ => (
                    Vec::new(),
                    phases.iter().map(|phase| (cells(phase), format!("└ {}", name(&phase.name)))).collect(),
                ),
            };
            Mark { cells, heat, is_hot: true, above: Vec::new(), below }
        };
        by_line.into_iter().map(|(line, phases)| (line, mark(phases))).collect()
    }
}
