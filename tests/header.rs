//! The committed headers are the generated ones, and they agree with the official dlpack.h.

mod support;

use std::fs;
use std::path::Path;
use std::process::Command;
use support::{LIBRARY_DIR, SITE_PACKAGES, compiler, root, run};

#[test]
fn committed_headers_are_fresh() {
    for name in ["tenport.h", "tenport_dlpack.h"] {
        let generated = fs::read_to_string(Path::new(env!("OUT_DIR")).join(name)).unwrap();
        let committed = fs::read_to_string(root().join("include").join(name)).unwrap();
        assert!(generated == committed, "include/{name} is stale; run `make header`");
    }
}

/// Compiles and runs a `main` after these headers.
fn output_of(name: &str, cpp: bool, headers: &[&str], body: &str) -> String {
    let includes: String = headers.iter().chain(&["stdio.h"]).map(|header| format!("#include <{header}>\n")).collect();
    let (source, program) =
        (LIBRARY_DIR.join(name).with_extension(if cpp { "cpp" } else { "c" }), LIBRARY_DIR.join(name));
    fs::write(&source, format!("{includes}int main(void) {{\n{body}\nreturn 0;\n}}\n")).unwrap();
    run(compiler(cpp).arg(&source).arg("-o").arg(&program));
    run(&mut Command::new(program))
}

#[test]
fn headers_compile_alone_and_around_the_official_one() {
    let body = r#"tenport_desc_t desc = TENPORT_INIT(tenport_desc_t); desc.dtype = TENPORT_BFLOAT16; printf("%d", desc.dtype.bits);"#;
    for cpp in [false, true] {
        for ours in ["tenport.h", "tenport_dlpack.h"] {
            for headers in [&[ours][..], &[ours, "dlpack/dlpack.h"], &["dlpack/dlpack.h", ours]] {
                assert_eq!(output_of("include_order", cpp, headers, body), "16");
            }
        }
    }
}

#[test]
fn cpp_sees_real_dlpack_enumerations() {
    let body = r#"printf("%d %s", DLDeviceType::kDLCUDA + DLDataTypeCode::kDLBfloat, typeid(DLDeviceType).name());"#;
    let output = |header| output_of("enumerations", true, &[header, "typeinfo"], body);
    assert_eq!(output("tenport_dlpack.h"), output("dlpack/dlpack.h"));
}

#[test]
fn dlpack_structs_and_constants_match_the_official_header() {
    let structs = [
        "DLPackVersion major minor",
        "DLDevice device_type device_id",
        "DLDataType code bits lanes",
        "DLTensor data device ndim dtype shape strides byte_offset",
        "DLManagedTensor dl_tensor manager_ctx deleter",
        "DLManagedTensorVersioned version manager_ctx deleter flags dl_tensor",
        "DLPackExchangeAPIHeader version prev_api",
        "DLPackExchangeAPI header managed_tensor_allocator managed_tensor_from_py_object_no_sync \
         managed_tensor_to_py_object_no_sync dltensor_from_py_object_no_sync current_work_stream",
    ];
    let mut facts = Vec::new();
    for (name, fields) in structs.map(|line| line.split_once(' ').unwrap()) {
        facts.push(format!("sizeof({name})"));
        facts.extend(
            fields
                .split(' ')
                .flat_map(|field| [format!("offsetof({name}, {field})"), format!("sizeof((({name} *)0)->{field})")]),
        );
    }
    let official = fs::read_to_string(SITE_PACKAGES.join("tvm_ffi/include/dlpack/dlpack.h")).unwrap();
    let is_constant = |word: &&str| {
        ["kDL", "DLPACK_FLAG", "DLPACK_MAJOR", "DLPACK_MINOR"].iter().any(|start| word.starts_with(start))
    };
    facts.extend(official.split(|c: char| !c.is_alphanumeric() && c != '_').filter(is_constant).map(String::from));

    let body: String = facts.iter().map(|fact| format!("printf(\"{fact} %ld\\n\", (long){fact});\n")).collect();
    let theirs = output_of("dlpack_facts", false, &["dlpack/dlpack.h"], &body);
    assert!(theirs.contains("DLPACK_MINOR_VERSION 4") && theirs.contains("kDLAscend 21"));
    assert_eq!(output_of("dlpack_facts", false, &["tenport_dlpack.h"], &body), theirs);
}

#[test]
fn the_stand_in_defines_every_macro_of_the_official_header() {
    let macros = |cpp, header: &str| {
        let arguments = ["-x", if cpp { "c++" } else { "c" }, "-dM", "-E", "-include", header, "/dev/null"];
        let listed = run(compiler(cpp).args(arguments));
        // The numbers are spelt differently, and compared above.
        let ours = listed.lines().filter(|line| line.starts_with("#define DLPACK_"));
        let mut lines: Vec<_> = ours.map(|line| line.split(['(', '1', '2', '4']).next().unwrap().to_owned()).collect();
        lines.sort();
        lines
    };
    for cpp in [false, true] {
        let theirs = macros(cpp, "dlpack/dlpack.h");
        assert!(theirs.iter().any(|line| line.contains("DLPACK_EXTERN_C")));
        assert_eq!(macros(cpp, "tenport_dlpack.h"), theirs);
    }
}
