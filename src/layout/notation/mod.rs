//! Blocked layouts as text: the tags of oneDNN, TVM, cuDNN and benchdnn, and XLA's layouts.

mod letters;
mod names;
mod scanner;
mod tag;
mod xla;

pub use tag::Tag;
pub use xla::{from_xla_tiles, tiles as xla_tiles};

use super::blocking::Blocking;
use crate::error::{Result, ensure};
use std::fmt;

/// Far more than any layout within the limits on dimensions and blocks is written with.
const MAX_TEXT_BYTES: usize = 1024;

/// ONNX Runtime's names, whose block length depends on the processor, and the tags for a length of 8.
const WITHOUT_LENGTH: [(&str, &str); 3] = [("NCHWc", "NCHW8c"), ("OIHWBiBo", "OIHW8i8o"), ("OIHWBo", "OIHW8o")];

impl Tag {
    pub fn parse(text: &str) -> Result<Self> {
        let bytes = text.len();
        ensure!(
            bytes <= MAX_TEXT_BYTES,
            InvalidArgument,
            "the layout has {bytes} bytes; the limit is {MAX_TEXT_BYTES}"
        );
        let is_shape = text.contains("]{");
        ensure!(!is_shape, InvalidArgument, "layout {text:?} is one of XLA's shapes; give only the part in braces");
        for (name, tag) in WITHOUT_LENGTH {
            ensure!(
                text != name,
                InvalidArgument,
                "layout {text:?} lacks the length of its blocks; for 8, it is {tag}"
            );
        }
        let parsed = match text.starts_with('{') {
            true => xla::parse(text).map(|blocking| Self { blocking, ..Self::default() }),
            false => letters::parse(text),
        };
        parsed.map_err(|error| error.context(format_args!("layout {text:?}")))
    }
}

impl Blocking {
    /// `notation` is "xla", or a letter for each dimension, such as "nchw" for oneDNN's tag and "NCHW" for TVM's.
    pub fn spelt(&self, notation: &str) -> Result<String> {
        if notation == "xla" { Ok(xla::print(self)) } else { letters::print(self, notation) }
    }
}

/// oneDNN's tag in plain letters, or XLA's layout where there is no such tag.
impl fmt::Display for Blocking {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let tag = letters::print(self, &names::PLAIN[..self.rank()]).ok().filter(|tag| !tag.is_empty());
        out.write_str(&tag.unwrap_or_else(|| xla::print(self)))
    }
}
