//! The C interface: ppamltracer 0.2.1's functions, and ours beside them.
//!
//! Doc comments here become the header's. Every pointer may be null, which is an error; otherwise
//! it must point to what its type says, though not necessarily aligned.

#![allow(non_camel_case_types, non_upper_case_globals)]
// The one safety rule is stated above, and would only clutter the header.
#![allow(clippy::missing_safety_doc)]

mod boundary;
mod fit;
mod phase;
mod task;
mod tracer;
mod value;
