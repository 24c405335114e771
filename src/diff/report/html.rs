//! One page without scripts, which loads nothing. Every string of a run goes through [`Text`].

use super::charts;
use super::text::{COLUMNS, NUMERIC_COLUMNS, cells, unpaired};
use crate::diff::culprit::{Culprit, Title, source};
use crate::diff::outcome::{Diff, Row};
use std::fmt::{self, Display, Write};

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
    unpaired(diff).try_for_each(|sentence| writeln!(page, "<p>{}</p>", Text(sentence)))?;
    writeln!(page, "<h2>Relative L2 error along the run</h2>")?;
    charts::errors(page, diff)?;
    diff.ledger.culprits.iter().take(MAX_CULPRITS).try_for_each(|culprit| write_culprit(page, diff, culprit))?;

    let (count, missing) = (diff.op_count(), diff.missing());
    let centre = diff.ledger.culprits.first().map_or(0, |culprit| culprit.op);
    let start = centre.saturating_sub(MAX_ROWS / 2).min(count.saturating_sub(MAX_ROWS));
    write_table(page, "Ops", count, (start..count).map(|at| (Some(at), diff.row(at))))?;
    write_table(page, "Unpaired golden ops", missing.len(), missing.iter().map(|&at| (None, diff.missing_row(at))))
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

fn write_table<'a>(
    page: &mut String,
    title: &str,
    count: usize,
    rows: impl Iterator<Item = (Option<usize>, Row<'a>)>,
) -> fmt::Result {
    if count == 0 {
        return Ok(());
    }
    let class = |at| if NUMERIC_COLUMNS.contains(&at) { r#" class="number""# } else { "" };
    let part = if count > MAX_ROWS { format!(": {MAX_ROWS} of {count}") } else { String::new() };
    write!(page, "<h2>{title}{part}</h2><table><thead><tr>")?;
    COLUMNS.iter().enumerate().try_for_each(|(at, column)| write!(page, "<th{}>{column}</th>", class(at)))?;
    writeln!(page, "<th>source</th></tr></thead><tbody>")?;
    for (position, row) in rows.take(MAX_ROWS) {
        let id = position.map(|position| format!(r#" id="op{position}""#)).unwrap_or_default();
        write!(page, r#"<tr{id} class="{}">"#, row.finding.verdict.name())?;
        cells(&row)
            .iter()
            .enumerate()
            .try_for_each(|(at, cell)| write!(page, "<td{}>{}</td>", class(at), Text(cell)))?;
        writeln!(page, "<td>{}</td></tr>", Text(source(row.op)))?;
    }
    writeln!(page, "</tbody></table>")
}
