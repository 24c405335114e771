//! Links libtenport.so: from the folder that TENPORT_LIB_DIR names, or else from the linker's own path.

fn main() {
    println!("cargo::rerun-if-env-changed=TENPORT_LIB_DIR");
    if let Ok(folder) = std::env::var("TENPORT_LIB_DIR") {
        println!("cargo::rustc-link-search=native={folder}");
    }
    println!("cargo::rustc-link-lib=dylib=tenport");
}
