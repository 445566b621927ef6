//! Stan's programs and files. Whoever has run the sampler, its chains' CSV files become a fit here.
//!
//! ```text
//! a chain's file ─► StanFile ─► Progress ─► the chain's reports
//!                      └─► its columns, at the end ─► the diagnostics ◄─ StanModel: the source and the data
//! ```

mod columns;
mod data;
mod file;
mod fit;
mod model;
mod profile;
mod progress;
mod replay;
mod settings;
mod source;

pub use file::{StanFile, modified_ns};
pub use fit::{FILE_CLOCK_LAG_NS, StanFit};
pub use model::StanModel;
pub use replay::Replay;
pub use source::{StanToken, stan_tokens};
