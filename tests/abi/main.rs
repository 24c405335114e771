//! The promises of docs/compatibility.md to programs that are already compiled.

mod baseline;
mod declarations;
mod null_arguments;
#[path = "../support/mod.rs"]
mod support;

#[test]
fn a_client_of_each_frozen_header_runs_on_this_library() {
    let entries =
        std::fs::read_dir(support::root().join("tests/abi/releases")).unwrap().map(|entry| entry.unwrap().path());
    let releases: Vec<_> = entries.filter(|path| path.is_dir()).collect();
    assert!(releases.iter().any(|release| release.ends_with("1.0")));
    for release in releases {
        let client = support::build("frozen_client", &["tests/abi/client.c"], &["-iquote", release.to_str().unwrap()]);
        let said = support::run(&mut support::program(&client));
        assert!(said.starts_with(&format!("header {}.", release.file_name().unwrap().display())), "{said}");
    }
}
