//! Builds and runs each program in capi_tests/, on both kernel sets.

mod support;

use libtest_mimic::{Arguments, Trial};
use std::fs;

fn main() {
    let files = fs::read_dir(support::root().join("capi_tests")).unwrap();
    let mut names: Vec<_> = files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    names.retain(|name| name.ends_with(".c") || name.ends_with(".cpp"));
    names.sort();
    let trials = names.into_iter().map(|name| {
        let source = fs::read_to_string(support::root().join("capi_tests").join(&name)).unwrap();
        let lacks_plugin = support::arm_library().is_some() && source.to_lowercase().contains("cpu_plugin");
        if lacks_plugin {
            eprintln!("WARNING: {name} is not run, because XLA's plugin is installed only for this machine");
        }
        Trial::test(name.clone(), move || {
            let program = support::build(&name.replace('.', "_"), &[&format!("capi_tests/{name}")], &[]);
            print!("{}", support::run(support::program(&program).env("TENPORT_NUM_THREADS", "2")));
            if !support::under_valgrind() {
                support::run(support::program(&program).env("TENPORT_ISA", "portable").env("TENPORT_NUM_THREADS", "3"));
            }
            Ok(())
        })
        .with_ignored_flag(lacks_plugin)
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}
