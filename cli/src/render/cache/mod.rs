//! The cache report: aggregate figures, functions, phases and annotated source.

mod columns;
mod margin;

use std::collections::{HashMap, HashSet};
use std::path::Path;

use ppamltracer_analysis::cache::{AccessSize, Costs, Function, Line, Profile};

pub use columns::Columns;

use super::sheet::{Block, Sheet};
use super::source::Sources;
use super::table::{Row, Table};
use crate::format::{count, counted, name};
use columns::{Cell, percentage, row_of};
use margin::{CostMargin, PHASE_LINE};

const MAX_PHASE_LINES: usize = 5;
const MAX_CHANGED_LINES: usize = 20;

/// Puts functions, phases and phases' lines in the order of the report.
pub fn sort(profile: &mut Profile, columns: &Columns) {
    profile.functions.sort_by_cached_key(|function| (columns.order(&function.costs), function.name.clone()));
    profile.phases.sort_by_cached_key(|phase| (columns.order(&phase.costs), phase.name.clone()));
    profile.phases.iter_mut().for_each(|phase| phase.lines.sort_by_cached_key(|line| columns.order(&line.costs)));
}

/// Functions under the fraction `threshold` share a row. `method` says how phases were measured.
pub fn sheet(
    profile: &Profile,
    columns: &Columns,
    threshold: f64,
    method: Option<&str>,
    sources: &Sources<'_>,
) -> Sheet {
    let title = match &profile.commands[..] {
        [] => "profile".to_owned(),
        [command, ..] if profile.commands.iter().all(|other| other == command) => name(command),
        [before, after] if profile.before.is_some() => format!("{} → {}", name(before), name(after)),
        [first, others @ ..] => format!("{} and {}", name(first), counted(others.len() as u64, "other")),
    };
    let mut sheet =
        Sheet { title, facts: facts(profile, columns), warnings: profile.warnings.clone(), ..Sheet::default() };
    sheet.say(simulation(profile, columns));
    if let Some(before) = &profile.before {
        sheet.blocks.push(changed_totals(before, &profile.totals, columns));
    } else {
        sheet.blocks.extend(aggregates(profile, columns));
        sheet.say(extent(profile, columns));
    }
    sheet.blocks.push(functions(profile, columns, threshold));
    if !profile.phases.is_empty() {
        sheet.blocks.push(phases(profile, columns));
        sheet.say(
            format!("A phase's figures leave out the phases nested in it. {}", method.unwrap_or_default()).trim_end(),
        );
    }
    if profile.before.is_some() && profile.lines.iter().any(|line| line.line > 0) {
        sheet.blocks.push(changed_lines(profile, columns, threshold));
        sheet.say(
            "Lines have their later numbers. An edit within a function shows as changes on the lines below it too.",
        );
    }
    let margin = CostMargin { profile, columns };
    let (files, hot) = margin.files();
    sources.add_to(&mut sheet, &margin, &files, hot);
    sheet
}

fn facts(profile: &Profile, columns: &Columns) -> String {
    let totals = &profile.totals;
    let instructions =
        totals.measure(&["Ir"]).filter(|_| columns.has_misses).map(|measure| ("instructions".to_owned(), measure));
    let figures = instructions.iter().chain(columns.shown.iter().take(2));
    Vec::from_iter(figures.map(|(title, measure)| format!("{} {title}", columns.count(totals.get(measure)).text)))
        .join(", ")
}

pub const NO_CACHE_EVENTS: &str = "This profile has no cache events, so its references and misses are unknown. To get \
                                   them, use `ppamltracer cache --run -- CMD`, or give Valgrind --cache-sim=yes.";

fn simulation(profile: &Profile, columns: &Columns) -> String {
    if !columns.has_misses {
        return NO_CACHE_EVENTS.to_owned();
    }
    let (level, prefix) = if columns.is_last_level { ("last", "LL: ") } else { ("first", "D1: ") };
    let cache = profile.caches.iter().find_map(|cache| Some(format!(" ({})", cache.to_string().strip_prefix(prefix)?)));
    let difference = if columns.is_difference { " Each figure is after less before." } else { "" };
    format!(
        "Misses are simulated, not measured: they are those of a {level}-level data cache{}.{difference}",
        cache.unwrap_or_default()
    )
}

fn extent(profile: &Profile, columns: &Columns) -> String {
    let files = counted(margin::by_file(profile).count() as u64, "file");
    let (functions, points) = (profile.functions.len() as u64, profile.program_points as u64);
    let hint = " For figures by access size, use --run, or give Callgrind --dump-instr=yes.";
    let hint = if columns.has_misses && !columns.is_difference && profile.access_sizes.is_empty() { hint } else { "" };
    format!("{files}, {} and {} have costs.{hint}", counted(functions, "function"), counted(points, "program point"))
}

/// A table each for references, reads and writes.
fn aggregates(profile: &Profile, columns: &Columns) -> Vec<Block> {
    let total = |event: &str| profile.totals.measure(&[event]).map_or(0, |measure| profile.totals.get(&measure));
    let miss_events = if columns.is_last_level { ["DLmr", "DLmw"] } else { ["D1mr", "D1mw"] };
    let of_size = |size: &AccessSize| match columns.is_last_level {
        true => [[size.reads, size.writes], [size.last_level_read_misses, size.last_level_write_misses]],
        false => [[size.reads, size.writes], [size.read_misses, size.write_misses]],
    };
    let size_name = |size: &AccessSize| match size.bytes {
        Some(bytes @ ..=8) => counted(bytes as u64, "byte"),
        Some(_) => "wider".to_owned(),
        None => "size unknown".to_owned(),
    };
    let mut names = Vec::from(["1 byte", "2 bytes", "4 bytes", "8 bytes", "wider"].map(str::to_owned));
    for name in profile.access_sizes.iter().map(size_name) {
        names.extend((!names.contains(&name)).then_some(name));
    }
    names.retain(|_| !profile.access_sizes.is_empty());

    let table = |(title, kinds): (&str, std::ops::Range<usize>)| {
        let sum = |figures: [[i128; 2]; 2]| figures.map(|by_kind| by_kind[kinds.clone()].iter().sum::<i128>());
        let all = sum([["Dr", "Dw"].map(total), miss_events.map(total)]);
        let row = |name: &str, [count, misses]: [i128; 2], is_nested| {
            let mut cells = vec![
                columns.count(count),
                percentage(count, all[0]),
                columns.count(misses),
                percentage(misses, all[1]),
                percentage(misses, count),
            ];
            cells.retain(|cell| !columns.is_difference || !cell.text.ends_with(['%', '-']));
            row_of(name.to_owned(), cells, is_nested)
        };
        let by_size = names.iter().map(|name| {
            let sizes =
                profile.access_sizes.iter().filter(|size| size_name(size) == *name).map(|size| sum(of_size(size)));
            row(name, sizes.fold([0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]), true)
        });
        let headings: &[&str] = if columns.is_difference {
            &["count", "misses"]
        } else {
            &["count", "share", "misses", "share", "miss rate"]
        };
        Block::Table(Table {
            title: title.to_owned(),
            headings: [title.to_lowercase()]
                .into_iter()
                .chain(headings.iter().map(|&heading| heading.to_owned()))
                .collect(),
            rows: [row("total", all, false)].into_iter().chain(by_size).collect(),
        })
    };
    [("References", 0..2), ("Reads", 0..1), ("Writes", 1..2)]
        .into_iter()
        .filter(|_| columns.has_misses)
        .map(table)
        .collect()
}

fn plain(number: i128) -> Cell {
    Cell {
        text: format!("{}{}", if number < 0 { "-" } else { "" }, count(number.unsigned_abs())),
        value: number as f64,
    }
}

fn changed_totals(before: &Costs, change: &Costs, columns: &Columns) -> Block {
    let row = |(title, measure): &(String, _)| {
        let (before, change) = (before.get(measure), change.get(measure));
        let cells = vec![plain(before), plain(before + change), columns.count(change), percentage(change, before)];
        row_of(title.clone(), cells, false)
    };
    let headings = ["total", "before", "after", "change", "relative"].map(str::to_owned).into();
    Block::Table(Table { title: "Totals".to_owned(), headings, rows: columns.shown.iter().map(row).collect() })
}

fn base_name(file: &ppamltracer_analysis::Name) -> String {
    name(&file.as_path().file_name().unwrap_or_default().display())
}

fn functions(profile: &Profile, columns: &Columns, threshold: f64) -> Block {
    let whole = profile.before.as_ref().unwrap_or(&profile.totals);
    let (shown, folded): (Vec<&Function>, Vec<_>) =
        profile.functions.iter().partition(|function| columns.reaches(&function.costs, whole, threshold));
    let mut running = whole.zero();
    let mut row = |name: String, costs: &Costs, before: Option<&Costs>| {
        running.add(costs);
        row_of(name, with_earlier(columns.cells(costs, Some(&running)), before, columns), false)
    };
    let mut namesakes = HashMap::<_, HashSet<_>>::new();
    shown.iter().for_each(|function| {
        _ = namesakes.entry(function.file.as_path().file_name()).or_default().insert(&function.file)
    });
    let loader = profile.loader();
    let label = |function: &Function| {
        let path = function.file.as_path();
        let folder = path.parent().and_then(Path::file_name).filter(|_| namesakes[&path.file_name()].len() > 1);
        let folder = folder.map_or(String::new(), |folder| name(&folder.display()) + "/");
        let place = function.object.as_ref().filter(|_| function.file.as_bytes() == b"???").unwrap_or(&function.file);
        let is_loader = loader.is_some_and(|loader| std::ptr::eq(loader, function));
        name(&function.name) + &if is_loader { String::new() } else { format!(" ({folder}{})", base_name(place)) }
    };
    let mut rows =
        Vec::from_iter(shown.iter().map(|function| row(label(function), &function.costs, function.before.as_ref())));
    if !folded.is_empty() {
        let mut rest = whole.zero();
        folded.iter().for_each(|function| rest.add(&function.costs));
        let percent = (threshold * 1e8).round() / 1e6;
        let name = format!("{} more, each under {percent}%", count(folded.len() as u64));
        rows.push(Row { stays_last: true, ..row(name, &rest, None) });
    }
    Block::Table(Table { title: "Functions".to_owned(), headings: headings("function", true, profile, columns), rows })
}

/// A difference also has the earlier costs.
fn headings(first: &str, has_running: bool, profile: &Profile, columns: &Columns) -> Vec<String> {
    let earlier = profile.before.iter().flat_map(|_| columns.titles()).map(|title| format!("{title} before"));
    columns.headings(first, has_running).into_iter().chain(earlier).collect()
}

fn with_earlier(mut cells: Vec<Cell>, before: Option<&Costs>, columns: &Columns) -> Vec<Cell> {
    cells.extend(before.iter().flat_map(|before| columns.shown.iter().map(|(_, measure)| plain(before.get(measure)))));
    cells
}

fn line_row(line: &Line, columns: &Columns, is_nested: bool) -> Row {
    let cells = with_earlier(columns.cells(&line.costs, None), line.before.as_ref(), columns);
    row_of(format!("{}:{}", base_name(&line.file), line.line), cells, is_nested)
}

fn changed_lines(profile: &Profile, columns: &Columns, threshold: f64) -> Block {
    let whole = profile.before.as_ref().unwrap_or(&profile.totals);
    let mut lines =
        Vec::from_iter(profile.lines.iter().filter(|it| it.line > 0 && columns.reaches(&it.costs, whole, threshold)));
    lines.sort_by_cached_key(|line| columns.order(&line.costs));
    let rows = lines.into_iter().take(MAX_CHANGED_LINES).map(|line| line_row(line, columns, false)).collect();
    Block::Table(Table { title: "Lines".to_owned(), headings: headings("line", false, profile, columns), rows })
}

fn phases(profile: &Profile, columns: &Columns) -> Block {
    let mut rows = Vec::new();
    for phase in &profile.phases {
        let cells = with_earlier(columns.cells(&phase.costs, None), phase.before.as_ref(), columns);
        rows.push(row_of(name(&phase.name), cells, false));
        let is_listed = |line: &&Line| line.line > 0 && columns.reaches(&line.costs, &phase.costs, PHASE_LINE);
        rows.extend(
            phase.lines.iter().filter(is_listed).take(MAX_PHASE_LINES).map(|line| line_row(line, columns, true)),
        );
    }
    Block::Table(Table { title: "Phases".to_owned(), headings: headings("phase", false, profile, columns), rows })
}
