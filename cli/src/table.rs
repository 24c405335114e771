//! Aligned columns for a terminal.

use crate::text::printable;

#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    Left,
    Right,
}

/// Leaves out columns that are empty in every row.
pub fn print(columns: &[(&str, Align)], rows: &[Vec<String>]) {
    let titles = columns.iter().map(|(title, _)| title.to_string()).collect();
    let rows = rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect());
    let lines: Vec<Vec<String>> = [titles].into_iter().chain(rows).collect();
    let used = (0..columns.len()).filter(|&at| lines[1..].iter().any(|line| !line[at].is_empty()));
    let widths: Vec<_> =
        used.map(|at| (at, lines.iter().map(|line| line[at].chars().count()).max().unwrap_or(0))).collect();
    for line in lines.iter().filter(|_| !widths.is_empty()) {
        let cells = widths.iter().map(|&(at, width)| {
            let gap = " ".repeat(width - line[at].chars().count());
            if columns[at].1 == Align::Left { format!("{}{gap}", line[at]) } else { format!("{gap}{}", line[at]) }
        });
        println!("{}", cells.collect::<Vec<_>>().join("  ").trim_end());
    }
}
