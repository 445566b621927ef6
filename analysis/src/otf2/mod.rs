//! OTF2 archives, read into the same definitions and events as OTF 1.

mod archive;
mod chunks;
mod location;
mod metrics;
mod names;
pub mod own;

pub use archive::{Archive, Opened, anchor_id, files_of, is_anchor};
pub use location::{Pauses, read_location};
