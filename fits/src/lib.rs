//! Records a run of a sampler, a *fit*, in a trace. Every binding and every adapter reports through this interface.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let tracer = ppamltracer_core::Tracer::open(folder.path().join("trace"))?;
//! use ppamltracer_fits::{Advance, Description, Draws, Fit, Outcome, Plan};
//!
//! let fit = Fit::begin(*tracer, Description::named("walk"))?;
//! let chain = fit.add_chain("chain 0", Plan { warm_up: 100, draws: Some(400) })?;
//! let (mut position, mut kept) = (0.0, Vec::new());
//! chain.start()?;
//! for _ in 0..500 {
//!     position = 0.5 * position + fastrand::f64();
//!     kept.push(position);
//!     chain.advance(Advance { iterations: 1, ..Advance::default() })?;
//! }
//! fit.add_draws(&Draws::of_scalar("position", 1, &kept[100..]))?;
//! fit.end(Outcome::Returned)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod autocovariance;
mod chain;
mod diagnostics;
mod draws;
mod epoch;
mod fit;
mod load;
mod lock;
mod memory;
mod model;
mod moments;
mod picture;
mod precision;
mod review;
mod ridge;
mod sample;
mod squeeze;
mod stan;
mod sys;
mod tally;
mod worst;

pub use chain::Chain;
pub use draws::Draws;
#[doc(hidden)]
pub use epoch::epoch_ns;
pub use fit::{Description, Fit, Outcome};
#[doc(hidden)]
pub use lock::patiently;
#[doc(hidden)]
pub use memory::{memory_fact, note_forecast, note_shortage};
#[doc(hidden)]
pub use model::Model;
pub use review::Role;
#[doc(hidden)]
pub use stan::{FILE_CLOCK_LAG_NS, Replay, StanFile, StanFit, StanModel, StanToken, modified_ns, stan_tokens};
#[doc(hidden)]
pub use sys::{ProcessMemory, Share, children_of, kills_for_memory, latest_pid, memory_limit, page_faults};
pub use tally::{Advance, Plan};
