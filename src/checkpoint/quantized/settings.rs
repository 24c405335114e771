//! A method's settings, which its tools write under several names, and both into config.json and a file of their own.

use crate::error::{Result, ensure, error};
use serde_json::Value;

/// JSON objects, each with the name of its file.
pub struct Settings(pub Vec<(&'static str, Value)>);

impl Settings {
    /// What each file says under this name.
    pub fn all(&self, name: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().map(move |(_, object)| &object[name]).filter(|value| !value.is_null())
    }

    /// The one value of these synonyms. Loaders differ in which they read, so all must agree.
    fn get(&self, names: &[&str]) -> Result<Option<&Value>> {
        let mut first = None;
        for (file, object) in &self.0 {
            for (name, value) in names.iter().map(|name| (name, &object[name])).filter(|(_, value)| !value.is_null()) {
                let (first_file, first_name, known) = *first.get_or_insert((file, name, value));
                let texts = known.as_str().zip(value.as_str());
                ensure!(
                    texts.map_or(known == value, |(known, text)| known.eq_ignore_ascii_case(text)),
                    BadFile,
                    "{first_name:?} is {known} in {first_file}, but {name:?} is {value} in {file}"
                );
            }
        }
        Ok(first.map(|(.., value)| value))
    }

    fn typed<T>(&self, names: &[&str], kind: &str, read: fn(&Value) -> Option<T>) -> Result<Option<T>> {
        let typed = |value| read(value).ok_or_else(|| error!(BadFile, "{:?} is {value}, not {kind}", names[0]));
        self.get(names)?.map(typed).transpose()
    }

    pub fn integer(&self, names: &[&str]) -> Result<Option<i64>> {
        self.typed(names, "an integer", Value::as_i64)
    }

    pub fn required(&self, names: &[&str]) -> Result<i64> {
        self.integer(names)?.ok_or_else(|| error!(BadFile, "its quantisation has no {:?}", names[0]))
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.typed(&[name], "true or false", Value::as_bool)
    }

    /// In lower case.
    pub fn text(&self, names: &[&str]) -> Result<Option<String>> {
        self.typed(names, "a string", |value| value.as_str().map(str::to_ascii_lowercase))
    }
}
