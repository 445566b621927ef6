//! A model's gradient by line or by variable, for the terminal and for the page.

use std::collections::HashMap;
use std::fmt::Write;

use ppamltracer_analysis::{Finding, ListedLine, ModelLine, ModelRow, OtherLine};
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use super::samplers::place;
use super::sheet::SourceRow;
use super::source::untabbed;
use super::table::{FAINT, Layout, Row, STRONG, Share, left_out, paragraph};
use crate::format::{WIDTH, counted, cut, duration, harmless, name, shorten, wrapped};

/// Unless more are asked for, so many lines are shown, of those that have this share.
const BRIEF_LINES: usize = 6;
const LEAST_SHARE: f64 = 0.02;
const BRIEF_OTHER_LINES: usize = 3;
const LEAST_OTHER_NS: u64 = 10_000_000;
const MAX_PLACE_WIDTH: usize = 28;
const MAX_LISTED_LINES: usize = 5000;

pub fn write(model: &ModelRow, findings: &[Finding], layout: Layout, out: &mut String) {
    if model.by_variable {
        variables(model, layout, out);
    } else {
        lines(model, layout, out);
        other_lines("generated quantities", "a draw", &model.generated_quantities, layout, out);
        other_lines("data and transformed data", "once", &model.transformed_data, layout, out);
    }
    *out += &paragraph(&method(model));
    if let Some(remedy) = model.remedy().filter(|remedy| findings.iter().all(|finding| finding.remedy != *remedy)) {
        // Code is never wrapped, so that it can be pasted.
        let (sentence, code) = remedy.split_once('\n').unwrap_or((remedy, ""));
        let _ = writeln!(out, "{}", wrapped(&harmless(sentence), 0));
        out.extend(code.lines().map(|line| format!("    {}\n", harmless(line))));
    }
}

pub fn title(model: &ModelRow) -> String {
    format!("A gradient of {} takes {}", name(&model.name), duration(model.gradient_ns))
}

fn lines(model: &ModelRow, layout: Layout, out: &mut String) {
    let notable = model.lines.iter().filter(|line| line.share >= LEAST_SHARE).count().clamp(1, BRIEF_LINES);
    let (shown, others) =
        model.lines.split_at(model.lines.len().min(if layout.is_brief { notable } else { layout.max_rows }));
    let places = Vec::from_iter(shown.iter().map(|it| shorten(&place(it.file.as_ref(), it.line), MAX_PLACE_WIDTH)));
    let width = places.iter().map(|place| place.width()).max().unwrap_or(0);
    let _ = writeln!(out, "\n{STRONG}{}:{STRONG:#}", title(model));
    for (line, place) in shown.iter().zip(places) {
        let padding = " ".repeat(width - place.width());
        let margin = format!("{:>6} {:>8}  {place}{padding}  ", percent(line.share), duration(line.gradient_ns));
        let (indent, source) = (margin.width(), if line.line.is_some() { &line.source } else { "(no line)" });
        let _ = writeln!(out, "{margin}{}", cut(&harmless(source), WIDTH - indent));
        if line.line.is_some() {
            let _ = writeln!(out, "{:indent$}{FAINT}{}{FAINT:#}", "", cut(&details(line), WIDTH - indent));
        }
    }
    if !others.is_empty() {
        let (share, more) = (others.iter().map(|line| line.share).sum(), counted(others.len() as u64, "cheaper line"));
        let _ = writeln!(
            out,
            "{FAINT}{:>6}{:11}{more}; `ppamltracer annotate` shows the model{FAINT:#}",
            percent(share),
            ""
        );
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// Such as "cholesky, dot; 71% reverse; fused".
pub fn details(line: &ModelLine) -> String {
    let term = line.term.as_ref().map(|term| format!("from {term}"));
    let operations = Some(line.operations.join(", ")).filter(|text| !text.is_empty());
    let reverse = format!("{:.0}% reverse", 100.0 * line.reverse_ns as f64 / line.gradient_ns.max(1) as f64);
    let fused = line.fused.then(|| "fused".to_owned());
    harmless(&Vec::from_iter([term, operations, Some(reverse), fused].into_iter().flatten()).join("; "))
}

fn other_lines(title: &str, each: &str, lines: &[OtherLine], layout: Layout, out: &mut String) {
    let (most, least_ns) = if layout.is_brief { (BRIEF_OTHER_LINES, LEAST_OTHER_NS) } else { (layout.max_rows, 0) };
    let rows = lines.iter().filter(|line| line.line.is_some() && line.run_ns >= least_ns).take(most).map(|line| Row {
        name: cut(&harmless(&line.source), WIDTH / 2),
        cells: vec![place(line.file.as_ref(), line.line), duration(line.each_ns), duration(line.run_ns)],
        ..Row::default()
    });
    layout.section(&[title, "line", each, "in the run"], &Vec::from_iter(rows), out);
}

fn variables(model: &ModelRow, layout: Layout, out: &mut String) {
    let rows = model.variables.iter().take(layout.max_rows).map(|variable| Row {
        name: name(&variable.name),
        cells: vec![place(variable.file.as_ref(), variable.line), duration(variable.gradient_ns)],
        share: Some(Share::new(variable.gradient_ns, variable.gradient_ns, model.sum_ns)),
        ..Row::default()
    });
    layout.section(&["variable", "line", "gradient"], &Vec::from_iter(rows), out);
    if let Some(more @ 1..) = model.variables.len().checked_sub(layout.max_rows) {
        *out += &left_out(&counted(more as u64, "cheaper variable"), "--top 0 shows all");
    }
}

/// How a model's figures came about, and how they compare with the run's.
pub fn method(model: &ModelRow) -> String {
    let Some(backend) = &model.backend else {
        let (sum, whole) = (duration(model.sum_ns), duration(model.gradient_ns));
        return format!(
            "Each variable was compiled alone, apart from the run. Their sum is {sum}, and the whole {whole}."
        );
    };
    let points = if model.draws == 0 { "a starting point".to_owned() } else { counted(model.draws, "draw") };
    let mut text = format!("The gradient was measured apart from the run, with {}, at {points}.", name(backend));
    if let Some(run_ns) = model.run_gradient_ns.filter(|&ns| ns > 0) {
        let part = 100.0 * model.gradient_ns as f64 / run_ns as f64;
        let _ = write!(text, " That is {part:.0}% of the run's {} a gradient", duration(run_ns));
        text += if part <= 100.0 { ", which includes the sampler's own work." } else { "." };
    }
    if model.lines.iter().any(|line| line.fused && line.share >= LEAST_SHARE) {
        text += " Fused lines were compiled into one loop, whose time is divided by an estimate.";
    }
    text
}

/// The model's source with its margin.
pub fn page_data(model: &ModelRow) -> Value {
    let lines = HashMap::<_, _>::from_iter(model.lines.iter().map(|line| ((line.file.as_ref(), line.line), line)));
    let others = model.generated_quantities.iter().chain(&model.transformed_data);
    let mut run_ns = HashMap::<_, u64>::new();
    others.for_each(|line| *run_ns.entry((line.file.as_ref(), line.line)).or_default() += line.run_ns);
    let row = |key, text: String| {
        let line = lines.get(&key);
        let mut cells = line.map_or(vec![String::new(); 2], |it| vec![percent(it.share), duration(it.gradient_ns)]);
        cells.extend(run_ns.get(&key).map(|&ns| duration(ns)));
        SourceRow { number: key.1, cells, text, heat: line.map_or(0.0, |line| line.share), is_note: false }
    };
    let note = |text: String| SourceRow { number: None, cells: Vec::new(), text, heat: 0.0, is_note: true };

    let (mut rows, mut expected) = (Vec::new(), None);
    for ListedLine { file, number, text } in model.listing.iter().take(MAX_LISTED_LINES) {
        if expected.replace((file, number + 1)) != Some((file, *number)) {
            rows.push(note(place(Some(file), Some(*number))));
        }
        let key = (Some(file), Some(*number));
        rows.push(row(key, untabbed(text)));
        rows.extend(
            lines.get(&key).filter(|line| line.share >= LEAST_SHARE).map(|it| note(format!("└ {}", details(it)))),
        );
    }
    rows.extend(lines.contains_key(&(None, None)).then(|| row((None, None), "(no line)".to_owned())));
    let outside = (!run_ns.is_empty()).then_some("outside gradients");
    json!({
        "title": title(model),
        "headings": Vec::from_iter(["share", "gradient"].into_iter().chain(outside)),
        "rows": rows,
        "variables": if model.by_variable { &model.variables[..] } else { &[] },
        "sum_ns": model.sum_ns,
        "method": method(model),
    })
}
