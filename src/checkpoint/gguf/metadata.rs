//! GGUF's typed metadata as text. A string is itself, and any other value is JSON as Python writes it.

use super::reader::Reader;
use crate::error::{Result, ensure, error};
use std::fmt::Write;

const STRING: u64 = 8;
const ARRAY: u64 = 9;
/// Of arrays within arrays. llama.cpp takes one.
const MAX_LEVELS: usize = 8;

pub fn read_value(reader: &mut Reader) -> Result<String> {
    let mut text = String::new();
    match reader.number(4)? {
        STRING => {
            let bytes = reader.string()?;
            match str::from_utf8(bytes) {
                Ok(string) => text += string,
                Err(_) => quote(bytes, &mut text),
            }
        }
        kind => append_json(reader, kind, 0, &mut text)?,
    }
    Ok(text)
}

/// The least bytes that a value of this type takes.
fn size_of_type(kind: u64) -> Result<usize> {
    let size = [1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8].get(kind as usize).copied();
    size.ok_or_else(|| error!(BadFile, "its type {kind} is unknown"))
}

fn append_json(reader: &mut Reader, kind: u64, level: usize, text: &mut String) -> Result<()> {
    if kind == STRING {
        quote(reader.string()?, text);
        return Ok(());
    }
    if kind == ARRAY {
        ensure!(level < MAX_LEVELS, BadFile, "its arrays nest more than {MAX_LEVELS} deep, the limit");
        let kind = reader.number(4)?;
        text.push('[');
        for index in 0..reader.count(size_of_type(kind)? as u64)? {
            *text += if index > 0 { ", " } else { "" };
            append_json(reader, kind, level + 1, text)?;
        }
        text.push(']');
        return Ok(());
    }
    let size = size_of_type(kind)?;
    let (bits, unused) = (reader.number(size)?, 64 - 8 * size);
    let float = if size == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) };
    let _ = match kind {
        1 | 3 | 5 | 11 => write!(text, "{}", (bits << unused) as i64 >> unused),
        6 | 12 if float.is_infinite() => write!(text, "{}Infinity", if float < 0.0 { "-" } else { "" }),
        6 => write!(text, "{:?}", f32::from_bits(bits as u32)),
        12 => write!(text, "{float:?}"),
        7 => write!(text, "{}", bits != 0),
        _ => write!(text, "{bits}"),
    };
    Ok(())
}

/// Some tokens are not UTF-8. Their bytes are kept as lone surrogates, which Python's "surrogateescape" undoes.
fn quote(bytes: &[u8], text: &mut String) {
    text.push('"');
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '"' | '\\' => text.extend(['\\', character]),
                '\0'..' ' => escape(character.into(), text),
                _ => text.push(character),
            }
        }
        chunk.invalid().iter().for_each(|&byte| escape(0xdc00 | u32::from(byte), text));
    }
    text.push('"');
}

fn escape(unit: u32, text: &mut String) {
    let _ = write!(text, "\\u{unit:04x}");
}
