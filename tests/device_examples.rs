//! The device programs in examples/c.

mod support;

use support::{SITE_PACKAGES, build, program, run};

const PLUGIN: &str = "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so";

#[test]
fn the_custom_backend_stores_int64_as_int32() {
    let printed = run(&mut program(&build("custom_backend", &["examples/c/custom_backend.c"], &[])));
    assert!(printed.contains("16 bytes on device 1") && printed.contains("101 2023 2003 102"), "{printed}");
}

#[test]
fn the_plugin_example_gathers_what_it_spread() {
    let example = build("pjrt_plugin", &["examples/c/pjrt_plugin.c"], &[]);
    let printed = run(program(&example).arg(SITE_PACKAGES.join(PLUGIN)).args(["cpu_device_count", "4"]));
    assert!(printed.contains("device 3 holds 2 rows") && printed.contains("32 of 32 values"), "{printed}");

    let refused = program(&example).arg("./missing.so").output().unwrap();
    assert!(!refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains("missing.so"));
}

#[test]
fn a_program_runs_on_uploads_and_its_column_major_result_reads_back() {
    let example = build("run_stablehlo", &["examples/c/run_stablehlo.c"], &[]);
    assert_eq!(run(program(&example).arg(SITE_PACKAGES.join(PLUGIN))), "strides 1 2\n1 2 210\n3 4 430\n");
}
