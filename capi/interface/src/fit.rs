//! Runs of a sampler.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_uint};
use std::sync::{Arc, Mutex};

use ppamltracer_core::{Result, as_guest};
use ppamltracer_fits::{Advance, Chain, Description, Draws, Fit, Outcome, Plan, Role, patiently};

use crate::boundary::{Action, fill, optional_string, read, refuse, string};
use crate::tracer::{handle, ppaml_tracer_t};

/// For a count that the sampler does not know.
pub const PPAML_UNKNOWN: i64 = -1;

/// A run of a sampler.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ppaml_fit_t {
    opaque: u64,
}

/// The fits that have not ended, by serial number. The struct of one that has ended then gives an error.
struct Open {
    last_serial: u64,
    fits: BTreeMap<u64, Arc<Fit>>,
}

static OPEN: Mutex<Open> = Mutex::new(Open { last_serial: 0, fits: BTreeMap::new() });

/// Runs the body with signals held back, and on a stack of ours, since it takes locks and allocates.
fn run(body: impl FnOnce() -> Result<()>) -> c_int {
    Action::Other.run(|| as_guest(body))
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn known(count: i64) -> Option<u64> {
    (count > PPAML_UNKNOWN).then_some(count as u64)
}

/// # Safety
/// `fit` is null or valid for reading.
unsafe fn load(fit: *const ppaml_fit_t) -> Result<Arc<Fit>> {
    // SAFETY: the caller's promise is passed on.
    let serial = unsafe { read(fit) }?.opaque;
    let found = patiently(&OPEN)?.fits.get(&serial).cloned();
    found.ok_or_else(|| refuse("the fit has not begun, or has ended"))
}

/// # Safety
/// As for [`load`].
unsafe fn with_chain(fit: *const ppaml_fit_t, chain: usize, act: impl FnOnce(Chain) -> Result<()>) -> c_int {
    // SAFETY: the caller's promise is passed on.
    run(|| act(unsafe { load(fit) }?.chain(chain)?))
}

/// Begins a fit whose chains each make `warm_up` iterations and then `draws`, which may be
/// PPAML_UNKNOWN. `name`, `library` and `file` may be NULL. Fails with 1, as do all functions on fits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_fit_begin_at(
    tracer: *const ppaml_tracer_t,
    fit: *mut ppaml_fit_t,
    name: *const c_char,
    library: *const c_char,
    chains: usize,
    warm_up: u64,
    draws: i64,
    file: *const c_char,
    line: c_uint,
) -> c_int {
    let begin = || {
        // SAFETY: the crate's rule for pointers.
        let (tracer, [name, library, file]) =
            unsafe { (handle(tracer)?, [name, library, file].map(|it| optional_string(it).map(text))) };
        let fit = Fit::begin(tracer, Description { name, library, place: file.map(|file| (file, line)) })?;
        let names = (0..chains).map(|number| format!("chain {number}"));
        fit.add_chains(names, Plan { warm_up, draws: known(draws) }, false)?;
        let mut open = patiently(&OPEN)?;
        open.last_serial += 1;
        let serial = open.last_serial;
        open.fits.insert(serial, Arc::new(fit));
        Ok(ppaml_fit_t { opaque: serial })
    };
    // SAFETY: the crate's rule for pointers.
    run(|| unsafe { fill(fit, begin) })
}

/// Starts the clock of a chain. Chains count from 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_fit_start_chain(fit: *const ppaml_fit_t, chain: usize) -> c_int {
    // SAFETY: the crate's rule for pointers.
    unsafe { with_chain(fit, chain, |chain| chain.start()) }
}

/// Reports a chain's iterations since its last report, with their gradients and divergences, each
/// of which may be PPAML_UNKNOWN. Divergences in warm-up are ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_fit_advance(
    fit: *const ppaml_fit_t,
    chain: usize,
    iterations: u64,
    gradients: i64,
    divergences: i64,
) -> c_int {
    let advance =
        Advance { iterations, gradients: known(gradients), divergences: known(divergences), ..Advance::default() };
    // SAFETY: the crate's rule for pointers.
    unsafe { with_chain(fit, chain, |chain| chain.advance(advance)) }
}

/// Says more of the iteration that was last reported: its step size and its Hamiltonian, each of
/// which may be NaN, and whether it was cut off at the maximum depth, which may be PPAML_UNKNOWN.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_fit_describe_step(
    fit: *const ppaml_fit_t,
    chain: usize,
    step_size: f64,
    energy: f64,
    is_at_max_depth: c_int,
) -> c_int {
    let advance = Advance {
        step_size: Some(step_size),
        energy: Some(energy).filter(|energy| !energy.is_nan()),
        max_depth_draws: known(is_at_max_depth.min(1).into()),
        ..Advance::default()
    };
    // SAFETY: the crate's rule for pointers.
    unsafe { with_chain(fit, chain, |chain| chain.advance(advance)) }
}

/// Diagnoses a free parameter's draws after warm-up, which lie as in `double values[chains][draws][elements]`.
/// The array is not needed afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_fit_add_draws(
    fit: *const ppaml_fit_t,
    name: *const c_char,
    values: *const f64,
    chains: usize,
    draws: usize,
    elements: usize,
) -> c_int {
    // This may take long, so signals stay open.
    Action::Define.run(|| {
        // SAFETY: the crate's rule for pointers.
        let (fit, name) = as_guest(|| unsafe { Ok((load(fit)?, text(string(name)?))) })?;
        let len = chains.checked_mul(draws).and_then(|rows| rows.checked_mul(elements));
        let Some(len) = len.filter(|&len| len <= isize::MAX as usize / 8 && !values.is_null() && values.is_aligned())
        else {
            return Err(refuse("the draws must be an array of doubles"));
        };
        // SAFETY: the pointer is aligned and not null, and the caller gives so many numbers there.
        let values = unsafe { std::slice::from_raw_parts(values, len) };
        let shape = if elements == 1 { &[][..] } else { &[elements] };
        fit.add_draws(&Draws { name: &name, shape, role: Role::Free, chains, first: 0, elements, values })
    })
}

/// Ends a fit, and writes its diagnostics. `has_failed` is not 0 if the sampler ended with an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_fit_end(fit: *const ppaml_fit_t, has_failed: c_int) -> c_int {
    run(|| {
        // SAFETY: the crate's rule for pointers.
        let (serial, fit) = unsafe { (read(fit)?.opaque, load(fit)?) };
        patiently(&OPEN)?.fits.remove(&serial);
        fit.end(if has_failed == 0 { Outcome::Returned } else { Outcome::Failed })
    })
}
