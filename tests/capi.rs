//! Builds and runs each program in capi_tests/, on both kernel sets.

mod support;

use libtest_mimic::{Arguments, Trial};
use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

/// The stand-in for CUDA's driver, in a folder of its own. Only the programs named `cuda_*` find it.
static CUDA_DRIVER: LazyLock<PathBuf> = LazyLock::new(|| {
    let driver = support::LIBRARY_DIR.join("standin/libcuda.so.1");
    fs::create_dir_all(driver.parent().unwrap()).unwrap();
    let files = fs::read_dir(support::root().join("tests/cuda/standin")).unwrap().map(|file| file.unwrap().path());
    let sources = files.filter(|path| path.extension().is_some_and(|extension| extension == "c"));
    let flags = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-ldl", "-o"];
    support::run(support::compiler(false).args(sources).args(flags).arg(&driver));
    driver
});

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
            let driver = name.starts_with("cuda_").then(|| &*CUDA_DRIVER);
            let flags = driver.map_or(vec![], |path| vec!["-Icapi_tests", path.to_str().unwrap()]);
            let program = support::build(&name.replace('.', "_"), &[&format!("capi_tests/{name}")], &flags);
            let run = |settings: &[(&str, &str)]| {
                let mut command = support::program(&program);
                if let Some(folder) = driver.and_then(|path| path.parent()) {
                    command.env("LD_LIBRARY_PATH", folder).env_remove("CUDA_VISIBLE_DEVICES");
                }
                support::run(command.envs(settings.iter().copied()))
            };
            print!("{}", run(&[("TENPORT_NUM_THREADS", "2")]));
            if !support::under_valgrind() {
                run(&[("TENPORT_ISA", "portable"), ("TENPORT_NUM_THREADS", "3")]);
            }
            Ok(())
        })
        .with_ignored_flag(lacks_plugin)
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}
