//! `ppamltracer view`: the report's page, with every call on demand.

mod server;

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use ppamltracer_analysis::{Explorer, Summary, Trace, WarningKind};

use crate::arguments::Part;
use crate::error::Result;
use crate::render::report_data;
use crate::{output, progress, read};
use server::Snapshot;

const LEAST_PAUSE: Duration = Duration::from_secs(1);
/// Reading a running trace again takes at most this part of the time.
const PAUSE_FACTOR: u32 = 3;

fn snapshot(trace: &Trace, version: u64) -> Result<(Arc<Snapshot>, Summary)> {
    let summary = report_data::summary(trace)?;
    let explorer = Explorer::of(trace, &summary)?;
    let report = report_data::data(trace, &summary, explorer.overview(), Some(version));
    Ok((Arc::new(Snapshot { version, report: report.to_string(), explorer }), summary))
}

/// Goes on until a signal ends it.
pub fn view(given: &Path, part: &Part, port: Option<u16>) -> Result<()> {
    let open = || read::open(&[given.to_owned()], part.selection()?, part.net);
    let (mut trace, began, mut version) = (open()?, Instant::now(), 0);
    let (first, mut summary) = progress::reading(&trace, || snapshot(&trace, version))?;
    read::warn(&summary.warnings);
    let (shown, mut reading_time) = (Arc::new(Mutex::new(first)), began.elapsed());
    output::sentence(&server::serve(shown.clone(), port)?)?;
    output::note("open that address in a browser; Ctrl-C ends this");
    let mut last_fault = None;
    loop {
        thread::sleep(LEAST_PAUSE.max(PAUSE_FACTOR * reading_time));
        if !summary.warnings.iter().any(|warning| warning.kind == WarningKind::Running) && !trace.is_replaced() {
            continue;
        }
        let began = Instant::now();
        match open().and_then(|latest| Ok((snapshot(&latest, version + 1)?, latest))) {
            Ok(((next, its_summary), latest)) => {
                *shown.lock().expect("the server has panicked") = next;
                (trace, summary, version, last_fault) = (latest, its_summary, version + 1, None);
            }
            Err(error) if last_fault != Some(error.to_string()) => {
                output::warning(&format!("{error}; the page stays as it was"));
                last_fault = Some(error.to_string());
            }
            Err(_) => {}
        }
        reading_time = began.elapsed();
    }
}
