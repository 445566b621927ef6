//! libppamltracer. Its functions are in a crate of their own, since the preloaded library exports them too.

use ppamltracer_c_interface as _;
