//! Opening, flushing and closing.

use std::ffi::{c_char, c_int};
use std::time::Duration;

use ppamltracer_core::{Binding, Given, Handle, Options, Resolution, Result, path_of};

use crate::boundary::{Action, fill, optional_string, read, refuse, string};

/// An open trace.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ppaml_tracer_t {
    opaque: [u64; 2],
}

/// sizeof(ppaml_tracer_t), for foreign function interfaces.
#[unsafe(no_mangle)]
pub static ppaml_tracer_t_size: usize = size_of::<ppaml_tracer_t>();

/// For ppaml_options_t.resolution: microsecond ticks.
pub const PPAML_RESOLUTION_US: c_int = 1;
/// For ppaml_options_t.resolution: nanosecond ticks.
pub const PPAML_RESOLUTION_NS: c_int = 2;
/// For ppaml_options_t.enabled: record.
pub const PPAML_ENABLED: c_int = 1;
/// For ppaml_options_t.enabled: write no files, and let every call succeed.
pub const PPAML_DISABLED: c_int = 2;

/// Settings for ppaml_tracer_init_with. Start from all zeros: a field left at zero takes its value
/// from the environment variable named beside it.
#[repr(C)]
pub struct ppaml_options_t {
    /// The trace's base path (PPAMLTRACER_TRACE_BASE).
    base: *const c_char,
    /// A local folder for the side files (PPAMLTRACER_SIDE_DIR).
    side_dir: *const c_char,
    /// Processes with the same id join one trace (PPAMLTRACER_RUN_ID).
    run_id: *const c_char,
    /// PPAML_RESOLUTION_US or PPAML_RESOLUTION_NS (PPAMLTRACER_RESOLUTION).
    resolution: c_int,
    /// PPAML_ENABLED or PPAML_DISABLED (PPAMLTRACER_ENABLED).
    enabled: c_int,
    /// If not zero, the task that gets the first lane, "main", in place of the opening thread.
    main_task: u64,
    /// What a language binding adds to each call. Net times leave it out, with the cost that is measured.
    binding_cost_ns: u64,
    /// The size budget of a new trace, in bytes (PPAMLTRACER_MAX_SIZE).
    max_size: u64,
    /// Room for later settings. Must be zero.
    reserved: [u64; 5],
}

impl ppaml_options_t {
    /// # Safety
    /// Each string is null or NUL-terminated.
    unsafe fn convert(&self) -> Result<Options> {
        if self.reserved != [0; 5] {
            return Err(refuse("ppaml_options_t was not zeroed before use"));
        }
        // SAFETY: the caller's promise is passed on.
        let [base, side_dir, run_id] =
            [self.base, self.side_dir, self.run_id].map(|text| unsafe { optional_string(text) });
        let resolution = match self.resolution {
            0 => None,
            PPAML_RESOLUTION_US => Some(Resolution::Microseconds),
            PPAML_RESOLUTION_NS => Some(Resolution::Nanoseconds),
            _ => return Err(refuse("resolution must be 0, PPAML_RESOLUTION_US or PPAML_RESOLUTION_NS")),
        };
        let enabled = match self.enabled {
            0 => None,
            PPAML_ENABLED | PPAML_DISABLED => Some(self.enabled == PPAML_ENABLED),
            _ => return Err(refuse("enabled must be 0, PPAML_ENABLED or PPAML_DISABLED")),
        };
        let [base, side_dir] = [base, side_dir].map(|path| Some(path_of(path?).to_owned()));
        let run_id = run_id.map(|id| String::from_utf8_lossy(id).into());
        let max_size = Some(self.max_size).filter(|&bytes| bytes > 0);
        let options = Options::from(Given { base, resolution, enabled, side_dir, run_id, max_size })
            .binding(Binding { call_cost: Duration::from_nanos(self.binding_cost_ns), ..Binding::default() });
        Ok(if self.main_task == 0 { options } else { options.main_task(self.main_task) })
    }
}

/// # Safety
/// `tracer` is null or valid for reading.
pub unsafe fn handle(tracer: *const ppaml_tracer_t) -> Result<Handle> {
    // SAFETY: the caller's promise is passed on.
    unsafe { read(tracer) }.map(|tracer| Handle::from_bits(tracer.opaque[0]))
}

/// # Safety
/// `tracer` is null or valid for writing.
unsafe fn open(tracer: *mut ppaml_tracer_t, options: impl FnOnce() -> Result<Options>) -> c_int {
    let opened = || Ok(ppaml_tracer_t { opaque: [options()?.open()?.into_handle().to_bits(), 0] });
    // SAFETY: the caller's promise is passed on.
    Action::Open.run(|| unsafe { fill(tracer, opened) })
}

/// Opens the trace BASE.otf. It is joined if it is in use, and otherwise replaced.
///
/// Fails with 2 if the trace cannot be created, or 3 if a PPAMLTRACER_ variable has a bad value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_tracer_init(tracer: *mut ppaml_tracer_t, report_name_base: *const c_char) -> c_int {
    // SAFETY: the crate's rule for pointers.
    unsafe { open(tracer, || Ok(Options::new().base(path_of(string(report_name_base)?)))) }
}

/// As ppaml_tracer_init, with the base from PPAMLTRACER_TRACE_BASE. Fails with 5 if that is unset
/// or empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_tracer_init_from_env(tracer: *mut ppaml_tracer_t) -> c_int {
    // SAFETY: the crate's rule for pointers.
    unsafe { open(tracer, || Ok(Options::new())) }
}

/// As ppaml_tracer_init_from_env, with options that take precedence over the environment.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_tracer_init_with(tracer: *mut ppaml_tracer_t, options: *const ppaml_options_t) -> c_int {
    // SAFETY: the crate's rule for pointers.
    unsafe { open(tracer, || read(options)?.convert()) }
}

/// Moves buffered events to the events files, where other OTF tools can see them. Surviving a
/// crash does not depend on it. Fails with 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_tracer_flush(tracer: *const ppaml_tracer_t) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Other.run(|| unsafe { handle(tracer) }?.flush())
}

/// Ends the open calls as unfinished, and completes the files. Other threads may still be
/// recording: each of their calls either is in the trace or fails.
///
/// Fails with 1 if writing fails, if any event was lost, or if the tracer is not open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_tracer_done(tracer: *mut ppaml_tracer_t) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Other.run(|| unsafe { handle(tracer) }?.close())
}

/// Puts the calls that this thread starts from now on in a lane of this name. Fails with 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_tracer_name_lane(tracer: *const ppaml_tracer_t, name: *const c_char) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Other.run(|| unsafe { handle(tracer)?.name_lane(string(name)?) })
}

/// Puts them in a lane without a name of its own again. Fails with 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_tracer_unname_lane(tracer: *const ppaml_tracer_t) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Other.run(|| unsafe { handle(tracer)?.unname_lane() })
}

/// The library's version, such as "1.0.0".
#[unsafe(no_mangle)]
pub extern "C" fn ppaml_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
