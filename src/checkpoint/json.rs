//! The JSON files beside a model's tensors.

use super::foreign;
use super::format::MAX_HEADER_BYTES;
use crate::error::{Result, ensure, error};
use serde::de::DeserializeOwned;
use std::fs;
use std::path::Path;

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let parsed = || {
        let file = fs::metadata(path)?;
        ensure!(file.is_file(), BadFile, "this is not a regular file");
        let size = file.len();
        ensure!(size <= MAX_HEADER_BYTES as u64, BadFile, "it has {size} bytes; the limit is {MAX_HEADER_BYTES}");
        let bytes = fs::read(path)?;
        foreign::refuse(&bytes)?;
        let text = str::from_utf8(&bytes).map_err(|cause| error!(BadFile, "this is not UTF-8 text: {cause}"))?;
        serde_json::from_str(&without_python_floats(text.trim_start_matches('\u{feff}')))
            .map_err(|cause| error!(BadFile, "this is not the JSON that was expected: {cause}"))
    };
    parsed().map_err(|error| error.context(path.display()))
}

/// Python writes `Infinity` and `NaN`, as in Mamba's configs, and JSON has neither. Nothing that is read here is
/// one of them, so they become zeros that keep every column.
fn without_python_floats(json: &str) -> String {
    let (mut in_string, mut plain) = (false, String::with_capacity(json.len()));
    for part in json.split_inclusive('"') {
        if in_string {
            plain += part;
        } else {
            plain += &part.replace("Infinity", "0       ").replace("NaN", "0  ");
        }
        let backslashes = part.bytes().rev().skip(1).take_while(|&byte| byte == b'\\').count();
        in_string ^= backslashes.is_multiple_of(2);
    }
    plain
}
