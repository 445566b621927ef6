//! A trace on disk: its files' names, the lock that its writers share, and completing what a dead one has left.

mod board;
mod budget;
mod definitions;
mod figures;
mod handover;
pub mod io;
mod journal;
mod lock;
mod paths;
mod recognise;
mod recover;
mod removal;
mod side;
mod snapshot;

pub use board::{Board, Slot};
pub use budget::NEGLIGIBLE_LEN;
pub use definitions::{DefinitionsFile, Locked};
pub use figures::{check_standing, write_figures};
pub use journal::Journal;
pub use paths::Paths;
pub use recognise::{check_replaceable, create};
pub use recover::{Death, Recovered};
pub use side::Side;
pub use snapshot::{Fault, StreamView, WriterView};
