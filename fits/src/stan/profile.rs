//! The totals of a model's `profile` blocks, which CmdStan writes as it ends.

use std::fs;
use std::path::Path;

use ppamltracer_format::fact::Fact;

use super::file::modified_ns;
use super::source::StanSource;

/// A file that was not written within this of its chains' end is another run's.
const NEARBY_NS: u64 = 2_000_000_000;
/// After the name, which may have commas: the thread, three times, two sizes of stacks, and two counts of calls.
const NUMBERS: usize = 8;

/// One for each block and thread.
pub fn totals(file: &Path, ended_ns: u64, lane: &str, source: &StanSource) -> Vec<Fact> {
    let is_fresh = fs::metadata(file).is_ok_and(|it| it.is_file() && modified_ns(&it).abs_diff(ended_ns) <= NEARBY_NS);
    let text = is_fresh.then(|| fs::read_to_string(file).ok()).flatten().unwrap_or_default();
    let total = |line: &str| {
        let cells = Vec::from_iter(line.rsplitn(NUMBERS + 1, ','));
        let [plain_calls, autodiff_calls, _, _, _, _, seconds, _, name] = cells[..] else { return None };
        Some(Fact::Total {
            name: name.to_owned(),
            lane: lane.to_owned(),
            calls: plain_calls.parse::<u64>().ok()?.saturating_add(autodiff_calls.parse().ok()?),
            ns: (seconds.parse::<f64>().ok()? * 1e9) as u64,
            place: source.place_of_profile(name),
        })
    };
    text.lines().skip(1).filter_map(total).collect()
}
