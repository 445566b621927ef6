//! The trace that a run is about to replace, kept in case the run comes to nothing.

use std::fs;
use std::path::Path;

use ppamltracer_core::store::{DefinitionsFile, OnFile, Paths};

use crate::error::Result;
use crate::locate::files_of;
use crate::scratch::Scratch;
use crate::summary::{Detail, Summary};
use crate::trace::Trace;

/// A larger trace surely has calls, and is not read to find out.
const SMALL_BYTES: u64 = 100_000;

/// `--auto` records these phases before a Python program has got to its own work.
fn is_starting_up(phase: &[u8]) -> bool {
    phase == b"imports" || phase.ends_with(b".<module>")
}

/// Hard links to its files. A tracer removes the files that it replaces, and never changes them.
#[derive(Debug)]
pub struct LastTrace {
    paths: Paths,
    links: Scratch,
}

impl LastTrace {
    /// `None` if there is no trace, or if its filesystem has no hard links.
    pub fn keep(base: &Path) -> Option<Self> {
        let paths = Paths::new(base);
        if !paths.master().exists() {
            return None;
        }
        let links = Scratch::beside(base).ok()?;
        for file in files_of(&paths).ok()? {
            fs::hard_link(&file, links.path().join(file.file_name()?)).ok()?;
        }
        Some(Self { paths, links })
    }

    /// For when the program has failed. Puts it back if the trace that has replaced it shows nothing but imports, and says
    /// whether it has.
    pub fn restore_over_nothing(self) -> Result<bool> {
        let trace = Trace::at(&self.paths)?;
        if trace.size() > SMALL_BYTES {
            return Ok(false);
        }
        let new = Summary::of(&trace, &Detail::default())?;
        let has_calls = new.phases.iter().any(|phase| !is_starting_up(phase.name.as_bytes()));
        let has_figures = !new.counters.is_empty() || !new.totals.is_empty() || !new.fits.is_empty();
        if has_calls || has_figures || new.lost_events + new.unmatched_stops > 0 {
            return Ok(false);
        }
        let mut definitions = DefinitionsFile::new(self.paths.clone());
        let locked = definitions.lock()?;
        if locked.is_in_use() {
            return Ok(false);
        }
        locked.remove_trace()?;
        self.restore().map(|()| true)
    }

    /// Puts it back if a tracer has removed it and then failed to open.
    pub fn restore_if_gone(self) -> Result<()> {
        if self.paths.master().exists() || self.paths.definitions().exists() { Ok(()) } else { self.restore() }
    }

    fn restore(&self) -> Result<()> {
        let kept = Paths::new(&self.links.path().join(self.paths.base().file_name().unwrap_or_default()));
        for link in files_of(&kept)? {
            let file = self.paths.master().with_file_name(link.file_name().unwrap_or_default());
            fs::rename(link, &file).on("restore", &file)?;
        }
        Ok(())
    }
}
