//! Hostile conditions that valgrind cannot host. Each is a program in tests/hardening/.

mod support;

fn passes(name: &str) {
    let program = support::build(name, &[&format!("tests/hardening/{name}.c")], &["-Icapi_tests"]);
    print!("{}", support::run(support::program(&program).env("TENPORT_NUM_THREADS", "4")));
}

#[test]
fn running_out_of_memory_is_a_status() {
    passes("memory_cap");
}

#[test]
fn input_past_a_limit_is_refused_without_being_read() {
    passes("limits");
}

#[test]
fn a_forked_child_can_use_the_library() {
    passes("fork");
}

#[test]
fn deleters_outlive_dlclose() {
    passes("dlclose");
}

#[test]
fn tensors_may_have_more_than_2_to_the_32_elements() {
    passes("huge_tensor");
}
