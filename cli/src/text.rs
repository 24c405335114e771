//! Whatever is printed passes through here, since names come from files and may hold a terminal's commands.

use anyhow::Result;
use serde::Serialize;

/// Control characters, and those that reorder or break a line.
fn steers(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn printable(text: &str) -> String {
    text.chars().map(|c| if steers(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

pub fn printable_lines(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

/// One line of JSON, with the same meaning. JSON itself escapes only the characters below the space.
pub fn printable_json(json: &str) -> String {
    json.trim_end().chars().map(|c| if steers(c) { format!("\\u{:04x}", c as u32) } else { c.into() }).collect()
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    println!("{}", printable_json(&serde_json::to_string(value)?));
    Ok(())
}

/// "1 tensor", "2 tensors".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
