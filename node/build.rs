//! Leaves Node's symbols to be found at load, and keeps the library loaded when a worker ends.

fn main() {
    // On Windows the library does both by itself, and needs no copy of Node to link with.
    if std::env::var("CARGO_CFG_TARGET_OS").as_deref() != Ok("windows") {
        napi_build::setup();
    }
}
