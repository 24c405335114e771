//! The C examples that need no device.

mod support;

use std::fs;

#[test]
fn the_demo_checks_its_convolution_and_prepares_checkpoints() {
    let demo = support::build("prepare_weights", &["examples/c/prepare_weights.c"], &[]);
    assert!(support::run(&mut support::program(&demo)).contains("1024 of 1024 outputs equal"));

    let (vectors, written) = ("tests/data/vectors/ttnn.safetensors", support::LIBRARY_DIR.join("prepared.bin"));
    support::run(support::program(&demo).args([vectors, "input.normal.64x4x3x3", "16", "bfloat8_b"]).arg(&written));
    let file = fs::read(support::root().join(vectors)).unwrap();
    let stored = safetensors::SafeTensors::deserialize(&file).unwrap();
    assert!(fs::read(written).unwrap() == stored.tensor("bytes.48").unwrap().data());

    let refused = support::program(&demo).args([vectors, "no.such.weight", "16", "bfloat16"]).output().unwrap();
    assert!(!refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains("no.such.weight"));
}

#[test]
fn openmp_does_the_work() {
    let example = support::build("openmp", &["examples/c/openmp.c"], &["-fopenmp"]);
    let printed = support::run(support::program(&example).env("OMP_NUM_THREADS", "2"));
    assert!(printed.starts_with("packing: 0%\n2 tasks on OpenMP\n"), "{printed}");
    assert!(printed.ends_with("packed into 17825792 bytes\n"), "{printed}");
}
