//! Builds C and C++ programs against the shared library that this `cargo test` run just built.
#![allow(dead_code)]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Runs a command and returns what it printed, or panics with everything that it said.
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    let words: Vec<_> = [command.get_program()].into_iter().chain(command.get_args()).collect();
    assert!(output.status.success(), "{words:?}: {}\n{stdout}{stderr}", output.status);
    stdout
}

/// The folder of the library that `make test-aarch64` built. Programs are then built for it, and run under qemu.
pub fn arm_library() -> Option<PathBuf> {
    env::var_os("TENPORT_TEST_ARM_LIBRARY").map(PathBuf::from)
}

/// A folder that holds the fresh library under its link name and its SONAME.
pub static LIBRARY_DIR: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(folder) = arm_library() {
        return folder;
    }
    // `cargo test` does not refresh the cdylib, so build it and take its path from Cargo.
    let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
    let mut cargo = Command::new(env!("CARGO"));
    // Naming a test gives the dependencies the features that `cargo test` gave them, so nothing is compiled twice.
    let build = ["build", "--lib", "--test", "demo", "--message-format=json", "--profile", profile];
    let messages = run(cargo.current_dir(root()).args(build));
    let library = messages
        .lines()
        .filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok())
        .flat_map(|message| message["filenames"].as_array().cloned().unwrap_or_default())
        .find_map(|file| file.as_str().filter(|file| file.ends_with("/libtenport.so")).map(PathBuf::from))
        .expect("Cargo built no libtenport.so");
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(profile);
    fs::create_dir_all(&folder).unwrap();
    for name in ["libtenport.so", "libtenport.so.1"] {
        if fs::read_link(folder.join(name)).ok().as_ref() != Some(&library) {
            let _ = fs::remove_file(folder.join(name));
            std::os::unix::fs::symlink(&library, folder.join(name)).unwrap();
        }
    }
    folder
});

/// The Python environment whose packages give the tests other projects' headers and the PJRT plugin.
pub static PYTHON_ENV: LazyLock<PathBuf> =
    LazyLock::new(|| run(Command::new(root().join("tools/scripts/python-env")).arg("base")).trim().into());

pub static SITE_PACKAGES: LazyLock<PathBuf> = LazyLock::new(|| {
    let script = "import sysconfig; print(sysconfig.get_path('purelib'))";
    run(Command::new(PYTHON_ENV.join("bin/python")).args(["-c", script])).trim().into()
});

/// The strict C99 or C++17 compiler, with Tenport's, DLPack's, PJRT's and CUDA's headers on its path.
pub fn compiler(cpp: bool) -> Command {
    let host = env!("TENPORT_TARGET");
    let target = if arm_library().is_some() { "aarch64-unknown-linux-gnu" } else { host };
    let mut build = cc::Build::new();
    build.cpp(cpp).std(if cpp { "c++17" } else { "c99" }).target(target).host(host).opt_level(1).debug(true);
    let mut command = build.cargo_metadata(false).emit_rerun_if_env_changed(false).get_compiler().to_command();
    command
        .args(["-gdwarf-4", "-Wall", "-Wextra", "-Werror", "-pedantic", "-pthread", "-I"])
        .arg(root().join("include"));
    for package in ["tvm_ffi/include", "xla_plugins/xla_cpu_pjrt/include", "nvidia/cu13/include"] {
        command.arg("-isystem").arg(SITE_PACKAGES.join(package));
    }
    command
}

/// Compiles sources, given from the repository's root, into `name` beside the library and links them to it.
pub fn build(name: &str, sources: &[&str], flags: &[&str]) -> PathBuf {
    let (output, folder) = (LIBRARY_DIR.join(name), LIBRARY_DIR.display());
    run(compiler(sources.iter().any(|source| source.ends_with(".cpp")))
        .current_dir(root())
        .args(sources)
        .args(flags)
        .args([format!("-L{folder}"), format!("-Wl,-rpath,{folder}")])
        .args(["-Wl,--as-needed", "-ltenport", "-lm", "-ldl", "-o"])
        .arg(&output));
    output
}

/// Whether programs run under valgrind, which TENPORT_TEST_VALGRIND=1 asks for.
pub fn under_valgrind() -> bool {
    env::var_os("TENPORT_TEST_VALGRIND").is_some()
}

/// A command that runs a test program from the repository's root.
pub fn program(path: &Path) -> Command {
    let mut command = Command::new(path);
    if arm_library().is_some() {
        command = Command::new("qemu-aarch64");
        command.arg(path);
    } else if under_valgrind() {
        command = Command::new("valgrind");
        // The pool's threads outlive main, so their stacks are only "possibly" lost.
        command.args(["--quiet", "--error-exitcode=99", "--fair-sched=yes", "--leak-check=full"]);
        command.arg("--suppressions=capi_tests/valgrind.supp");
        command.args(["--show-leak-kinds=definite,indirect", "--errors-for-leak-kinds=definite,indirect"]).arg(path);
    }
    command.current_dir(root()).env("TENPORT_TEST_TMPDIR", &*LIBRARY_DIR).env_remove("LD_LIBRARY_PATH");
    if std::env::var_os("TENPORT_PJRT_PLUGIN").is_none() {
        // The tests make up CUDA pointers and streams, which must not reach a real driver.
        command.env("CUDA_VISIBLE_DEVICES", "");
    }
    command.env("TENPORT_TEST_CPU_PLUGIN", SITE_PACKAGES.join("xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so"));
    command
}
