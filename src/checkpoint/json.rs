//! The JSON files beside a model's tensors.

use super::foreign;
use super::format::MAX_HEADER_BYTES;
use crate::error::{Result, ensure, error};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

pub fn read(path: &Path) -> Result<String> {
    let file = fs::metadata(path)?;
    ensure!(file.is_file(), BadFile, "this is not a regular file");
    let size = file.len();
    ensure!(size <= MAX_HEADER_BYTES as u64, BadFile, "it has {size} bytes; the limit is {MAX_HEADER_BYTES}");
    let bytes = fs::read(path)?;
    foreign::refuse(&bytes)?;
    let text = str::from_utf8(&bytes).map_err(|cause| error!(BadFile, "this is not UTF-8 text: {cause}"))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(&without_python_floats(text)).map_err(unexpected)
}

/// An object's keys, each with its value's text.
pub fn members(text: &str) -> Result<BTreeMap<String, &str>> {
    let plain = without_python_floats(text);
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(&plain).map_err(unexpected)?;
    let original = |value: &str| &text[value.as_ptr().addr() - plain.as_ptr().addr()..][..value.len()];
    Ok(members.into_iter().map(|(key, value)| (key, original(value.get()))).collect())
}

fn unexpected(cause: serde_json::Error) -> crate::error::Error {
    error!(BadFile, "this is not the JSON that was expected: {cause}")
}

/// Python writes `Infinity` and `NaN`, as in Mamba's configs, and JSON has neither. No number that is read here is
/// one of them, so they become numbers of the same length.
fn without_python_floats(json: &str) -> String {
    let (mut in_string, mut plain) = (false, String::with_capacity(json.len()));
    for part in json.split_inclusive('"') {
        if in_string {
            plain += part;
        } else {
            plain += &part.replace("Infinity", "0.000000").replace("NaN", "0.0");
        }
        let backslashes = part.bytes().rev().skip(1).take_while(|&byte| byte == b'\\').count();
        in_string ^= backslashes.is_multiple_of(2);
    }
    plain
}
