//! The variables that configure a tracer.

use std::ffi::OsString;

/// The trace's base path.
pub const BASE: &str = "PPAMLTRACER_TRACE_BASE";
/// `us` or `ns`.
pub const RESOLUTION: &str = "PPAMLTRACER_RESOLUTION";
/// `0` turns tracing off.
pub const ENABLED: &str = "PPAMLTRACER_ENABLED";
/// `auto` or `monotonic`.
pub const CLOCK: &str = "PPAMLTRACER_CLOCK";
/// `0` turns off the measuring of CPU time.
pub const CPU: &str = "PPAMLTRACER_CPU";
/// The size budget, such as `100MB`.
pub const MAX_SIZE: &str = "PPAMLTRACER_MAX_SIZE";
/// The folder for side files.
pub const SIDE_DIR: &str = "PPAMLTRACER_SIDE_DIR";
/// Processes with the same run id join one trace, even one after another.
pub const RUN_ID: &str = "PPAMLTRACER_RUN_ID";
/// The folder in which the programs of `run --auto` leave their results.
#[doc(hidden)]
pub const AUTO: &str = "PPAMLTRACER_AUTO";
/// `lines` or `variables`, as given to `--auto`.
#[doc(hidden)]
pub const AUTO_GRADIENT: &str = "PPAMLTRACER_AUTO_GRADIENT";
/// The patterns of `run --functions`, each with a newline after it.
#[doc(hidden)]
pub const AUTO_FUNCTIONS: &str = "PPAMLTRACER_AUTO_FUNCTIONS";

/// An empty one counts as unset.
pub(crate) fn read(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}
