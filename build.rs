//! Generates the C headers into `OUT_DIR` and sets the shared library's link options.

use std::{env, fs, path::Path};

const DLPACK: &str = "src/dlpack/abi.rs";
const BANNER: &str = "/* ==== ";

fn main() {
    for input in ["src/capi", DLPACK, "tools/cbindgen"] {
        println!("cargo::rerun-if-changed={input}");
    }
    write_header("tenport.h", &[("@API@", with_tags(sections()))]);
    write_header(
        "tenport_dlpack.h",
        &[("@DLPACK@", dlpack_definitions()), ("@API@", with_tags(declarations("src/capi/dltensor.rs")))],
    );

    println!("cargo::rustc-env=TENPORT_TARGET={}", env::var("TARGET").unwrap());
    configure_system();
}

fn configure_system() {
    println!("cargo::rustc-check-cfg=cfg(linux_extras)");
    println!("cargo::rerun-if-env-changed=TENPORT_PLAIN_POSIX");
    match &*env::var("CARGO_CFG_TARGET_OS").unwrap() {
        "linux" => {
            // `nodelete` keeps deleters and worker threads callable after dlclose.
            println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libtenport.so.1,-z,nodelete");
            if env::var_os("TENPORT_PLAIN_POSIX").is_none() {
                println!("cargo::rustc-cfg=linux_extras");
            }
        }
        // macOS never unloads a library that has thread-local variables.
        "macos" => println!("cargo::rustc-cdylib-link-arg=-Wl,-install_name,@rpath/libtenport.dylib"),
        _ => {}
    }
}

/// Rust holds DLPack's enumerations as integers. C++ needs real ones, for `DLDeviceType::kDLCPU` and for linking.
fn dlpack_definitions() -> String {
    let source = fs::read_to_string(DLPACK).unwrap();
    let members = |name: &str| -> String {
        let constants =
            source.lines().filter_map(|line| line.strip_prefix("pub const ")?.split_once(&format!(": {name}")));
        constants.map(|(member, value)| format!("  {member}{}\n", value.replace(';', ","))).collect()
    };
    let text = declarations(DLPACK);
    let parts = text.split("\n\n").filter(|part| !part.starts_with("#define kDL")).map(|part| match part {
        "typedef int32_t DLDeviceType;" => format!(
            "#ifdef __cplusplus\ntypedef enum : int32_t {{\n#else\ntypedef enum {{\n#endif\n{}}} DLDeviceType;",
            members("DLDeviceType")
        ),
        "typedef uint32_t DLDataTypeCode;" => {
            format!("typedef enum {{\n{}}} DLDataTypeCode;", members("DLDataTypeCode"))
        }
        other => other.to_owned(),
    });
    parts.collect::<Vec<_>>().join("\n\n")
}

/// The managed tensors may be only forward-declared, so C needs their tags.
fn with_tags(api: String) -> String {
    ["DLManagedTensor *", "DLManagedTensorVersioned *"]
        .iter()
        .fold(api, |api, name| api.replace(name, &format!("struct {name}")))
}

/// The public files of `capi` in order, so that a noun's types stand beside its functions, under their titles.
fn sections() -> String {
    let modules = fs::read_to_string("src/capi/mod.rs").unwrap();
    let parts = modules.lines().filter_map(|line| {
        if let Some((title, summary)) = line.strip_prefix("/// ").and_then(|heading| heading.split_once(": ")) {
            return Some(format!("{BANNER}{:=<96}\n * {summary} */", format!("{title} ")));
        }
        let noun = line.strip_prefix("pub mod ")?.strip_suffix(';').filter(|&noun| noun != "dltensor")?;
        Some(declarations(&format!("src/capi/{noun}.rs")))
    });
    parts.collect::<Vec<_>>().join("\n\n")
}

/// A line for each section that the header has.
fn contents(header: &str) -> String {
    let lines = header.split(BANNER).skip(1).map(|section| {
        let (title, rest) = section.split_once(" =").unwrap();
        let summary = rest.lines().nth(1).unwrap().trim_matches([' ', '*', '/']);
        format!(" *   {title:<22}{summary}")
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn declarations(root: &str) -> String {
    let mut config = cbindgen::Config::from_file("tools/cbindgen/cbindgen.toml").unwrap();
    // Every C-named type is part of the ABI, also if only another file's functions use it.
    let source = fs::read_to_string(root).unwrap();
    let types = source.lines().filter_map(|line| line.strip_prefix("pub struct ").or(line.strip_prefix("pub type ")));
    let names = types.filter_map(|rest| rest.split([' ', ';']).next());
    config.export.include =
        names.filter(|name| name.starts_with("tenport_") || name.starts_with("DL")).map(String::from).collect();
    let mut text = Vec::new();
    cbindgen::Builder::new().with_config(config).with_src(root).generate().unwrap().write(&mut text);
    with_export_macro(&tidy(&with_values_after_types(String::from_utf8(text).unwrap().trim(), &source)))
}

/// Keeps the parameters aligned. cbindgen's own prefix would give each of them a line.
fn with_export_macro(text: &str) -> String {
    const MACRO: &str = "TENPORT_API ";
    let mut is_open = false;
    let lines = text.lines().map(|line| {
        let is_first = line.starts_with(char::is_alphabetic) && !line.starts_with("typedef") && line.contains('(');
        let indent = if is_open { MACRO.len() } else { 0 };
        is_open = (is_open || is_first) && !line.ends_with(';');
        format!("{:indent$}{line}", if is_first { MACRO } else { "" })
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// cbindgen puts an enumeration's values after every struct. This moves them up to their own typedef.
fn with_values_after_types(text: &str, source: &str) -> String {
    let parts: Vec<_> = text.split("\n\n").collect();
    let typedef_of = |part: &str| {
        let name = part.lines().last()?.strip_prefix("#define ")?.split(' ').next()?;
        let kind = source.split_once(&format!("pub const {name}: "))?.1.split(' ').next()?;
        parts.iter().position(|other| other.ends_with(&format!(" {kind};")))
    };
    let mut order: Vec<_> = (0..parts.len()).collect();
    order.sort_by_key(|&at| typedef_of(parts[at]).unwrap_or(at));
    order.iter().map(|&at| parts[at]).collect::<Vec<_>>().join("\n\n")
}

/// Folds comments of one line, and names our structs by their typedefs throughout.
fn tidy(text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for line in text.lines() {
        match &mut lines[..] {
            [.., open, only] if open.trim() == "/**" && line.trim() == "*/" => {
                *open += &format!("{} */", &only.trim()[1..]);
                lines.pop();
            }
            _ if line.starts_with("typedef struct") => lines.push(line.to_owned()),
            _ => lines.push(line.replace("struct tenport_", "tenport_")),
        }
    }
    lines.join("\n")
}

fn write_header(name: &str, parts: &[(&str, String)]) {
    let mut text = fs::read_to_string(format!("tools/cbindgen/{name}.in")).unwrap();
    for part in ["MAJOR", "MINOR", "PATCH"] {
        text = text.replace(&format!("@{part}@"), &env::var(format!("CARGO_PKG_VERSION_{part}")).unwrap());
    }
    let text = parts.iter().fold(text, |text, (marker, part)| text.replace(marker, part));
    let text = text.replace("@CONTENTS@", &contents(&text));
    fs::write(Path::new(&env::var("OUT_DIR").unwrap()).join(name), text).unwrap();
}
