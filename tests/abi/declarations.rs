//! Reads the declarations out of the headers. They are generated, so their C is regular enough to split.

use std::fs;
use std::path::Path;

pub const HEADERS: [&str; 2] = ["tenport.h", "tenport_dlpack.h"];
/// It says how a function is linked, and is no part of its type.
const MARK: &str = "TENPORT_API";

/// A function, typedef, field or parameter.
pub struct Declaration {
    pub name: String,
    /// The type without any names. For a function, its result.
    pub base: String,
    /// `Some` for a function or a pointer to one.
    pub parameters: Option<Vec<Declaration>>,
}

#[derive(Default)]
pub struct Headers {
    pub macros: Vec<(String, String)>,
    pub typedefs: Vec<Declaration>,
    pub structs: Vec<(String, Vec<Declaration>)>,
    pub functions: Vec<Declaration>,
}

impl Declaration {
    fn parse(text: &str) -> Self {
        let Some((head, rest)) = text.split_once('(') else { return Self::plain(text) };
        let (head, list) = match rest.strip_prefix('*').and_then(|pointer| pointer.split_once(")(")) {
            Some((name, list)) => (format!("{head} {name}"), list),
            None => (head.to_owned(), rest),
        };
        let list = split_outside_brackets(list.trim().strip_suffix(')').expect("a parameter list"), ',');
        let parameters = list.into_iter().filter(|parameter| *parameter != "void").map(Self::parse).collect();
        Self { parameters: Some(parameters), ..Self::plain(&head) }
    }

    fn plain(text: &str) -> Self {
        let (text, extent) = text.split_at(text.find('[').unwrap_or(text.len()));
        let spaced = text.replace('*', " * ");
        let mut words: Vec<&str> = spaced.split_whitespace().filter(|&word| word != "struct").collect();
        let is_named = words.last() != Some(&"*") && words.iter().filter(|&&word| word != "const").count() > 1;
        let name = if is_named { words.pop().unwrap() } else { "" };
        Self { name: name.into(), base: words.join(" ").replace("* ", "*") + extent, parameters: None }
    }

    pub fn full_type(&self) -> String {
        let Some(parameters) = &self.parameters else { return self.base.clone() };
        format!("{} ({})", self.base, parameters.iter().map(Self::full_type).collect::<Vec<_>>().join(", "))
    }
}

impl Headers {
    pub fn read(folder: &Path) -> Self {
        let (mut headers, mut code, mut only_cpp) = (Self::default(), String::new(), false);
        let text = HEADERS.map(|name| fs::read_to_string(folder.join(name)).unwrap()).concat();
        for line in without_comments(&text).replace("\\\n", "").lines().map(str::trim) {
            if line == "#ifdef __cplusplus" || line.starts_with("#else") || line.starts_with("#endif") {
                only_cpp = line == "#ifdef __cplusplus";
            } else if let Some(definition) = line.strip_prefix("#define ").filter(|_| !only_cpp && !line.contains(MARK))
            {
                let (name, value) = definition.split_at(definition.find([' ', '(']).unwrap_or(definition.len()));
                headers.macros.push((name.into(), value.trim().into()));
            } else if !only_cpp && !line.starts_with('#') {
                code = code + line.trim_start_matches(MARK) + " ";
            }
        }
        split_outside_brackets(&code, ';').into_iter().for_each(|statement| headers.add(statement));
        headers
    }

    fn add(&mut self, statement: &str) {
        if let Some((body, name)) = statement.strip_prefix("typedef enum {").and_then(|rest| rest.split_once('}')) {
            let members = body.split(',').filter_map(|member| member.split_once('='));
            self.macros.extend(members.map(|(name, value)| (name.trim().into(), value.trim().into())));
            self.typedefs.push(Declaration::parse(&format!("enum {name}")));
        } else if let Some((body, name)) = statement.split_once('{').and_then(|(_, rest)| rest.rsplit_once('}')) {
            let fields = split_outside_brackets(body, ';').into_iter().map(Declaration::parse);
            self.structs.push((name.trim().into(), fields.collect()));
        } else if let Some(typedef) = statement.strip_prefix("typedef ") {
            self.typedefs.push(Declaration::parse(typedef));
        } else if statement.contains('(') {
            self.functions.push(Declaration::parse(statement));
        } else {
            assert!(statement.starts_with("struct "), "the ABI tests cannot read `{statement}`");
        }
    }
}

fn without_comments(text: &str) -> String {
    let (mut kept, mut rest) = (String::new(), text);
    while let Some((before, comment)) = rest.split_once("/*") {
        kept += before;
        rest = comment.split_once("*/").expect("a closed comment").1;
    }
    kept + rest
}

fn split_outside_brackets(text: &str, separator: char) -> Vec<&str> {
    let mut depth = 0;
    let parts = text.split(|c: char| {
        depth += i32::from("({".contains(c)) - i32::from(")}".contains(c));
        depth == 0 && c == separator
    });
    parts.map(str::trim).filter(|part| !part.is_empty()).collect()
}
