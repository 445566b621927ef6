//! The library that `ppamltracer run --auto` preloads. It records the calls of code that was built with
//! `-finstrument-functions`, and does nothing in any other program.

#![allow(non_camel_case_types, non_upper_case_globals, clippy::missing_safety_doc)]

mod calls;
mod coroutines;
mod debug_file;
mod demangle;
mod events;
mod frames;
mod hooks;
mod left_out;
mod lifetime;
mod names;
mod phases;
mod reach;
mod remarks;
mod stan;
mod symbols;
mod sys;
mod thread;

// The C interface again. It takes the place of libppamltracer's, so that marks made by hand nest with the functions.
use ppamltracer_c_interface as _;
