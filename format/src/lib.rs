//! The grammars of a trace's files, each written once for the recorder and the readers. Nothing here opens a file.
//!
//! This crate serves `ppamltracer-engine`, `ppamltracer-core` and `ppamltracer-analysis`. It is not a stable interface.
//!
//! | File | Modules |
//! |---|---|
//! | `BASE.otf` | [`master`] |
//! | `BASE.0.def` | [`definitions`] and their [`ids`]; the [`journal`], its [`index`], any [`fit`]s and [`fact`]s, made of [`note`]s |
//! | `BASE.N.events` | [`encode`] writes and [`decode`] reads; [`lexer`] reads quickly; its comments are [`delay`]s |
//! | `BASE.N.side` | [`side`], which holds [`words`] or a [`batch`] |
//! | `BASE.N.chains` | [`board`] |
//! | `BASE.N.figures` | [`wire`] has its numbers and lists, and `ppamltracer-engine` what they stand for |
//! | An OTF2 archive | [`otf2`] |
//! | Callgrind's dumps | [`label`] |

#![allow(missing_docs)]

pub mod batch;
pub mod board;
pub mod datum;
pub mod decode;
pub mod definitions;
pub mod delay;
pub mod encode;
#[cfg(feature = "serde")]
pub mod evidence;
pub mod fact;
pub mod fit;
#[cfg(feature = "serde")]
pub mod gradient;
mod hex;
pub mod ids;
pub mod index;
pub mod journal;
pub mod label;
pub mod lexer;
pub mod loss;
pub mod master;
#[cfg(feature = "serde")]
pub mod memory;
pub mod name;
pub mod name_table;
pub mod note;
pub mod otf2;
pub mod ranges;
pub mod recognise;
mod scanner;
pub mod side;
mod sys;
pub mod wire;
pub mod words;

pub use scanner::{decimal, for_each_chunk, whole_lines};
pub use sys::path_of;
