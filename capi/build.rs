//! Gives the shared library the name that binaries linked against 0.2.1 ask for.

fn main() {
    match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("macos") => println!("cargo::rustc-link-arg-cdylib=-Wl,-install_name,@rpath/libppamltracer.0.dylib"),
        Ok("windows") => {}
        // Never unloaded, because thread-exit and fork hooks point into it.
        _ => println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libppamltracer.so.0,-z,nodelete"),
    }
}
