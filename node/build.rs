//! Leaves Node's symbols to be found at load, and keeps the library loaded when a worker ends.

fn main() {
    napi_build::setup();
}
