//! The C++ wrapper: complete, made of self-contained headers, and right with and without exceptions.

mod support;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

fn headers(folder: &str, extension: &str) -> Vec<PathBuf> {
    let files = fs::read_dir(support::root().join(folder)).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

#[test]
fn every_c_function_has_a_wrapper() {
    let wrappers: String =
        headers("include/tenport", "hpp").iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    let code = wrappers.lines().map(|line| line.split("//").next().unwrap());
    let used: BTreeSet<_> = code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();

    let mut nm = std::process::Command::new("nm");
    let exported = support::run(nm.args(["-D", "--defined-only"]).arg(support::LIBRARY_DIR.join("libtenport.so")));
    let functions: Vec<_> = exported.split_whitespace().filter(|word| word.starts_with("tenport_")).collect();
    assert!(functions.contains(&"tenport_version"), "{exported}");
    let missing: Vec<_> = functions.iter().filter(|function| !used.contains(*function)).collect();
    assert!(missing.is_empty(), "include/tenport/ does not call {missing:?}");
}

#[test]
fn each_header_compiles_alone() {
    let flags = ["-fsyntax-only", "-Wshadow", "-Wconversion", "-Wold-style-cast", "-x", "c++"];
    // `make test-ggml` has ggml's headers, and does the same for that one.
    let headers = headers("include/tenport", "hpp").into_iter().filter(|path| !path.ends_with("ggml.hpp"));
    support::run(support::compiler(true).args(flags).args(headers));
}

/// Every file of tests/cpp/ includes the whole wrapper, and all are linked into one program.
fn run_suite(name: &str, flags: &[&str]) {
    let sources = headers("tests/cpp", "cpp");
    let sources: Vec<_> = sources.iter().map(|path| path.to_str().unwrap()).collect();
    support::run(&mut support::program(&support::build(name, &sources, &[&["-O0"], flags].concat())));
}

#[test]
fn with_exceptions() {
    run_suite("wrapper", &[]);
}

#[test]
fn without_exceptions() {
    run_suite("wrapper_no_exceptions", &["-fno-exceptions", "-fno-rtti"]);
}
