//! Fits and their chains, as tables that the terminal and the page both show.

use std::cmp::Reverse;
use std::fmt::Write;

use ppamltracer_analysis::{ChainRow, Concern, FitRow, FitState, Stage};
use serde::Serialize;

use super::samplers::place;
use super::table::{Layout, Row, STRONG, Table, left_out, paragraph};
use crate::format::{count, counted, duration, name, or_dash, r_hat, shorten};

/// So many fits each get their sentences. More get a digest and a table.
pub const FEW_FITS: usize = 2;
const MAX_NAME_WIDTH: usize = 24;

/// A fit's chains.
#[derive(Serialize)]
pub struct Chains {
    table: Table,
    /// Whole sentences on what is wrong.
    concerns: Vec<String>,
}

impl Chains {
    fn write(&self, layout: Layout, out: &mut String) {
        write_table(&self.table, "more chain", layout, out);
        for concern in self.concerns.iter().take(layout.max_rows) {
            let _ = writeln!(out, "{STRONG}{concern}{STRONG:#}");
        }
    }
}

/// It leaves out the columns in which nothing is known. Each row starts with its name.
fn table_of<const N: usize>(title: String, headings: [&str; N], rows: Vec<[Option<String>; N]>) -> Table {
    let known = Vec::from_iter((1..N).filter(|&column| rows.iter().any(|row| row[column].is_some())));
    let row = |mut row: [Option<String>; N]| Row {
        name: or_dash(row[0].take()),
        cells: known.iter().map(|&column| or_dash(row[column].take())).collect(),
        ..Row::default()
    };
    let headings = [0].iter().chain(&known).map(|&column| headings[column].to_owned()).collect();
    Table { title, headings, rows: rows.into_iter().map(row).collect() }
}

fn remove_column(table: &mut Table, heading: &str) {
    if let Some(cell) = table.headings[1..].iter().position(|it| it == heading) {
        table.headings.remove(cell + 1);
        table.rows.iter_mut().for_each(|row| _ = row.cells.remove(cell));
    }
}

fn write_table(Table { title, headings, rows }: &Table, noun: &str, layout: Layout, out: &mut String) {
    let (shown, hidden) = rows.split_at(rows.len().min(layout.max_rows));
    if !title.is_empty() {
        let _ = write!(out, "\n{STRONG}{title}{STRONG:#}{}", if shown.is_empty() { "\n" } else { "" });
    }
    layout.section(headings, shown, out);
    if !hidden.is_empty() {
        *out += &left_out(&counted(hidden.len() as u64, noun), "--json lists them all");
    }
}

pub fn state_in_words(state: FitState) -> &'static str {
    match state {
        FitState::Running => "is running",
        FitState::Interrupted => "was interrupted",
        FitState::Failed => "ended with an error",
        FitState::Killed => "was killed",
        _ => "has finished",
    }
}

fn short_name(text: &impl ToString) -> String {
    shorten(&name(text), MAX_NAME_WIDTH)
}

fn line_of(fit: &FitRow) -> Option<String> {
    Some(shorten(&place(fit.file.as_ref(), fit.line), MAX_NAME_WIDTH)).filter(|place| !place.is_empty())
}

/// A row for each fit.
pub fn overview<'a>(fits: impl Iterator<Item = &'a FitRow>) -> Table {
    let whole = |ess: f64| count(ess.round() as u64);
    let row = |fit: &FitRow| {
        let more_than = if fit.lacks_warm_up_gradients() { ">" } else { "" };
        [
            Some(short_name(&fit.name)),
            line_of(fit),
            fit.library.as_ref().map(short_name),
            fit.sampler_ns.map(duration),
            fit.gradients.map(|gradients| format!("{more_than}{}", count(gradients))),
            fit.divergences.map(count),
            fit.ess_bulk.map(whole),
            fit.ess_tail.map(whole),
            fit.r_hat.map(|value| if value < 100.0 { r_hat(value) } else { "stuck".into() }),
            fit.worst_parameter.as_ref().map(short_name),
        ]
    };
    let headings = ["fit", "line", "library", "time", "gradients", "divergent", "ESS", "tail", "R-hat", "worst"];
    table_of(String::new(), headings, fits.map(row).collect())
}

/// A row for each of its chains. Those that are in trouble are also named below the table.
pub fn chains(fit: &FitRow) -> Chains {
    let row = |chain: &ChainRow| {
        let stage = match chain.stage {
            Stage::Waiting => "waiting",
            Stage::WarmUp => "warm-up",
            Stage::Sampling => "sampling",
            _ => "done",
        };
        let of_all = chain.planned_iterations.map(|all| format!(" of {}", count(all))).unwrap_or_default();
        [
            Some(short_name(&chain.name)),
            Some(stage.to_owned()),
            chain.iterations.map(|done| count(done) + &of_all),
            chain.gradients_per_draw.map(|mean| format!("{mean:.*}", usize::from(mean < 99.95))),
            chain.divergences.map(count),
            chain.step_size.map(|size| if size < 0.001 { format!("{size:.1e}") } else { format!("{size:.3}") }),
            chain.e_bfmi.map(|fraction| format!("{fraction:.2}")),
            chain.remaining_ns.filter(|_| chain.stage != Stage::Done).map(range),
        ]
    };
    let headings = ["chain", "stage", "iteration", "gradients a draw", "divergent", "step size", "E-BFMI", "time left"];
    let at = line_of(fit).map(|line| format!(" at {line}")).unwrap_or_default();
    let title = format!("{}{at} {}", short_name(&fit.name), state_in_words(fit.state));
    let concerns = fit.chains.iter().filter_map(concern).collect();
    Chains { concerns, table: table_of(title, headings, fit.chains.iter().map(row).collect()) }
}

/// Such as `40 s to 2 min`. More digits would claim more than is known.
fn range([least_ns, most_ns]: [u64; 2]) -> String {
    let rough = |ns: u64, round: fn(f64) -> f64| {
        let seconds = ns as f64 / 1e9;
        let (unit, size) = match seconds {
            ..120.0 => ("s", 1.0),
            ..7200.0 => ("min", 60.0),
            _ => ("h", 3600.0),
        };
        (count(round(seconds / size) as u64), unit)
    };
    match (rough(least_ns, f64::floor), rough(most_ns, f64::ceil)) {
        ((least, unit), (most, same)) if unit == same => format!("{least} to {most} {unit}"),
        ((least, small), (most, large)) => format!("{least} {small} to {most} {large}"),
    }
}

fn concern(chain: &ChainRow) -> Option<String> {
    let name = short_name(&chain.name);
    match chain.concern? {
        Concern::Behind { ratio } => {
            Some(format!("{name} is far behind: an iteration takes it {ratio:.0} times as long as the other chains."))
        }
        Concern::Idle { silent_ns } => {
            Some(format!("{name} has stopped using the processor, and has not advanced for {}.", duration(silent_ns)))
        }
        _ => None,
    }
}

pub fn write_ended(fits: &[FitRow], layout: Layout, out: &mut String) {
    write_table(&overview(fits.iter().filter(|fit| fit.state != FitState::Running)), "more fit", layout, out);
}

/// The fits that most need a look come first.
fn worst_first(fits: &[FitRow]) -> Vec<&FitRow> {
    let mut ranked = Vec::from_iter(fits);
    ranked.sort_by_key(|fit| {
        let ns_per_sample = fit.sample_cost.map_or(0, |cost| cost.ns_per_sample() as u64);
        Reverse((fit.state != FitState::Finished, fit.converged == Some(false), ns_per_sample))
    });
    ranked
}

/// What the answer leaves unsaid: a table if the fits are many, and the chains of the latest that have not finished.
pub fn write(fits: &[FitRow], layout: Layout, out: &mut String) {
    const MAX_UNFINISHED: usize = 8;
    const WORST: usize = 5;
    if fits.len() > 2 * WORST && layout.is_brief {
        let title = format!("The worst {WORST}");
        let worst = Table { title, ..overview(worst_first(fits).into_iter()) };
        write_table(&worst, "more fit", layout.with_rows(WORST), out);
    } else if fits.len() > FEW_FITS {
        write_ended(fits, layout, out);
    }
    let mut unfinished = Vec::from_iter(fits.iter().filter(|fit| fit.state != FitState::Finished));
    unfinished.sort_by_key(|fit| fit.state == FitState::Running);
    let hidden = unfinished.len().saturating_sub(MAX_UNFINISHED);
    unfinished[hidden..].iter().for_each(|fit| chains(fit).write(layout, out));
    if hidden > 0 {
        *out += &paragraph(&format!(
            "{} did not finish either; --json lists them all",
            counted(hidden as u64, "other fit")
        ));
    }
}

/// The chains of the running fits, within so many lines and columns.
pub fn write_running(fits: &[FitRow], height: usize, width: usize, out: &mut String) {
    /// A blank line, the title, the headings, and the count of the chains that are left out.
    const OTHER_LINES: usize = 4;
    let mut left = height;
    for fit in fits.iter().filter(|fit| fit.state == FitState::Running) {
        let mut chains = chains(fit);
        chains.concerns.truncate(2);
        let Some(max_rows @ 1..) = left.checked_sub(OTHER_LINES + chains.concerns.len()) else { return };
        let mut text = String::new();
        remove_column(&mut chains.table, "step size");
        remove_column(&mut chains.table, "E-BFMI");
        chains.write(Layout::within(width, max_rows), &mut text);
        left = left.saturating_sub(text.lines().count());
        *out += &text;
    }
}
