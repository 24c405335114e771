//! Each module of src/ uses only those above it in lib.rs, no files import each other, and the docs list them all.
//!
//! A name counts as an import of the file that defines it, whichever `mod.rs` passes it on.

use proc_macro2::{TokenStream, TokenTree};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// From the crate's root.
type ModulePath = Vec<String>;
type Imports = BTreeMap<ModulePath, BTreeSet<ModulePath>>;

/// The paths that a file spells out.
#[derive(Default)]
struct Mentions {
    used: Vec<Vec<String>>,
    passed_on: Vec<Vec<String>>,
}

impl Mentions {
    /// `prefix` is what stands before the braces of a `use`, and `public` whether that is a `pub use`.
    fn scan(&mut self, tokens: TokenStream, prefix: &[String], mut public: bool) {
        let (mut path, mut continues, mut after_pub) = (Vec::new(), false, false);
        for token in tokens.into_iter().map(Some).chain([None]) {
            match &token {
                Some(TokenTree::Punct(punct)) if punct.as_char() == ':' => {
                    continues |= punct.spacing() == proc_macro2::Spacing::Joint;
                    continue;
                }
                Some(TokenTree::Ident(name)) if continues => path.push(name.to_string()),
                Some(TokenTree::Punct(glob)) if continues => path.push(glob.to_string()),
                Some(TokenTree::Group(group)) if continues => {
                    self.scan(group.stream(), &std::mem::take(&mut path), public)
                }
                _ => {
                    if path.len() > 1 {
                        if public { &mut self.passed_on } else { &mut self.used }.push(path);
                    }
                    path = Vec::new();
                    match &token {
                        Some(TokenTree::Ident(name)) => {
                            public |= after_pub && name == "use";
                            (after_pub, path) = (name == "pub", [prefix, &[name.to_string()]].concat());
                        }
                        // `pub(super)` is no path.
                        Some(TokenTree::Group(_)) if after_pub => {}
                        Some(TokenTree::Group(group)) => self.scan(group.stream(), &[], false),
                        Some(TokenTree::Punct(punct)) if punct.as_char() == ';' => public = false,
                        _ => {}
                    }
                }
            }
            continues = false;
        }
    }
}

struct Crate(BTreeMap<ModulePath, Mentions>);

impl Crate {
    fn of(files: impl IntoIterator<Item = (ModulePath, String)>) -> Self {
        let scan = |(module, source): (ModulePath, String)| {
            let mut mentions = Mentions::default();
            mentions.scan(source.parse().unwrap(), &[], false);
            (module, mentions)
        };
        Self(files.into_iter().map(scan).collect())
    }

    /// The file that defines what `path` names, as seen from `module`.
    fn home(&self, module: &[String], path: &[String]) -> ModulePath {
        let Some((name, rest)) = path.split_first() else { return module.to_vec() };
        let child = [module, std::slice::from_ref(name)].concat();
        match name.as_str() {
            "crate" => self.home(&[], rest),
            "super" => self.home(&module[..module.len() - 1], rest),
            "self" => self.home(module, rest),
            _ if self.0.contains_key(&child) => self.home(&child, rest),
            _ => match self.0[module].passed_on.iter().find(|path| path.last() == Some(name)) {
                Some(source) => self.home(module, source),
                None => module.to_vec(),
            },
        }
    }

    fn imports(&self) -> Imports {
        let homes = |module: &ModulePath, mentions: &Mentions| {
            mentions.used.iter().map(|path| self.home(module, path)).filter(|home| home != module).collect()
        };
        self.0.iter().map(|(module, mentions)| (module.clone(), homes(module, mentions))).collect()
    }
}

/// The imports that lie on a cycle, or between two.
fn cycles(mut imports: Imports) -> Vec<String> {
    loop {
        let before = imports.clone();
        imports.retain(|file, used| {
            used.retain(|used| before.contains_key(used));
            !used.is_empty() && before.values().any(|others| others.contains(file))
        });
        if imports == before {
            return arrows(&imports, |_, _| true);
        }
    }
}

fn upward(imports: &Imports, order: &[&str]) -> Vec<String> {
    let place = |module: &ModulePath| order.iter().position(|name| Some(*name) == module.first().map(String::as_str));
    arrows(imports, |from, to| place(to) > place(from))
}

fn arrows(imports: &Imports, keep: impl Fn(&ModulePath, &ModulePath) -> bool) -> Vec<String> {
    let pairs = imports.iter().flat_map(|(from, used)| used.iter().map(move |to| (from, to)));
    pairs
        .filter(|(from, to)| keep(from, to))
        .map(|(from, to)| format!("{} -> {}", from.join("/"), to.join("/")))
        .collect()
}

fn files(folder: &Path, module: &[String]) -> Vec<(ModulePath, String)> {
    let each = |path: std::path::PathBuf| {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let module = if name == "mod" || name == "lib" { module.to_vec() } else { [module, &[name]].concat() };
        if path.is_dir() { files(&path, &module) } else { vec![(module, fs::read_to_string(path).unwrap())] }
    };
    fs::read_dir(folder).unwrap().flat_map(|entry| each(entry.unwrap().path())).collect()
}

fn imports_in(folder: &str) -> Imports {
    Crate::of(files(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder), &[])).imports()
}

/// The modules of src/, in order.
fn modules() -> Vec<&'static str> {
    let declared = include_str!("../src/lib.rs").lines().take_while(|line| !line.starts_with("#[cfg(test)]"));
    declared.filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';')).collect()
}

#[test]
fn no_files_import_each_other() {
    assert_eq!(cycles(imports_in("src")), [""; 0]);
}

#[test]
fn each_module_uses_only_those_above_it() {
    assert_eq!(upward(&imports_in("src"), &modules()), [""; 0]);
}

#[test]
fn the_docs_list_the_modules_in_that_order() {
    let table =
        include_str!("../docs/architecture.md").lines().skip_while(|line| !line.starts_with("| `src/`")).skip(2);
    let listed: Vec<_> = table.map_while(|row| row.strip_prefix("| `")?.split(['.', '/']).next()).collect();
    assert_eq!(listed, modules());
}

/// What ties a source file to one operating system.
fn system_calls(source: &str) -> Vec<&'static str> {
    let signs =
        ["libc::", "memmap2", "std::os", "\"/proc", "\"/sys", "\"/dev", "link_section", "extern \"C\" {", "target_os"];
    signs.into_iter().filter(|sign| source.contains(sign)).collect()
}

#[test]
fn only_os_calls_the_operating_system() {
    let sources = files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[]);
    let callers = sources.iter().map(|(module, source)| (module.join("/"), system_calls(source)));
    let (inside, outside): (Vec<_>, Vec<_>) =
        callers.filter(|(_, calls)| !calls.is_empty()).partition(|(file, _)| file.split('/').next() == Some("os"));
    assert!(!inside.is_empty());
    assert_eq!(outside, []);
}

#[test]
fn callbacks_come_before_files() {
    let place = |name| modules().iter().position(|module| *module == name).unwrap();
    assert!(["checkpoint", "dump", "diff"].into_iter().all(|later| place("hooks") < place(later)));
}

#[test]
fn a_cycle_and_an_upward_import_are_found() {
    let sources = [
        ("", "mod low; mod high;"),
        ("low", "mod a; mod b; pub use a::A; pub(crate) use b::{B, make};"),
        ("low/a", "use super::{B, make}; pub struct A(B);"),
        ("low/b", "pub struct B; pub fn make() { assert!(crate::low::A::is_fine(), crate::high::WHY) }"),
        ("high", "pub const WHY: &str = \"crate::low::A\";"),
    ];
    let module = |name: &str| name.split_terminator('/').map(String::from).collect();
    let imports = Crate::of(sources.map(|(name, source)| (module(name), source.into()))).imports();
    assert_eq!(upward(&imports, &["low", "high"]), ["low/b -> high"]);
    assert_eq!(cycles(imports), ["low/a -> low/b", "low/b -> low/a"]);
}
