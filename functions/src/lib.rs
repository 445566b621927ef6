//! What the tracing of every function needs, in Python and in compiled code. It is not a stable interface.

#![forbid(unsafe_code)]

mod filter;
mod left_out;
mod table;

pub use filter::{Filter, Function};
pub use left_out::LeftOut;
pub use table::{Known, Table};
