//! What is known of an op at fault, in words and as a picture.

use super::blocks::Pair;
use super::case::{Case, Fault};
use super::measure::{Measured, Slice, pairs};
use super::picture::Picture;
use super::rule::Jump;
use super::sketch::Order;
use crate::checkpoint::AnyTensor;
use crate::compare::coordinates;
use crate::error::Result;
use crate::hooks::{OpRecord, Operand};
use std::fmt;

pub struct Culprit {
    /// The op's position in the actual run.
    pub op: usize,
    /// Each is a sentence.
    pub reasons: Vec<String>,
    pub picture: Option<Picture>,
}

/// A relative error, to three digits.
pub struct Share(pub f64);

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 * 100.0 {
            0.0 => f.write_str("0"),
            percent if !(0.01..1e4).contains(&percent) => write!(f, "{:.1e}", self.0),
            percent => write!(f, "{percent:.*}%", (2.0 - percent.log10().floor()).clamp(0.0, 3.0) as usize),
        }
    }
}

/// How an op is named in a sentence.
pub struct Title<'a>(pub &'a OpRecord);

impl fmt::Display for Title<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let OpRecord { index, name, scope, .. } = self.0;
        write!(f, "op {index}, {name}")?;
        [(" in ", scope.as_str()), (" at ", source(self.0))]
            .iter()
            .filter(|(_, text)| !text.is_empty())
            .try_for_each(|(word, text)| write!(f, "{word}{text}"))
    }
}

impl Culprit {
    /// Adds a picture of the output at fault.
    pub fn illustrate(
        &mut self,
        case: &Case,
        number: usize,
        [actual, golden]: [&AnyTensor; 2],
        order: Order,
    ) -> Result<()> {
        let Some(Measured { shard, specials, largest, .. }) = case.outputs[number] else { return Ok(()) };
        let is_real = |pair: &Pair| pair.iter().all(|side| !side.desc().dtype().is_complex());
        let pair = pairs(actual, golden, order)?.into_iter().find(|(each, pair)| *each == shard && is_real(pair));
        let Some((_, pair)) = pair else { return Ok(()) };
        let (picture, desc) = (Picture::of(&pair)?, pair[0].desc());
        // Float32 may be too coarse to show the error at all.
        if picture.equal < desc.count() as u64 {
            let what = if specials > 0 {
                "The first such value is".into()
            } else {
                format!("The largest error is {largest:.3e},")
            };
            let at = coordinates(picture.worst, desc.shape());
            self.reasons.push(format!("{what} at {at:?} of {} {:?}.", desc.dtype(), desc.shape()));
            self.picture = Some(picture);
        }
        Ok(())
    }
}

/// A package's file is known without the folder that it is installed in.
pub fn source(op: &OpRecord) -> &str {
    op.location.rsplit("-packages/").next().unwrap_or_default()
}

pub fn reasons(case: &Case, fault: Fault) -> Vec<String> {
    let mut reasons = match fault {
        Fault::Failed => vec![format!("It failed: {}", case.op.failure.as_deref().unwrap_or_default())],
        Fault::Shape(number) => {
            let [actual, golden] = case.shapes(number).unwrap_or_default();
            vec![format!("Its output{number} has shape {actual:?}, where the golden one has {golden:?}.")]
        }
        Fault::Values(number, jump) => {
            case.outputs[number].map(|measured| wrong_values(case, number, &measured, jump)).unwrap_or_default()
        }
    };
    let golden = case.golden.filter(|_| case.is_namesake).map_or(&[][..], |(golden, _)| &golden.attributes);
    for (name, value) in case.op.attributes.iter().filter(|(name, _)| name != "dtype" && name != "device") {
        let other = golden.iter().find(|(other, expected)| other == name && expected != value);
        reasons
            .extend(other.map(|(_, expected)| format!("Its {name} is {value}, where the golden one is {expected}.")));
    }
    reasons
}

fn wrong_values(case: &Case, number: usize, measured: &Measured, jump: Jump) -> Vec<String> {
    let Measured { count, specials, level, worst_slice, shard, .. } = measured;
    let output = format!("output{number}{}", shard.map(|shard| format!(" in shard {shard}")).unwrap_or_default());
    let (carried, own) = (case.excuse.carried, Share(case.excuse.own));
    let mut reasons = vec![if *specials > 0 {
        format!("Its {output} has a wrong NaN or infinity in {specials} of {count} values.")
    } else {
        let (whole, carried) = (Share(level.whole), Share(carried.whole));
        format!("Its {output} is {whole} off, where its inputs were {carried} off and one step may add {own}.")
    }];
    if level.scale > level.whole * 0.8 || jump == Jump::Scale {
        reasons.push(format!("Its scale is {} off.", Share(level.scale)));
    }
    if let Some(Slice { dim, index }) = worst_slice.filter(|_| jump == Jump::Slice || level.slice > 3.0 * level.whole) {
        reasons.push(format!("The error stands out at index {index} of dimension {dim}."));
    }
    reasons
}

/// For an input that no op of the run made.
pub fn wrong_input(op: &OpRecord, number: usize, error: f64) -> String {
    let name = Some(&op.inputs[number].name).filter(|name| !name.is_empty()).map(|name| format!(" ({name})"));
    format!(
        "Its {}{} was {} off already, and no op of the run is to blame for that.",
        Operand::Input(number),
        name.unwrap_or_default(),
        Share(error)
    )
}
