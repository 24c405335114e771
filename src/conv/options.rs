//! What a caller can ask of a preparation.

use crate::convert::Rounding;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::layout::Tag;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WeightLayout {
    Matrix,
    Dense,
    RowPadded,
    BlockSharded,
    DepthwiseBroadcast,
    Conv3d,
    Blocked(Tag),
    /// These two are [packed](super::packed).
    Xnnpack,
    XnnpackDepthwise,
}

impl WeightLayout {
    pub fn name(self) -> &'static str {
        match self {
            Self::Matrix => "matrix",
            Self::Dense => "dense",
            Self::RowPadded => "row_padded",
            Self::BlockSharded => "block_sharded",
            Self::DepthwiseBroadcast => "depthwise_broadcast",
            Self::Conv3d => "conv3d",
            Self::Blocked(_) => "blocked",
            Self::Xnnpack => "xnnpack",
            Self::XnnpackDepthwise => "xnnpack_depthwise",
        }
    }

    /// Whether the result has a dimension for the groups, before those of a weight of this rank.
    pub fn has_groups(self, rank: usize) -> bool {
        matches!(self, Self::Blocked(tag) if tag.has_groups(rank))
    }

    /// Whether a weight of this rank keeps its groups, of which it has several, unless a merge is asked for.
    pub fn keeps_groups(self, rank: usize) -> Result<bool> {
        if let Self::Blocked(tag) = self { tag.keeps_groups(rank) } else { Ok(self.is_xnnpack()) }
    }

    pub fn is_xnnpack(self) -> bool {
        matches!(self, Self::Xnnpack | Self::XnnpackDepthwise)
    }

    pub fn is_tiled(self) -> bool {
        matches!(self, Self::Matrix | Self::RowPadded | Self::BlockSharded)
    }
}

/// The order of a source weight's dimensions. HW stands for any number of kernel dimensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Oihw,
    Hwio,
    Ohwi,
}

impl Order {
    /// The source's dimensions in OIHW order.
    pub fn dims(self, rank: usize) -> Vec<usize> {
        match self {
            Self::Oihw => (0..rank).collect(),
            Self::Hwio => [rank - 1, rank - 2].into_iter().chain(0..rank - 2).collect(),
            Self::Ohwi => [0, rank - 1].into_iter().chain(1..rank - 1).collect(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WeightOptions {
    pub layout: WeightLayout,
    /// By default the source's, but float32 for block floats that become row-major.
    pub dtype: Option<DType>,
    pub order: Order,
    pub transposed: bool,
    /// Whether a transposed convolution's kernel is reversed.
    pub mirror: bool,
    /// By default 1, but all groups for a layout that [keeps them](WeightLayout::keeps_groups).
    pub target_groups: Option<usize>,
    pub in_channels_multiple: usize,
    pub out_channels_multiple: usize,
    pub block_h: usize,
    pub block_w: usize,
    pub in_splits: usize,
    pub out_splits: usize,
    pub full_inner: bool,
    /// The stride, down and across, that is folded into the input channels.
    pub fold: [usize; 2],
    /// The tiles that each tap of a depthwise weight is repeated over, as input channels of a 1×1 kernel.
    pub broadcast_h: Option<usize>,
    /// The input channels in one block of `Conv3d`. By default ttnn's.
    pub in_block: Option<usize>,
    pub rounding: Rounding,
}

impl Default for WeightOptions {
    fn default() -> Self {
        Self {
            layout: WeightLayout::Matrix,
            dtype: None,
            order: Order::Oihw,
            transposed: false,
            mirror: true,
            target_groups: None,
            in_channels_multiple: 1,
            out_channels_multiple: 1,
            block_h: 1,
            block_w: 1,
            in_splits: 1,
            out_splits: 1,
            full_inner: false,
            fold: [1, 1],
            broadcast_h: None,
            in_block: None,
            rounding: Rounding::default(),
        }
    }
}

impl WeightOptions {
    /// A layout's defaults.
    pub fn of(layout: WeightLayout) -> Self {
        Self { layout, in_channels_multiple: if layout == WeightLayout::Conv3d { 32 } else { 1 }, ..Self::default() }
    }

    /// How often each value is repeated, if the weight is a depthwise one that is not merged.
    pub(super) fn repeats(&self) -> Option<usize> {
        let tiles = if self.layout == WeightLayout::DepthwiseBroadcast { Some(self.block_h) } else { self.broadcast_h };
        tiles.map(|tiles| 32 * tiles)
    }

    pub(super) fn mirrors(&self) -> bool {
        self.transposed && self.mirror
    }

    /// An option that the layout would ignore is refused: its user expects other bytes.
    pub(super) fn check(&self) -> Result<()> {
        use WeightLayout::*;
        let (layout, target_groups) = (self.layout, self.target_groups.unwrap_or(1));
        let has_blocks = matches!(layout, Blocked(_)) || layout.is_xnnpack();
        let counts = [
            ("target_groups", target_groups, layout != DepthwiseBroadcast),
            ("in_channels_multiple", self.in_channels_multiple, !has_blocks && layout != DepthwiseBroadcast),
            ("out_channels_multiple", self.out_channels_multiple, !has_blocks),
            ("block_h", self.block_h, matches!(layout, Matrix | RowPadded | DepthwiseBroadcast)),
            ("block_w", self.block_w, matches!(layout, Matrix | RowPadded)),
            ("in_splits", self.in_splits, layout == BlockSharded),
            ("out_splits", self.out_splits, layout == BlockSharded),
            ("fold_height", self.fold[0], layout.is_tiled()),
            ("fold_width", self.fold[1], layout.is_tiled()),
            ("broadcast_h", self.broadcast_h.unwrap_or(1), true),
            ("in_block", self.in_block.unwrap_or(1), true),
        ];
        for (name, value, applies) in counts {
            ensure!(
                (1..=i32::MAX as usize).contains(&value),
                InvalidArgument,
                "{name} is {value}; it must be 1 to {}",
                i32::MAX
            );
            ensure!(
                applies || value == 1,
                InvalidArgument,
                "{name} is {value}, but the {} layout has no use for it",
                layout.name()
            );
        }
        let switches = [
            ("target_groups", self.target_groups.is_some(), !layout.is_xnnpack()),
            ("full_inner", self.full_inner, layout == BlockSharded),
            ("broadcast_h", self.broadcast_h.is_some(), layout.is_tiled()),
            ("in_block", self.in_block.is_some(), layout == Conv3d),
        ];
        for (name, is_set, applies) in switches {
            ensure!(
                applies || !is_set,
                InvalidArgument,
                "{name} is set, but the {} layout has no use for it",
                layout.name()
            );
        }
        ensure!(
            self.broadcast_h.is_none() || (self.fold == [1, 1] && target_groups == 1),
            InvalidArgument,
            "broadcast_h leaves no kernel to fold and no groups, so it excludes a fold and target_groups"
        );
        Ok(())
    }
}

/// A cast would turn most weights into zeros, where the runtimes that read integer weights scale and round.
pub fn check_not_truncated(source: DType, dtype: DType) -> Result<()> {
    ensure!(
        !(dtype.is_integer() && source.decoded().is_float()),
        InvalidArgument,
        "dtype is {dtype}, which would truncate the {source} weight; quantize it, and give its codes"
    );
    Ok(())
}
