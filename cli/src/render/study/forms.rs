//! A study's document in each form that people read.

use std::fmt::Write;

use anstyle::Style;
use serde_json::json;

use super::document::{Document, Piece, Section, plain};
use super::{changes, growth, lead};
use crate::format::{harmless, wrapped};
use crate::gate::Gate;
use crate::render::page::{asset, displayable, page};
use crate::render::table::{STRONG, Tone, paragraph, section};
use crate::study::{Outcome, Study};

fn document(study: &Study) -> Document {
    match &study.outcome {
        Outcome::Changes { baseline, rivals, lead } => Document {
            answer: lead::sentences(lead, &study.measure),
            ..changes::document(baseline, rivals, &study.measure)
        },
        Outcome::Growth { parameter, programs } => growth::document(parameter, programs, &study.measure),
    }
}

fn gate(study: &Study) -> Vec<String> {
    study.gate.iter().flat_map(Gate::sentences).map(|sentence| harmless(&sentence)).collect()
}

pub fn text(study: &Study) -> String {
    let Document { answer, facts, subjects, tables, notes, .. } = document(study);
    let mut out = String::new();
    for (rank, sentence) in answer.iter().enumerate() {
        let style = if rank == 0 { STRONG } else { Style::new() };
        let _ = writeln!(out, "{style}{}{style:#}", wrapped(&plain(sentence), 0));
    }
    if !answer.is_empty() {
        out.push('\n');
    }
    let _ = writeln!(out, "{STRONG}{}{STRONG:#}", plain(&facts));
    out.extend(subjects.iter().map(|subject| paragraph(&plain(subject))));
    for Section { title, headings, rows, findings, .. } in tables {
        if !title.is_empty() {
            let _ = write!(out, "\n{STRONG}{}{STRONG:#}", plain(&title));
        }
        section(&headings, &rows, &mut out);
        out.extend(findings.iter().map(|finding| format!("\n{}\n", wrapped(&plain(finding), 0))));
    }
    out += &format!("\n{}", paragraph(&notes.join(" ")));
    out.extend(gate(study).first().map(|outcome| format!("\n{STRONG}{outcome}{STRONG:#}\n")));
    out
}

/// As a code span, in which nothing is a link, a mention or mathematics.
fn literal(text: &str) -> String {
    let fence = "`".repeat(1 + text.split(|c| c != '`').map(str::len).max().unwrap_or(0));
    let padding = if text.contains('`') { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}

fn marked_up(pieces: &[Piece]) -> String {
    let piece = |piece: &Piece| match piece {
        Piece::Ours(text) => text.clone(),
        Piece::Users(text) => literal(text),
    };
    pieces.iter().map(piece).collect()
}

pub fn markdown(study: &Study) -> String {
    let Document { answer, facts, subjects, tables, notes, .. } = document(study);
    let (mut out, gate) = (String::from_iter(answer.iter().map(|sentence| marked_up(sentence) + "\n\n")), gate(study));
    let _ = writeln!(out, "**{}**", marked_up(&facts));
    for Section { title, headings, rows, findings, .. } in tables {
        if !title.is_empty() {
            let _ = writeln!(out, "\n**{}**", marked_up(&title));
        }
        let _ = writeln!(out, "\n| {} |\n|---|{}---|", headings.join(" | "), "--:|".repeat(headings.len() - 2));
        for mut row in rows {
            if let Some(verdict) = row.cells.last_mut().filter(|_| row.tone != Tone::Plain) {
                *verdict = format!("**{verdict}**");
            }
            let name = if row.is_name_ours { row.name } else { literal(&row.name) };
            let _ = writeln!(out, "| {} | {} |", name.replace('|', "\\|"), row.cells.join(" | "));
        }
        out.extend(findings.iter().map(|finding| format!("\n{}\n", marked_up(finding))));
    }
    if let [outcome, failures @ ..] = &gate[..] {
        out += &format!("\n**{outcome}**\n");
        out.extend(failures.iter().map(|failure| format!("- {}\n", literal(failure))));
    }
    out.extend(subjects.iter().map(|subject| format!("\n{}\n", marked_up(subject))));
    out += &format!("\n{}\n", notes.join(" "));
    out.extend(study.warnings.iter().map(|text| format!("\n**Warning:** {}\n", literal(&harmless(text)))));
    out
}

pub fn html(study: &Study) -> String {
    let has_failed = study.gate.as_ref().is_some_and(|gate| gate.failed);
    let data =
        json!({"study": document(study), "warnings": study.warnings, "gate": gate(study), "has_failed": has_failed});
    page(&[], &[asset!("plots.js"), asset!("compare.js")], &displayable(&data))
}
