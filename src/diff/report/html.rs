//! One page without scripts, which loads nothing. Every string of a run goes through [`Text`].

use super::charts;
use super::text::{COLUMNS, NUMERIC_COLUMNS, cells, unpaired};
use crate::diff::culprit::{Culprit, Share, Title, source};
use crate::diff::outcome::{Diff, Row};
use std::fmt::{self, Display, Write};
use std::ops::Range;

/// More would make the page slow. JSON has them all.
const MAX_ROWS: usize = 5000;
const MAX_CULPRITS: usize = 100;

pub fn html(diff: &Diff) -> String {
    let mut page = String::from(include_str!("head.html"));
    write_body(&mut page, diff).expect("writing to a string cannot fail");
    page
}

struct Text<T>(T);

impl<T: Display> Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&html_escape::encode_text(&self.0.to_string()))
    }
}

fn write_body(page: &mut String, diff: &Diff) -> fmt::Result {
    let outcome = if diff.objection().is_some() { "failed" } else { "passed" };
    writeln!(page, r#"<h1 class="{outcome}">{}</h1><p>{}</p>"#, Text(diff.headline()), Text(diff.census()))?;
    diff.culprits().iter().take(MAX_CULPRITS).try_for_each(|culprit| write_culprit(page, diff, culprit))?;
    writeln!(page, "<h2>Relative L2 error along the run</h2>")?;
    charts::errors(page, diff)?;

    let (count, layers) = (diff.op_count(), diff.layers());
    let centre = diff.culprits().first().map_or(0, |culprit| culprit.op);
    let start = centre.saturating_sub(MAX_ROWS / 2).min(count.saturating_sub(MAX_ROWS));
    let part = if count > MAX_ROWS { format!(": {MAX_ROWS} of {count}") } else { String::new() };
    writeln!(page, "<h2>Ops by module{part}</h2>")?;
    writeln!(page, r#"<input type="checkbox" id="views"><label for="views">Show views, casts and copies</label>"#)?;
    let ends = layers.iter().skip(1).map(|&(_, first)| first).chain([count]);
    for (&(name, first), end) in layers.iter().zip(ends) {
        write_layer(page, diff, name, first.max(start)..end.min(start + MAX_ROWS), layers.len() == 1)?;
    }

    unpaired(diff).try_for_each(|sentence| writeln!(page, "<p>{}</p>", Text(sentence)))?;
    if !diff.missing().is_empty() {
        write!(page, "<details><summary><b>Unpaired golden ops</b> <span>{}</span></summary>", diff.missing().len())?;
        write_table(page, diff.missing().iter().take(MAX_ROWS).map(|&at| (None, diff.missing_row(at))))?;
        writeln!(page, "</details>")?;
    }
    Ok(())
}

fn write_culprit(page: &mut String, diff: &Diff, culprit: &Culprit) -> fmt::Result {
    let title = Text(Title(diff.row(culprit.op).op));
    writeln!(page, r##"<section><h2>What is wrong with <a href="#op{}">{title}</a></h2><ul>"##, culprit.op)?;
    culprit.reasons.iter().try_for_each(|reason| writeln!(page, "<li>{}</li>", Text(reason)))?;
    writeln!(page, r#"</ul><div class="figures">"#)?;
    if let Some(picture) = &culprit.picture {
        picture.maps.iter().try_for_each(|map| charts::heat_map(page, map))?;
        charts::histogram(page, picture)?;
    }
    writeln!(page, "</div></section>")
}

/// Only a module with a culprit starts open.
fn write_layer(page: &mut String, diff: &Diff, name: &str, ops: Range<usize>, is_only: bool) -> fmt::Result {
    if ops.is_empty() {
        return Ok(());
    }
    let rows = || ops.clone().map(|at| (Some(at), diff.row(at)));
    let has_culprit = rows().any(|(_, row)| row.culprit.is_some());
    let error = rows().rev().find_map(|(_, row)| row.error()).map(|error| format!(", ending {} off", Share(error)));
    let (open, class) = (if has_culprit || is_only { " open" } else { "" }, if has_culprit { "culprit" } else { "" });
    let name = Text(if name.is_empty() { "outside any module" } else { name });
    write!(page, r#"<details{open}><summary class="{class}"><b>{name}</b> "#)?;
    write!(page, "<span>{} ops{}</span></summary>", ops.len(), error.unwrap_or_default())?;
    write_table(page, rows())?;
    writeln!(page, "</details>")
}

fn write_table<'a>(page: &mut String, rows: impl Iterator<Item = (Option<usize>, Row<'a>)>) -> fmt::Result {
    let class = |at| if NUMERIC_COLUMNS.contains(&at) { r#" class="number""# } else { "" };
    write!(page, "<table><thead><tr>")?;
    COLUMNS.iter().enumerate().try_for_each(|(at, column)| write!(page, "<th{}>{column}</th>", class(at)))?;
    writeln!(page, "<th>source</th></tr></thead><tbody>")?;
    for (position, row) in rows {
        let id = position.map(|position| format!(r#" id="op{position}""#)).unwrap_or_default();
        let view = if row.is_view && row.culprit.is_none() { " view" } else { "" };
        write!(page, r#"<tr{id} class="{}{view}">"#, row.finding.verdict.name())?;
        cells(&row)
            .iter()
            .enumerate()
            .try_for_each(|(at, cell)| write!(page, "<td{}>{}</td>", class(at), Text(cell)))?;
        writeln!(page, "<td>{}</td></tr>", Text(source(row.op)))?;
    }
    writeln!(page, "</tbody></table>")
}
