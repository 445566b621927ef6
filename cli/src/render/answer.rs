//! The answer that comes first for a program that fits models: its stages, its fits, and the findings. The terminal and the
//! page both show this.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Write;
use std::path::Path;

use anstyle::{AnsiColor, Style};
use ppamltracer_analysis::{Command, Finding, FindingKind, FitRow, FitState, RunStage, StageRow, Summary};
use serde::Serialize;
use serde_json::{Value, json};

use super::fits::{FEW_FITS, state_in_words};
use super::memory;
use super::samplers::place;
use super::table::{STRONG, left_out};
use crate::format::{count, counted, duration, fine_duration, harmless, name, r_hat, rough, shorten, wrapped};

/// A smaller stage counts as a part of the rest.
const LEAST_SHARE: f64 = 0.02;
const QUICK_NS: u64 = 20_000_000_000;
const VERY_LONG_TRAJECTORY: f64 = 200.0;
const MAX_NAME_WIDTH: usize = 40;
const CODE: Style = AnsiColor::Cyan.on_default();

/// Its texts are harmless.
#[derive(Serialize)]
pub struct Answer {
    /// A program that fits no models has none.
    headline: Option<String>,
    /// A paragraph of sentences for each fit, or one for all.
    fits: Vec<Vec<String>>,
    findings: Vec<Shown>,
    /// What is said if there is no finding.
    verdict: Option<&'static str>,
}

/// A finding, which stands for all those of its kind at its line.
#[derive(Serialize)]
struct Shown {
    kind: &'static str,
    casts_doubt: bool,
    message: String,
    remedy: String,
    code: Vec<String>,
    /// The command that would show whether the remedy has worked.
    check: Option<String>,
    picture: Value,
}

impl Answer {
    /// `None` if the program fits no models, and has no findings.
    pub fn of(summary: &Summary) -> Option<Self> {
        let whole_ns = summary.stages.iter().map(|stage| stage.ns).reduce(u64::saturating_add);
        if whole_ns.is_none() && summary.findings.is_empty() {
            return None;
        }
        let fits = match &summary.fits[..] {
            [] => Vec::new(),
            few if few.len() <= FEW_FITS => few.iter().map(|fit| about(fit, few.len() == 1)).collect(),
            many => vec![digest(many)],
        };
        Some(Self {
            headline: whole_ns.map(|ns| headline(summary, ns)),
            fits,
            findings: findings(summary),
            verdict: whole_ns.and_then(|ns| verdict(summary, ns)),
        })
    }

    /// Leaves out the later findings.
    pub fn limited(mut self, max_findings: usize) -> Self {
        self.findings.truncate(max_findings);
        self
    }

    /// With at most so many findings.
    pub fn write(&self, max_findings: usize, out: &mut String) {
        out.extend(self.headline.as_ref().map(|headline| format!("{STRONG}{}{STRONG:#}\n", wrapped(headline, 0))));
        for sentences in &self.fits {
            out.push('\n');
            out.extend(sentences.iter().map(|sentence| wrapped(sentence, 0) + "\n"));
        }
        let shown = &self.findings[..self.findings.len().min(max_findings)];
        let indent = shown.iter().map(|finding| finding.kind.len() + 2).max().unwrap_or(0);
        shown.iter().for_each(|finding| finding.write(indent, out));
        if self.findings.len() > shown.len() {
            let more = counted((self.findings.len() - shown.len()) as u64, "smaller finding");
            let _ = write!(out, "\n{}", left_out(&more, "--top 0 shows all"));
        }
        out.extend(self.verdict.map(|verdict| format!("\n{STRONG}{verdict}{STRONG:#}\n")));
    }
}

impl Shown {
    fn write(&self, indent: usize, out: &mut String) {
        const LABEL: usize = "Check  ".len();
        let colour = if self.casts_doubt { AnsiColor::Red } else { AnsiColor::Yellow }.on_default().bold();
        let _ = writeln!(out, "\n{colour}{:indent$}{colour:#}{}", self.kind, wrapped(&self.message, indent));
        let _ =
            writeln!(out, "{:indent$}{STRONG}{:LABEL$}{STRONG:#}{}", "", "Try", wrapped(&self.remedy, indent + LABEL));
        // Code is never wrapped, so that it can be pasted.
        for line in &self.code {
            let _ = writeln!(out, "{:indent$}{:LABEL$}{CODE}{line}{CODE:#}", "", "");
        }
        if let Some(check) = &self.check {
            let _ = writeln!(out, "{:indent$}{STRONG}{:LABEL$}{STRONG:#}{check}", "", "Check");
        }
    }
}

fn headline(summary: &Summary, whole_ns: u64) -> String {
    let script = summary.command.as_ref().and_then(|command| Path::new(command.script.as_ref()?).file_name());
    let subject = script.map_or("The run".to_owned(), |script| shorten(&name(&script.display()), MAX_NAME_WIDTH));
    let verb = if summary.fits.iter().any(|fit| fit.state == FitState::Running) { "has so far taken" } else { "took" };
    let is_told = |it: &&StageRow| {
        it.name == RunStage::Sampling || (it.name != RunStage::Rest && it.ns as f64 >= LEAST_SHARE * whole_ns as f64)
    };
    let scale = Scale::of(whole_ns);
    let (mut parts, mut rest) = (Vec::new(), scale.steps(whole_ns));
    for stage in summary.stages.iter().filter(is_told) {
        // The figures must add up as they are shown, so the rest takes the roundings.
        let steps = scale.steps(stage.ns).min(rest);
        rest -= steps;
        parts.push(format!(
            "{} {}",
            stage.name.name(),
            if steps == 0 { duration(stage.ns) } else { scale.show(steps) }
        ));
    }
    parts.extend((rest > 0).then(|| format!("the rest {}", scale.show(rest))));
    if parts.is_empty() {
        return format!("{subject} has no times yet.");
    }
    format!("{subject} {verb} {}: {}.", scale.show(scale.steps(whole_ns)), parts.join(", "))
}

/// The unit and the decimals of the whole, which its parts share.
struct Scale {
    unit: &'static str,
    decimals: usize,
    step_ns: f64,
}

impl Scale {
    fn of(whole_ns: u64) -> Self {
        let units = [("h", 3.6e12, 2.0), ("min", 6e10, 10.0), ("s", 1e9, 1.0)];
        let fitting = units.into_iter().find(|&(_, size, least)| whole_ns as f64 >= least * size);
        let (unit, size, _) = fitting.unwrap_or(("ms", 1e6, 0.0));
        let decimals = usize::from((whole_ns as f64) < 10.0 * size) + usize::from((whole_ns as f64) < 100.0 * size);
        Self { unit, decimals, step_ns: size / 10_f64.powi(decimals as i32) }
    }

    fn steps(&self, ns: u64) -> u64 {
        (ns as f64 / self.step_ns).round() as u64
    }

    fn show(&self, steps: u64) -> String {
        format!("{:.*} {}", self.decimals, steps as f64 / 10_f64.powi(self.decimals as i32), self.unit)
    }
}

fn about(fit: &FitRow, is_alone: bool) -> Vec<String> {
    let own_name = shorten(&name(&fit.name), MAX_NAME_WIDTH);
    let subject = match own_name.strip_prefix("fit ").filter(|rank| rank.parse::<u32>().is_ok()) {
        Some(_) if is_alone => "Fit".to_owned(),
        Some(rank) => format!("Fit {rank}"),
        None => format!("Fit {own_name}"),
    };
    let at = Some(place(fit.file.as_ref(), fit.line)).filter(|at| !at.is_empty()).map(|at| format!(" at {at}"));
    let library = fit.library.as_ref().map(|library| shorten(&name(library), MAX_NAME_WIDTH));
    let chains = (!fit.chains.is_empty()).then(|| counted(fit.chains.len() as u64, "chain"));
    let details = Vec::from_iter(library.into_iter().chain(chains)).join(", ");
    let details = if details.is_empty() { details } else { format!(" ({details})") };
    let state = match (fit.state, fit.converged) {
        (FitState::Finished, Some(true)) => "has converged".to_owned(),
        (FitState::Finished, Some(false)) => "has not converged".to_owned(),
        (state, Some(false)) => format!("{}, and has not converged", state_in_words(state)),
        (state, _) => state_in_words(state).to_owned(),
    };
    let worst = fit.least_sampled().map(|it| format!(" of {}", shorten(&name(&it), MAX_NAME_WIDTH)));
    let chance = fit.r_hat_is_chance_among().map(|many| format!(" (within chance for {})", counted(many, "parameter")));
    let figures = [
        fit.r_hat.map(|value| format!("R-hat {}{}", r_hat(value), chance.unwrap_or_default())),
        fit.ess_bulk.map(|ess| counted(ess.round() as u64, "effective sample") + &worst.unwrap_or_default()),
        fit.divergences.filter(|&count| count > 0).map(|count| counted(count, "divergence")),
    ];
    let figures = Vec::from_iter(figures.into_iter().flatten()).join(", ");
    let colon = if figures.is_empty() { "" } else { ": " };
    let first = format!("{subject}{}{details} {state}{colon}{figures}.", at.unwrap_or_default());
    [first].into_iter().chain(cost(fit)).chain(memory::stores(fit)).collect()
}

fn cost(fit: &FitRow) -> Option<String> {
    let cost = fit.sample_cost?;
    let draw = match cost.ns_per_gradient.zip(cost.gradients_per_draw) {
        Some((ns, gradients)) => format!("{} a gradient × {} gradients a draw", fine_duration(ns), rough(gradients)),
        None => format!("{} a draw", fine_duration(cost.ns_per_draw)),
    };
    let whole = fine_duration(cost.ns_per_sample());
    Some(format!("One effective sample costs {whole} = {draw} × {} draws.", rough(cost.draws_per_sample)))
}

fn digest(fits: &[FitRow]) -> Vec<String> {
    let how_many = |has: &dyn Fn(&FitRow) -> bool| fits.iter().filter(|fit| has(fit)).count() as u64;
    let kinds = [
        (how_many(&|fit| fit.converged == Some(true)), "converged"),
        (how_many(&|fit| fit.converged == Some(false)), "did not converge"),
        (how_many(&FitRow::has_divergences), "had divergences"),
        (how_many(&|fit| fit.state == FitState::Running), "still running"),
        (how_many(&|fit| !matches!(fit.state, FitState::Finished | FitState::Running)), "did not finish"),
    ];
    let parts =
        Vec::from_iter(kinds.iter().filter(|it| it.0 > 0).map(|&(many, what)| format!("{} {what}", count(many))));
    let colon = if parts.is_empty() { "" } else { ": " };
    let mut sentences = vec![format!("{}{colon}{}.", counted(fits.len() as u64, "fit"), parts.join(", "))];
    let mut costed = Vec::from_iter(fits.iter().filter_map(|fit| Some((fit.sample_cost?.ns_per_sample(), fit))));
    costed.sort_by(|a, b| a.0.total_cmp(&b.0));
    let median = costed.get(costed.len() / 2).and_then(|(_, fit)| cost(fit));
    sentences.extend(median.map(|sentence| sentence.replacen("One", "In the median fit, one", 1)));
    sentences
}

fn verdict(summary: &Summary, whole_ns: u64) -> Option<&'static str> {
    let is_sound = |fit: &FitRow| fit.state == FitState::Finished && fit.converged == Some(true);
    if !summary.findings.is_empty() || summary.fits.is_empty() || !summary.fits.iter().all(is_sound) {
        return None;
    }
    let has_long_trajectories =
        |fit: &FitRow| fit.sample_cost.and_then(|it| it.gradients_per_draw) >= Some(VERY_LONG_TRAJECTORY);
    Some(if summary.fits.iter().any(has_long_trajectories) {
        "Its trajectories are very long, and no cause of that was found. Look for parameters that depend on each other."
    } else if summary.fits.iter().any(FitRow::has_divergences) {
        "No cause of slowness stands out. A few divergences usually go with a higher target acceptance rate."
    } else if whole_ns < QUICK_NS && !summary.models.is_empty() {
        "This run is sound and quick. In a longer one, the dearest part below would matter most."
    } else if whole_ns < QUICK_NS {
        "This run is sound and quick: there is nothing to mend."
    } else if summary.stages[0].name == RunStage::Compiling {
        "This run is sound. Most of its time is compiling, which does not grow with the draws."
    } else {
        "This run is sound, and no cause of slowness stands out."
    })
}

fn findings(summary: &Summary) -> Vec<Shown> {
    let (mut groups, mut ranks) = (Vec::<(&Finding, u64)>::new(), HashMap::new());
    let mut turns = HashMap::new();
    // The fit's own sentence says that it has not converged, and the cause says what to do.
    for finding in summary.findings.iter().filter(|finding| !finding.is_consequence) {
        // One fit may have several of a kind at one line. Its first joins the other fits' first, and so on.
        let place = (finding.kind, &finding.file, finding.line);
        let turn = *turns.entry((place, &finding.fit)).and_modify(|turn| *turn += 1).or_insert(0);
        let rank = *ranks.entry((place, turn)).or_insert(groups.len());
        match groups.get_mut(rank).filter(|(first, _)| first.fit.is_some() && first.fit != finding.fit) {
            Some((_, fits)) => *fits += 1,
            None => groups.push((finding, 1)),
        }
    }
    let shown = |(rank, (finding, fits)): (usize, (&Finding, u64))| {
        let whose = match &finding.fit {
            Some(fit) if fits > 1 => format!("({} fits, such as {}) ", count(fits), name(fit)),
            Some(fit) if summary.fits.len() > 1 => format!("({}) ", name(fit)),
            _ => String::new(),
        };
        let mut remedy = finding.remedy.split('\n').map(harmless);
        Shown {
            kind: finding.kind.name(),
            casts_doubt: finding.casts_doubt,
            message: whose + &harmless(&finding.message),
            remedy: remedy.next().unwrap_or_default(),
            code: remedy.collect(),
            check: summary.command.as_ref().filter(|_| rank == 0).and_then(|command| check(command, finding)),
            picture: json!(finding.picture),
        }
    };
    groups.into_iter().enumerate().map(shown).collect()
}

fn check(Command { program, script, has_other_arguments, .. }: &Command, finding: &Finding) -> Option<String> {
    use FindingKind::*;
    let measure = match finding.kind {
        // The next run's own answer shows whether those are gone.
        NotConverged | Stuck => return None,
        Funnel | Correlation | DearGradient | SlowFallback => " --per ess_bulk",
        Memory if finding.casts_doubt => return None,
        Memory => " --metric memory",
        _ => "",
    };
    let old = Path::new(script.as_ref()?);
    let new =
        old.with_file_name(if old.file_stem()? == "new" { "newer" } else { "new" }).with_extension(old.extension()?);
    let line = |script: &Path| {
        let words = shlex::try_join([program.as_str(), script.to_str()?]).ok()?;
        let line = if *has_other_arguments { words + " ARGUMENTS" } else { words };
        shlex::try_quote(&line).ok().map(Cow::into_owned)
    };
    Some(harmless(&format!("ppamltracer bench --auto{measure} {} {}", line(old)?, line(&new)?)))
}
