//! Blocked layouts as text: oneDNN's tags and XLA's layouts.

mod onednn;
mod scanner;
mod xla;

pub use xla::{from_xla_tiles, tiles as xla_tiles};

use super::blocking::Blocking;
use crate::error::{Result, ensure};
use std::fmt;

/// A layout as someone wrote it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag {
    pub blocking: Blocking,
    /// The dimensions in their logical order, if the tag has names for them, such as "goihw".
    pub names: Option<&'static str>,
}

/// Far more than any layout within the limits on dimensions and blocks is written with.
const MAX_TEXT_BYTES: usize = 1024;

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
        let parsed =
            if text.starts_with('{') { xla::parse(text).map(|blocking| (blocking, None)) } else { onednn::parse(text) };
        let (blocking, names) = parsed.map_err(|error| error.context(format_args!("layout {text:?}")))?;
        Ok(Self { blocking, names })
    }
}

impl Blocking {
    /// `notation` is "xla", or a letter for each dimension of a oneDNN tag, such as "nchw".
    pub fn spelt(&self, notation: &str) -> Result<String> {
        if notation == "xla" { Ok(xla::print(self)) } else { onednn::print(self, notation) }
    }
}

/// oneDNN's tag in plain letters, or XLA's layout where there is no such tag.
impl fmt::Display for Blocking {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let tag = onednn::print(self, &onednn::PLAIN[..self.rank()]).ok().filter(|tag| !tag.is_empty());
        out.write_str(&tag.unwrap_or_else(|| xla::print(self)))
    }
}
