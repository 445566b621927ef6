//! What comes first in the summary of a program that fits models: its stages, and the findings.

use ppamltracer_format::fact::{Command, Fact};

use super::memory::Memory;
use super::tally::Tally;
use crate::findings::{self, Finding, Run};
use crate::fits::{FitRow, covered_ns};
use crate::models::ModelRow;
use crate::stages::{self, RunStage, StageRow, StageTimes};
use crate::trace::Trace;

#[derive(Default)]
pub struct Answer {
    pub command: Option<Command>,
    pub stages: Vec<StageRow>,
    pub findings: Vec<Finding>,
}

impl Answer {
    /// `span_ns` is from the trace's first time to its last.
    pub fn of(
        trace: &Trace,
        tally: &Tally,
        fits: &[FitRow],
        models: &[ModelRow],
        memory: &Memory,
        span_ns: u64,
    ) -> Self {
        if trace.narrowing.is_some() {
            return Self::default();
        }
        let mut findings = findings::out_of_memory(&memory.notes, &memory.growth, fits);
        if fits.is_empty() && !trace.has_automatic_stages() {
            return Self { findings, ..Self::default() };
        }
        let facts = &trace.definitions.journal.facts[..];
        let commands = facts.iter().filter_map(|fact| match fact {
            Fact::Command(command) => Some(command),
            _ => None,
        });
        // Several commands may have written one trace, one after another.
        let command = commands.max_by_key(|command| command.ns).filter(|command| command.ns >= span_ns).cloned();
        let measuring_ns = models.iter().map(|model| model.delay_ns).fold(0, u64::saturating_add);
        let whole_ns = command.as_ref().map_or(0, |command| command.ns).saturating_sub(measuring_ns).max(span_ns);

        let sampling_ns = covered_ns(fits.iter().flat_map(|fit| fit.stretches.iter().copied()));
        // A program's own phases may have any name, but the helpers' compilations are ours.
        let is_automatic = trace.has_automatic_stages();
        let in_ns = |ticks: &StageTimes| {
            let ours = ticks.iter().filter(|(stage, _)| is_automatic || **stage == RunStage::Compiling);
            ours.map(|(&stage, &ticks)| (stage, trace.to_ns(ticks))).collect()
        };
        let stages = stages::divide(whole_ns, sampling_ns, &Vec::from_iter(tally.stages.values().map(in_ns)));
        findings.extend(findings::all(&Run::new(&stages, fits, models, facts)));
        Self { command, stages, findings }
    }
}
