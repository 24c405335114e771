//! Links the shared library: from the folder that TENPORT_LIB_DIR names, or else from the linker's own path.

use std::env;

fn main() {
    println!("cargo::rerun-if-env-changed=TENPORT_LIB_DIR");
    if let Ok(folder) = env::var("TENPORT_LIB_DIR") {
        println!("cargo::rustc-link-search=native={folder}");
    }
    // For MSVC, tenport.lib is the static library, and tenport.dll.lib stands for the DLL.
    let is_msvc = env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|name| name == "msvc");
    println!("cargo::rustc-link-lib=dylib={}", if is_msvc { "tenport.dll" } else { "tenport" });
}
