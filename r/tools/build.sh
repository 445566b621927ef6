#!/bin/sh
# Leaves the static library and the command in `built`. With PPAMLTRACER_PREFIX, it takes those that are installed there.
set -eu
mkdir -p built
if [ -n "${PPAMLTRACER_PREFIX:-}" ]; then
    cp "$PPAMLTRACER_PREFIX/lib/libppamltracer.a" "$PPAMLTRACER_PREFIX/bin/ppamltracer" built
    exit
fi
PATH=$PATH:$HOME/.cargo/bin
command -v cargo >/dev/null || {
    echo "ppamltracer needs Rust 1.88 or later to build: see https://rustup.rs" >&2
    exit 1
}
rustc --version
set -- --release --locked --jobs 2 --manifest-path rust/Cargo.toml --target-dir built/cargo
cargo rustc "$@" --package ppamltracer-capi --crate-type staticlib
cargo build "$@" --package ppamltracer-cli
cp built/cargo/release/libppamltracer.a built/cargo/release/ppamltracer built
rm -rf built/cargo
