//! The command finds the shared library in its prefix's lib/, or beside itself as in Cargo's folder and on Windows.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    match &*std::env::var("CARGO_CFG_TARGET_OS").unwrap() {
        "windows" => {}
        "macos" => println!("cargo::rustc-link-arg-bins=-Wl,-rpath,@loader_path/../lib,-rpath,@loader_path"),
        _ => println!("cargo::rustc-link-arg-bins=-Wl,-rpath,$ORIGIN/../lib:$ORIGIN"),
    }
}
