//! The command finds libtenport.so.1 in its prefix's lib/, or beside itself in Cargo's folder.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-bins=-Wl,-rpath,$ORIGIN/../lib:$ORIGIN");
}
