//! A layout as someone wrote it, and what its notation says of a convolution's groups.

use crate::error::{Result, error};
use crate::layout::blocking::Blocking;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tag {
    pub blocking: Blocking,
    /// The dimensions in their logical order and in oneDNN's letters, if the tag has names for them, such as "goihw".
    pub names: Option<&'static str>,
    pub groups: Groups,
}

/// What a notation does with the groups of a weight, where the tag has no dimension for them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Groups {
    /// oneDNN reads such a weight as that of a layer without groups.
    #[default]
    Merged,
    /// TVM, ONNX Runtime and cuDNN lay out `[O, I / groups, kernel…]` as it is.
    Kept,
    /// The text is both oneDNN's and TVM's, or benchdnn would take its `a` for the groups.
    Unclear,
}

impl Tag {
    /// Whether it has a dimension for the groups, before those of a weight of this rank. Beside an `x`, which stands for
    /// the kernel, a third letter is one.
    pub fn has_groups(&self, rank: usize) -> bool {
        self.blocking.rank() == 1 + if self.blocking.has_rest() { 3 } else { rank }
    }

    /// Whether a weight of this rank keeps its groups, of which it has several, unless a merge is asked for.
    pub fn keeps_groups(&self, rank: usize) -> Result<bool> {
        let reading = match self.groups {
            _ if self.has_groups(rank) => return Ok(true),
            Groups::Unclear if self.blocking.has_rest() => "benchdnn would take the a of this layout for the groups",
            Groups::Unclear => "oneDNN would merge the groups in this layout, and TVM would keep them",
            groups => return Ok(groups == Groups::Kept || self.blocking.blocks().is_empty()),
        };
        Err(error!(InvalidArgument, "{reading}; give target_groups, or a tag that names the groups, as gOIhw8i8o does"))
    }
}
