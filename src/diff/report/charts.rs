//! The page's figures, as SVG. They hold only numbers, and the names of layers.

use crate::diff::outcome::Diff;
use crate::diff::picture::{HeatMap, Picture};
use std::fmt::{Display, Result, Write};

/// From no error to the largest, and then for a NaN or an infinity.
const SHADES: [&str; 9] =
    ["#f7f8fa", "#fdf0c2", "#fddb8c", "#fbb75c", "#f58a3c", "#e4572b", "#bd2a24", "#7d1020", "#7b2ff2"];

/// The plotting area of a figure that is `width` by `height`, with room for labels on the left and below.
#[derive(Clone, Copy)]
struct Area {
    width: f64,
    height: f64,
}

const LEFT: f64 = 46.0;
const TOP: f64 = 8.0;
const FIGURE: Area = Area { width: 330.0, height: 220.0 };

impl Area {
    fn open(self, page: &mut String, label: &str) -> Result {
        let (width, height) = (self.width + LEFT + 14.0, self.height + TOP + 20.0);
        write!(page, r#"<svg role="img" aria-label="{label}" viewBox="-{LEFT} -{TOP} {width} {height}">"#)
    }

    /// A label below, at a share of the width.
    fn across(self, page: &mut String, share: f64, label: impl Display) -> Result {
        write!(
            page,
            r#"<text x="{:.1}" y="{}" text-anchor="middle">{label}</text>"#,
            share * self.width,
            self.height + 14.0
        )
    }

    /// A label and its line, at a share of the height from the top.
    fn down(self, page: &mut String, share: f64, label: impl Display) -> Result {
        let (y, width) = (share * self.height, self.width);
        write!(
            page,
            r#"<path class="grid" d="M0 {y:.1}h{width}"/><text x="-5" y="{:.1}" text-anchor="end">{label}</text>"#,
            y + 4.0
        )
    }
}

/// At most eight round indices below `extent`.
fn ticks(extent: usize) -> impl Iterator<Item = usize> {
    (0..extent).step_by(extent.div_ceil(8).next_power_of_two())
}

pub fn errors(page: &mut String, diff: &Diff) -> Result {
    let (area, count) = (Area { width: 1120.0, height: 170.0 }, diff.op_count().max(1));
    let x = |position: usize| (position as f64 + 0.5) / count as f64;
    // In a long run, each point is the worst of its ops.
    let per_point = count.div_ceil(area.width as usize);
    let mut points = vec![None::<(usize, f64)>; count.div_ceil(per_point)];
    for (position, error) in diff.rows().enumerate().filter_map(|(position, row)| Some((position, row.error()?))) {
        let point = &mut points[position / per_point];
        *point = point.filter(|point| point.1 >= error).or(Some((position, error)));
    }
    let logs = points.iter().flatten().map(|point| point.1.log10()).filter(|log| log.is_finite());
    let (least, most) = logs.fold((-1f64, -1f64), |(least, most), log| (least.min(log), most.max(log)));
    let (bottom, top) = (least.floor().max(-16.0) as i32 - 1, most.ceil().min(8.0) as i32);
    let y = |log: f64| ((f64::from(top) - log) / f64::from(top - bottom)).clamp(0.0, 1.0);

    area.open(page, "error along the run")?;
    area.down(page, 1.0, 0)?;
    for power in (bottom + 1..=top).rev().step_by((top - bottom) as usize / 8 + 1) {
        area.down(page, y(power.into()), format_args!("1e{power}"))?;
    }
    let (layers, mut free) = (diff.layers(), 0.0);
    if layers.len() < 2 {
        ticks(diff.op_count()).try_for_each(|position| area.across(page, x(position), diff.row(position).op.index))?;
    }
    for &(name, first) in layers.iter().filter(|(name, _)| layers.len() > 1 && !name.is_empty()) {
        // A name's end tells the layers apart. Those that have no room go without.
        let label: String = name.chars().skip(name.chars().count().saturating_sub(18)).collect();
        let (left, width) = (x(first) * area.width, 6.0 * label.chars().count() as f64);
        if left >= free && left + width <= area.width + 14.0 {
            let (label, height) = (html_escape::encode_text(&label), area.height);
            write!(page, r#"<path class="grid" d="M{left:.1} 0v{}"/>"#, height + 4.0)?;
            write!(page, r#"<text x="{left:.1}" y="{}">{label}</text>"#, height + 14.0)?;
            free = left + width + 8.0;
        }
    }
    for culprit in diff.culprits().iter().take(area.width as usize) {
        write!(page, r#"<path class="mark" d="M{:.1} 0v{}"/>"#, x(culprit.op) * area.width, area.height)?;
    }
    write!(page, r#"<polyline class="line" points=""#)?;
    for &(position, error) in points.iter().flatten() {
        write!(page, "{:.1},{:.1} ", x(position) * area.width, y(error.log10()) * area.height)?;
    }
    writeln!(page, r#""/></svg>"#)
}

pub fn heat_map(page: &mut String, map: &HeatMap) -> Result {
    let largest = map.errors.iter().copied().filter(|error| error.is_finite()).fold(0.0, f32::max);
    // The square root keeps a wrong region visible beside one wild value.
    let shade = |error: f32| if error.is_finite() { ((error / largest).sqrt() * 7.0).round() as usize } else { 8 };
    let [height, width] = [0, 1].map(|side| map.extents[side] as f64 / map.cell[side] as f64);
    write!(page, r#"<figure class="heat">"#)?;
    FIGURE.open(page, "heat map of the error")?;
    ticks(map.extents[0]).try_for_each(|row| FIGURE.down(page, (row as f64 + 0.5) / map.extents[0] as f64, row))?;
    ticks(map.extents[1]).try_for_each(|col| FIGURE.across(page, (col as f64 + 0.5) / map.extents[1] as f64, col))?;
    let size = format!(r#"width="{}" height="{}""#, FIGURE.width, FIGURE.height);
    write!(
        page,
        r#"<svg {size} viewBox="0 0 {width} {height}" preserveAspectRatio="none" shape-rendering="crispEdges">"#
    )?;
    for (number, colour) in SHADES.iter().enumerate() {
        write!(page, r#"<path fill="{colour}" d=""#)?;
        for (row, errors) in map.errors.chunks(map.width()).enumerate() {
            let mut col = 0;
            for run in errors.chunk_by(|&a, &b| shade(a) == shade(b)) {
                if shade(run[0]) == number {
                    write!(page, "M{col} {row}h{0}v1h-{0}z", run.len())?;
                }
                col += run.len();
            }
        }
        write!(page, r#""/>"#)?;
    }
    let [down, across] = map.dims.each_ref().map(|dims| match &dims[..] {
        [] => "one row".into(),
        [dim] => format!("dimension {dim}"),
        dims => format!("dimensions {dims:?}"),
    });
    write!(page, "</svg></svg><figcaption>The largest error by {down} (down) and {across} (across). ")?;
    let special = if map.errors.contains(&f32::INFINITY) { ", and violet a NaN or an infinity" } else { "" };
    writeln!(page, "The darkest is {largest:.2e}{special}.</figcaption></figure>")
}

pub fn histogram(page: &mut String, Picture { histogram, equal, infinite, .. }: &Picture) -> Result {
    let (first, last) = (histogram.keys().next().unwrap_or(&0), histogram.keys().last().unwrap_or(&0));
    let (bins, powers) = (f64::from(last - first + 1), histogram.values().max().map_or(0, |most| most.ilog10()) + 1);
    // One count still makes a bar.
    let y = |log: f64| 1.0 - (log + 0.3) / (f64::from(powers) + 0.3);
    write!(page, r#"<figure class="histogram">"#)?;
    FIGURE.open(page, "histogram of the error")?;
    (0..=powers).try_for_each(|power| FIGURE.down(page, y(power.into()), format_args!("1e{power}")))?;
    for exponent in (*first..=*last).step_by(bins as usize / 6 + 1) {
        FIGURE.across(page, f64::from(exponent - first) / bins, format_args!("{:.0e}", 2f64.powi(exponent)))?;
    }
    for (exponent, &count) in histogram {
        let (width, top) = (FIGURE.width / bins, y((count as f64).log10()) * FIGURE.height);
        let (x, height) = (f64::from(exponent - first) * width, FIGURE.height - top);
        write!(page, r#"<rect class="bar" x="{x:.1}" y="{top:.1}" width="{:.1}" height="{height:.1}"/>"#, width * 0.9)?;
    }
    let special = if *infinite > 0 { format!(", and {infinite} are a wrong NaN or infinity") } else { String::new() };
    writeln!(
        page,
        "</svg><figcaption>How many values have each absolute error. {equal} more are equal{special}.</figcaption></figure>"
    )
}
