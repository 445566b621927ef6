//! Keeps the library from loading the system's libgcc_s, which would then stand in for a newer one that the program brings.

fn main() {
    println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
