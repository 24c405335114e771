//! What is known of an op at fault, in words and as a picture.

use super::blocks::Pair;
use super::measure::{Measured, pairs};
use super::order::Order;
use super::picture::Picture;
use crate::dump::OpRecord;
use crate::error::Result;
use crate::layout::coordinates;
use crate::mesh::AnyTensor;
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
    pub fn illustrate(&mut self, measured: Measured, [actual, golden]: [&AnyTensor; 2], order: Order) -> Result<()> {
        let Measured { shard, specials, largest, .. } = measured;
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
