//! Open Trace Format 2, as far as a profile needs it. It is read in both byte orders, and written little-endian.
//!
//! | File | Modules |
//! |---|---|
//! | `NAME.otf2` | [`anchor`] |
//! | `NAME.def` | [`definitions`] |
//! | `NAME/ID.def` | [`local`] |
//! | `NAME/ID.evt` | [`events`] |
//!
//! All but the anchor are made of [`chunk`]s of records, whose fields are in [`wire`].

pub mod anchor;
pub mod chunk;
pub mod definitions;
pub mod events;
pub mod local;
pub mod wire;
