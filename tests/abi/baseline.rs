//! Everything that a compiled program relies on, held to tests/abi/baseline.txt: additions pass and changes fail.

use crate::declarations::{HEADERS, Headers};
use crate::support::{LIBRARY_DIR, compiler, root, run};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

const BASELINE: &str = "tests/abi/baseline.txt";
const PREAMBLE: &str = "# What compiled programs rely on, on 64-bit Linux. `make abi-baseline` adds to it.\n";

/// Such as `field tenport_desc_t.rank` and `int32_t, 4 bytes at 40`.
type Facts = BTreeMap<String, String>;

fn parse(text: &str) -> Facts {
    let lines = text.lines().filter(|line| !line.starts_with('#')).map(|line| line.split_once(": ").unwrap());
    lines.map(|(subject, fact)| (subject.into(), fact.into())).collect()
}

/// Sizes and offsets come from the C compiler, and the rest from the headers' text.
fn facts_of(folder: &Path) -> Facts {
    let (headers, mut probe) = (Headers::read(folder), String::new());
    for (name, fields) in &headers.structs {
        let growth = if fields[0].name == "struct_size" { ", may grow" } else { "" };
        probe += &format!("printf(\"struct {name}: %zu bytes{growth}\\n\", sizeof({name}));\n");
        for (field, full_type) in fields.iter().map(|field| (&field.name, field.full_type())) {
            probe += &format!(
                "printf(\"field {name}.{field}: {full_type}, %zu bytes at %zu\\n\", \
                 sizeof((({name} *)0)->{field}), offsetof({name}, {field}));\n"
            );
        }
    }
    let scratch = tempfile::tempdir().unwrap();
    let (source, program, header) =
        (scratch.path().join("probe.c"), scratch.path().join("probe"), folder.join(HEADERS[1]));
    fs::write(&source, format!("#include {header:?}\n#include <stdio.h>\nint main(void) {{\n{probe}}}\n")).unwrap();
    run(compiler(false).arg(source).arg("-o").arg(&program));

    let mut facts = parse(&run(&mut Command::new(program)));
    let moves_on = ["TENPORT_VERSION_MINOR", "TENPORT_VERSION_PATCH", "TENPORT_VERSION_STRING", "DLPACK_MINOR_VERSION"];
    let constants = headers.macros.iter().filter(|(name, value)| !value.is_empty() && !moves_on.contains(&&**name));
    facts.extend(constants.map(|(name, value)| (format!("constant {name}"), value.clone())));
    for (kind, declarations) in [("type", &headers.typedefs), ("function", &headers.functions)] {
        facts.extend(declarations.iter().map(|each| (format!("{kind} {}", each.name), each.full_type())));
    }
    facts
}

/// What would break a program that was compiled against `old`.
fn breaks(old: &Facts, new: &Facts) -> Vec<String> {
    let growable_size = |fact: &str| fact.strip_suffix(" bytes, may grow").map(|size| size.parse::<usize>().unwrap());
    let changed = old.iter().filter_map(|(subject, was)| match new.get(subject) {
        None => Some(format!("{subject} is gone")),
        Some(now) if now == was || growable_size(was).is_some_and(|size| growable_size(now) > Some(size)) => None,
        Some(now) => Some(format!("{subject} was `{was}`, and is now `{now}`")),
    });
    // An old program leaves padding unset, so a new field may only follow the old size.
    let squeezed_in = new.iter().filter(|(subject, _)| !old.contains_key(*subject)).filter_map(|(subject, fact)| {
        let holder = old.get(&format!("struct {}", subject.strip_prefix("field ")?.split_once('.')?.0))?;
        let offset: usize = fact.rsplit_once(" at ")?.1.parse().unwrap();
        growable_size(holder)
            .is_none_or(|size| offset < size)
            .then(|| format!("{subject} is new, and not an extension"))
    });
    changed.chain(squeezed_in).collect()
}

fn breaks_of_the_baseline(now: &Facts) -> String {
    breaks(&parse(&fs::read_to_string(root().join(BASELINE)).unwrap()), now).join("\n")
}

#[test]
fn the_headers_keep_the_baseline() {
    let breaks = breaks_of_the_baseline(&facts_of(Path::new(env!("OUT_DIR"))));
    assert!(breaks.is_empty(), "these changes break compiled programs:\n{breaks}");
}

#[test]
fn the_library_exports_what_the_headers_declare_and_nothing_else() {
    let symbols = run(Command::new("nm").args(["--dynamic", "--defined-only"]).arg(LIBRARY_DIR.join("libtenport.so")));
    let exported: BTreeSet<&str> = symbols.lines().map(|line| line.rsplit(' ').next().unwrap()).collect();
    let headers = Headers::read(&root().join("include"));
    let declared: BTreeSet<&str> = headers.functions.iter().map(|function| &*function.name).collect();
    assert_eq!(exported.symmetric_difference(&declared).collect::<Vec<_>>(), [] as [&&str; 0]);
    assert!(exported.iter().all(|name| name.starts_with("tenport_")));
}

#[test]
fn additions_pass_and_changes_fail() {
    let header = "
        #define LIMIT 64
        typedef int32_t kind_t;
        typedef void (*callback_t)(void *user_data, kind_t kind);
        typedef struct pair_t { int64_t wide; int32_t narrow; } pair_t;
        typedef struct options_t { size_t struct_size; int32_t first; int32_t second; } options_t;
        typedef struct table_t { size_t struct_size; void (*call)(int32_t device); int32_t last; } table_t;
        kind_t get(const struct pair_t *pair, callback_t callback);";
    let facts = |text: &str| {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(HEADERS[0]), "").unwrap();
        fs::write(folder.path().join(HEADERS[1]), format!("#include <stddef.h>\n#include <stdint.h>\n{text}\n"))
            .unwrap();
        facts_of(folder.path())
    };
    let edits = [
        ("int32_t second;", "int32_t second; int64_t third;", ""),
        ("kind_t get(", "void set(void);\n#define MORE 1\nkind_t get(", ""),
        ("*pair,", "*renamed,", ""),
        ("kind_t get(", "kind_t got(", "function get is gone"),
        ("callback_t callback)", "callback_t callback, int flags)", "function get was"),
        ("int32_t first; int32_t second;", "int32_t second; int32_t first;", "field options_t.first was"),
        ("int32_t first;", "float first;", "field options_t.first was"),
        ("int32_t narrow;", "int32_t narrow; int32_t more;", "field pair_t.more is new"),
        ("int32_t last;", "int32_t last; int32_t more;", "field table_t.more is new"),
        ("int32_t device", "int64_t device", "field table_t.call was"),
        ("user_data, kind_t kind", "user_data", "type callback_t was"),
        ("int32_t kind_t", "int64_t kind_t", "type kind_t was"),
        ("LIMIT 64", "LIMIT 65", "constant LIMIT was"),
    ];
    let old = facts(header);
    for (from, to, due) in edits {
        assert!(header.contains(from));
        let found = breaks(&old, &facts(&header.replace(from, to))).join("\n");
        assert!(found.starts_with(due) && found.is_empty() == due.is_empty(), "{to}: {found}");
    }
}

#[test]
#[ignore = "writes tests/abi/; `make abi-baseline` runs it"]
fn record() {
    let (include, release) =
        (Path::new(env!("OUT_DIR")), concat!(env!("CARGO_PKG_VERSION_MAJOR"), ".", env!("CARGO_PKG_VERSION_MINOR")));
    let frozen = root().join("tests/abi/releases").join(release);
    assert!(!frozen.exists(), "{release} is frozen: raise the minor version, or remove {frozen:?} if it is unreleased");
    let facts = facts_of(include);
    let breaks = breaks_of_the_baseline(&facts);
    if !breaks.is_empty() {
        eprintln!("These changes break compiled programs:\n{breaks}");
        assert!(env::var("BREAK_ABI").is_ok_and(|value| value == "1"), "nothing was recorded");
    }
    let lines: String = facts.iter().map(|(subject, fact)| format!("{subject}: {fact}\n")).collect();
    fs::write(root().join(BASELINE), format!("{PREAMBLE}{lines}")).unwrap();
    fs::create_dir_all(&frozen).unwrap();
    for name in HEADERS {
        fs::copy(include.join(name), frozen.join(name)).unwrap();
    }
}
