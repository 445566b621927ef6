//! An update of a running trace, as text.

use std::fmt::Write;
use std::path::Path;

use ppamltracer_analysis::{Name, OpenCall, Update, WarningKind};
use unicode_width::UnicodeWidthStr;

use super::summary::{counters, other_counters, self_time};
use super::table::{FAINT, Row, STRONG, Share, section_within};
use super::{fits, memory};
use crate::format::{WIDTH, count, counted, duration, harmless, name, number, shorten};
use crate::sys::terminal::Size;

/// In a narrower terminal, the table has fewer columns.
const WIDE: usize = 90;
/// A section's blank line and headings.
const HEAD_ROWS: usize = 2;

/// As much of it as fits in `room`.
pub fn update(update: &Update, base: &Path, room: Option<Size>) -> String {
    let Size { rows, columns } = room.unwrap_or(Size { rows: usize::MAX, columns: WIDTH });
    let (summary, width) = (&update.summary, columns.min(WIDTH));
    let facts = format!(": {} so far in {}", counted(summary.calls(), "call"), duration(summary.wall_ns));
    let base = shorten(&name(&base.display()), width.saturating_sub(facts.width()).max(10));
    let mut out = format!("{STRONG}{base}{STRONG:#}{facts}\n");
    out.extend(memory::now(update).map(|line| format!("{FAINT}{}{FAINT:#}\n", shorten(&line, width))));
    // That calls are open, and the program runs, is what the rest shows.
    let is_news = |kind| !matches!(kind, WarningKind::Running | WarningKind::Unfinished | WarningKind::UnclosedChild);
    for warning in summary.warnings.iter().filter(|warning| is_news(warning.kind)).take(rows / 8) {
        let line = format!("warning: {}", harmless(&warning.message));
        let _ = writeln!(out, "{}", if room.is_some() { shorten(&line, columns) } else { line });
    }
    fits::write_running(&summary.fits, rows.saturating_sub(out.lines().count()) / 3 * 2, width, &mut out);
    let left = rows.saturating_sub(out.lines().count());
    let mut below = String::new();
    lanes(&update.lanes, (left / 3).max(left.saturating_sub(summary.phases.len() + HEAD_ROWS)), width, &mut below);
    phases(update, left.saturating_sub(below.lines().count()), width, &mut out);
    out += &below;
    let (mut ended, others) = (String::new(), other_counters(summary));
    fits::write_ended(&summary.fits, super::Layout::within(width, usize::MAX), &mut ended);
    if width >= WIDE && out.lines().count() + ended.lines().count() <= rows {
        out += &ended;
    }
    if out.lines().count() + HEAD_ROWS + others.len() <= rows {
        counters(&others, super::Layout::PAGE, &mut out);
    }
    out
}

/// A section of at most `height` lines. If the rows do not fit, its last line counts the rest.
fn fitted(mut rows: Vec<Row>, height: usize, noun: &str, draw: impl FnOnce(&[Row], &mut String), out: &mut String) {
    let shown = if rows.len() + HEAD_ROWS <= height { rows.len() } else { height.saturating_sub(HEAD_ROWS + 1) };
    let more = rows.drain(shown..).len();
    draw(&rows, out);
    if more > 0 && shown > 0 {
        let _ = writeln!(out, "{FAINT}and {}{FAINT:#}", counted(more as u64, noun));
    }
}

fn phases(update: &Update, height: usize, width: usize, out: &mut String) {
    let times = if width >= WIDE { 4 } else { 2 };
    let has_growth = width >= WIDE && memory::growth_matters(&update.summary);
    let has_shares = update.summary.run_ns().is_some();
    let rows =
        update.summary.phases.iter().map(|phase| {
            let recent = update.recent.get(&phase.name);
            let spread = phase.durations.into_iter().flat_map(|all| [all.mean_ns, all.max_ns]);
            let own = self_time(phase.self_ns, phase.parts.is_self_a_bound);
            let mut cells = vec![count(phase.calls), duration(phase.total_ns), own];
            cells.extend(spread.map(duration).take(times - 2));
            cells.extend(recent.map(|it| {
                if it.rate < 100.0 { number((it.rate * 10.0).round() / 10.0) } else { count(it.rate as u64) }
            }));
            cells.extend(has_growth.then(|| memory::growth_cell(phase)));
            let share = recent.filter(|_| has_shares).map(|recent| Share::of_fractions(recent.total, recent.own));
            Row { name: name(&phase.name), cells, share, ..Row::default() }
        });
    let mut headings = [&["phase", "calls", "total", "self", "mean", "max"][..2 + times], &["calls/s"]].concat();
    headings.extend(has_growth.then_some(memory::GROWTH_HEADING));
    let draw = |rows: &[Row], out: &mut String| section_within(width, "recent share", &headings, rows, out);
    fitted(rows.collect(), height, "smaller phase", draw, out);
}

/// Such as "main  sample 12.1 s › step 3.20 ms". Where a lane is too deep for the line, its middle goes.
fn lanes(lanes: &[(Name, Vec<OpenCall>)], height: usize, width: usize, out: &mut String) {
    let lane_width = lanes.iter().map(|lane| name(&lane.0).width()).max().unwrap_or(0).clamp(4, 4.max(width / 4));
    let line =
        |lane: &str, rest: &str| format!("{lane}{}  {rest}", " ".repeat(lane_width.saturating_sub(lane.width())));
    let rows = lanes.iter().map(|(lane, calls)| {
        let room = width.saturating_sub(lane_width + 2);
        let call =
            |call: &OpenCall| format!("{} {}", shorten(&name(&call.phase), room / 3), duration(call.duration_ns));
        let mut path = Vec::from_iter(calls.iter().rev().take(room).rev().map(call));
        while path.len() > 3 && path.join(" › ").width() > room {
            path.splice(1..3, ["…".to_owned()]);
        }
        Row { name: line(&shorten(&name(lane), lane_width), &path.join(" › ")), ..Row::default() }
    });
    let draw = |rows: &[Row], out: &mut String| {
        if !rows.is_empty() {
            let _ = writeln!(out, "\n{FAINT}{}{FAINT:#}", line("lane", "is now in"));
            rows.iter().for_each(|row| out.extend([&row.name, "\n"]));
        }
    };
    fitted(rows.collect(), height, "other lane", draw, out);
}
