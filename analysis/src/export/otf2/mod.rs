//! An OTF2 archive. It is written in a hidden folder, and moved into place once it is whole.

mod catalogue;
mod locations;

use std::fs::{self, File};
use std::path::Path;

use ppamltracer_core::store::{Access, OnFile, random_id};
use ppamltracer_format::journal;
use ppamltracer_format::journal::TimeSource;
use ppamltracer_format::otf2::anchor::Anchor;
use ppamltracer_format::otf2::definitions::{Definition, Owner};

use crate::calls::walk;
use crate::error::{Error, Result};
use crate::locate::identity;
use crate::otf2::own::CREATOR;
use crate::otf2::{files_of, is_anchor};
use crate::scratch::Scratch;
use crate::sniff;
use crate::summary::{Summary, WarningKind};
use crate::trace::Trace;
use catalogue::{Catalogue, DEFINITION_CHUNK_SIZE, ROOT};
use locations::{EVENT_CHUNK_SIZE, Locations};

/// Only an archive is replaced, and only its own files are removed.
fn check(trace: &Trace, anchor: &Path) -> Result<()> {
    let (definitions, folder) = files_of(anchor);
    let is_old = is_anchor(anchor) && sniff::start_of(anchor).is_some_and(|start| Anchor::is_one(&start));
    let is_archives = |file: fs::DirEntry| ["evt", "def"].iter().any(|it| file.path().extension() == Some(it.as_ref()));
    let holds_more = fs::read_dir(&folder).map_or(folder.exists(), |files| !files.flatten().all(is_archives));
    let in_the_way = [anchor, &definitions, &folder].into_iter().find(|path| path.exists() && !is_old);
    match in_the_way.or(holds_more.then_some(&folder)) {
        _ if anchor.extension() != Some("otf2".as_ref()) => {
            Err(Error::about(anchor, "the name of an OTF2 archive ends in .otf2"))
        }
        _ if is_old && identity(anchor) == identity(trace.base()) => {
            Err(Error::about(anchor, "this is both the input and the output; choose another name"))
        }
        Some(path) => {
            Err(Error::about(path, format!("the archive {} would replace this; choose another name", anchor.display())))
        }
        None => Ok(()),
    }
}

pub fn write(trace: &Trace, summary: &Summary, anchor: &Path) -> Result<()> {
    check(trace, anchor)?;
    let scratch = Scratch::beside(anchor).on("create", anchor)?;
    let ((definitions, folder), new) = (files_of(anchor), scratch.path().join("new.otf2"));
    let (new_definitions, new_folder) = files_of(&new);
    write_files(trace, summary, &new)?;
    let access = Access::of(anchor).and(Access::of(&definitions));
    let events = fs::read_dir(&new_folder).on("read", &new_folder)?.flatten().map(|entry| entry.path());
    for file in events.chain([new.clone(), new_definitions.clone()]) {
        access.grant(&File::open(&file).on("open", &file)?);
    }
    // The anchor goes first and comes last, as it is what makes the files an archive.
    for (old, name) in [(anchor, "anchor"), (&folder, "folder")].into_iter().filter(|it| it.0.exists()) {
        fs::rename(old, scratch.path().join(name)).on("remove", old)?;
    }
    let moves = [(&new_folder, folder.as_path()), (&new_definitions, &definitions), (&new, anchor)];
    Ok(moves.into_iter().try_for_each(|(from, to)| fs::rename(from, to).on("create", to))?)
}

fn write_files(trace: &Trace, summary: &Summary, anchor: &Path) -> Result<()> {
    let (definitions, folder) = files_of(anchor);
    fs::create_dir(&folder).on("create", &folder)?;
    let (offset, end) = summary.span;
    let epoch_ns = trace.zero_epoch_ns().and_then(|zero| trace.to_ns(offset).checked_add_signed(zero));
    let clock = Definition::Clock { ticks_per_second: trace.ticks_per_second, offset, length: end - offset, epoch_ns };
    let mut catalogue = Catalogue::create(&definitions, &clock)?;
    trace.writers.iter().for_each(|(&id, writer)| catalogue.add_process(id, writer));

    let (mut damage, mut count) = (trace.damage.clone(), 0);
    for stream in trace.pass() {
        let mut locations = Locations::new(&mut catalogue, &folder, summary.span, count);
        let walked = walk(trace, stream, &mut locations)?;
        // Waits come with the calls, and so are not all there for a part of them.
        let has_all_waits = trace.narrowing.is_none() && !stream.is_folded;
        let timing = if stream.timing == TimeSource::Cpu && !has_all_waits { TimeSource::Wall } else { stream.timing };
        count = locations.finish(walked.span, timing, trace, &walked.tables)?;
        damage.extend(walked.damage());
    }
    if count == 0 {
        return Err(Error::about(trace.base(), "it has no events, and an OTF2 archive needs at least one location"));
    }
    damage.extend(summary.kept_only().map(|_| {
        let (kept, calls) = (summary.kept_calls, summary.calls());
        format!("this was exported from a trace whose size budget kept only {kept} of its {calls} calls")
    }));
    let is_interrupted = summary.warnings.iter().any(|warning| warning.kind == WarningKind::Interrupted);
    let facts = trace.definitions.journal.facts.iter().filter(|_| trace.narrowing.is_none());
    let notes = damage.iter().map(|what| journal::damage_note(what)).chain(facts.map(|fact| fact.note()));
    notes
        .chain(is_interrupted.then(journal::interrupted_note))
        .for_each(|note| catalogue.add_notes(Owner::Node(ROOT), [note]));

    let creator = format!("{CREATOR} {}", env!("CARGO_PKG_VERSION"));
    let about = Anchor {
        event_chunk_size: EVENT_CHUNK_SIZE,
        definition_chunk_size: DEFINITION_CHUNK_SIZE,
        locations: count,
        definitions: catalogue.finish()?,
        creator: creator.as_bytes(),
        id: random_id(),
    };
    Ok(fs::write(anchor, about.encode()).on("write", anchor)?)
}
