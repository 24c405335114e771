//! The engine against ttnn's recorded bytes and against naive references. These are the library's unit tests.

mod blocked;
mod checkpoints;
mod conversions;
mod convolutions;
mod fenced;
mod files;
mod ggml;
mod imports;
mod kernel_sets;
mod lazy_values;
mod meshes;
mod plans;
mod programs;
mod vectors;

use crate::kernels::Isa;
use std::io::Write;
use std::process::Command;

/// The kernel set and the thread count are read once a process, so each pairing gets a process.
#[test]
#[ignore = "it runs in `make test-slow`"]
fn every_test_passes_on_every_kernel_set_with_1_and_2_threads() {
    let due: &[_] = if cfg!(target_arch = "x86_64") { &[c"avx2", c"avx512"] } else { &[c"neon"] };
    for name in due.iter().filter(|&&name| Isa::available().iter().all(|isa| isa.name != name)) {
        // The test harness would hide what `eprintln!` prints.
        let warning = format!("WARNING: the {name:?} kernels DID NOT RUN on this processor. See `make test-avx512`.\n");
        std::io::stderr().write_all(warning.as_bytes()).unwrap();
    }
    for (isa, threads) in Isa::available().into_iter().flat_map(|isa| [(isa, "1"), (isa, "2")]) {
        let (isa, mut tests) = (isa.name.to_str().unwrap(), Command::new(std::env::current_exe().unwrap()));
        tests.args(["engine_tests::", "--skip", "checkpoints::", "--skip", "kernel_sets::"]);
        let output = tests.env("TENPORT_ISA", isa).env("TENPORT_NUM_THREADS", threads).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && printed.contains("vectors::"), "{isa}, {threads} threads:\n{printed}");
    }
}
