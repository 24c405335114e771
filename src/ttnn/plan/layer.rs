//! A layer as the user describes it, and the convolution that ttnn runs for it.

use crate::error::{Result, ensure};

/// Down and across.
pub type Pair = [usize; 2];

pub const TILE: usize = 32;

/// ttnn counts in 32 bits.
const MAX_COUNT: usize = i32::MAX as usize;

pub fn tiles(count: usize) -> usize {
    count.div_ceil(TILE)
}

#[derive(Clone, Copy, Debug)]
pub struct Layer {
    pub in_channels: usize,
    pub out_channels: usize,
    pub groups: usize,
    pub batch: usize,
    pub input: Pair,
    pub kernel: Pair,
    pub stride: Pair,
    pub dilation: Pair,
    /// Before and after, for each axis.
    pub padding: [Pair; 2],
    pub has_bias: bool,
    /// The output padding, if the layer is transposed.
    pub transposed: Option<Pair>,
}

impl Layer {
    /// Afterwards every count is positive, and a product of two fits.
    pub(super) fn check(&self) -> Result<()> {
        let Self { in_channels, out_channels, groups, batch, input, kernel, stride, dilation, padding, .. } = *self;
        let counts = [
            ("in_channels", in_channels, 1),
            ("out_channels", out_channels, 1),
            ("groups", groups, 1),
            ("batch_size", batch, 1),
        ];
        let sides = [
            ("the input", input, 1),
            ("the kernel", kernel, 1),
            ("the stride", stride, 1),
            ("the dilation", dilation, 1),
            ("the padding", padding[0], 0),
            ("the padding", padding[1], 0),
            ("the output padding", self.transposed.unwrap_or_default(), 0),
        ];
        for (name, count, least) in counts {
            ensure!(
                (least..=MAX_COUNT).contains(&count),
                InvalidArgument,
                "{name} is {count}; it must be 1 to {MAX_COUNT}"
            );
        }
        for (name, pair, least) in sides {
            let fits = pair.iter().all(|side| (least..=MAX_COUNT).contains(side));
            ensure!(fits, InvalidArgument, "{name} is {pair:?}; each side must be {least} to {MAX_COUNT}");
        }
        ensure!(
            in_channels.is_multiple_of(groups) && out_channels.is_multiple_of(groups),
            InvalidArgument,
            "groups is {groups}; it must divide the {in_channels} input and {out_channels} output channels"
        );

        let (padded, reach) = (self.forward().padded_input(), self.reach());
        let sizes = [
            ("pixels in its padded input", [batch, padded[0], padded[1]]),
            ("values in a filter", [in_channels, kernel[0] + stride[0] - 1, kernel[1] + stride[1] - 1]),
        ];
        for (what, factors) in sizes {
            let fits = factors.into_iter().try_fold(1, usize::checked_mul).is_some_and(|size| size <= MAX_COUNT);
            ensure!(fits, InvalidArgument, "the layer has more than {MAX_COUNT} {what}");
        }
        ensure!(
            padded[0] >= reach[0] && padded[1] >= reach[1],
            InvalidArgument,
            "the layer has no output: its dilated kernel {reach:?} is larger than its padded input {padded:?}"
        );
        Ok(())
    }

    /// The extent of the dilated kernel.
    pub(super) fn reach(&self) -> Pair {
        [0, 1].map(|axis| (self.kernel[axis] - 1) * self.dilation[axis] + 1)
    }

    pub(super) fn padded_input(&self) -> Pair {
        [0, 1].map(|axis| self.input[axis] + self.padding[axis][0] + self.padding[axis][1])
    }

    pub(super) fn is_padded(&self) -> bool {
        self.padding != [[0; 2]; 2]
    }

    /// Of a layer that is not transposed.
    pub(super) fn output(&self) -> Pair {
        [0, 1].map(|axis| self.padded_input()[axis].saturating_sub(self.reach()[axis]) / self.stride[axis] + 1)
    }

    pub(super) fn is_1d(&self) -> bool {
        self.kernel[0] == 1 && self.input[0] == 1
    }

    /// With a bias, ttnn runs such a layer as an ordinary grouped one.
    pub(super) fn is_depthwise_1d(&self) -> bool {
        self.is_1d() && self.groups == self.in_channels && self.groups == self.out_channels && !self.has_bias
    }

    /// A transposed layer runs as an unpadded convolution of stride 1, over its input spread out with zeros.
    pub(super) fn forward(&self) -> Self {
        let Some(extra) = self.transposed else { return *self };
        let input = [0, 1].map(|axis| {
            let spread = (self.input[axis] - 1) * self.stride[axis] + 2 * self.reach()[axis] - 1 + extra[axis];
            spread.saturating_sub(self.padding[axis][0] + self.padding[axis][1])
        });
        Self { input, stride: [1, 1], padding: [[0; 2]; 2], transposed: None, ..*self }
    }

    pub(super) fn stride_divides_input(&self) -> bool {
        (0..2).all(|axis| self.padded_input()[axis].is_multiple_of(self.stride[axis]))
    }

    /// The layer with its stride folded into its channels. ttnn's preparation pads the folded input once more.
    pub(super) fn folded(&self) -> Result<Self> {
        let (padded, stride) = (self.padded_input(), self.stride);
        ensure!(
            self.stride_divides_input(),
            InvalidArgument,
            "enable_kernel_stride_folding needs the stride {stride:?} to divide the padded input {padded:?}"
        );
        ensure!(
            (0..2).all(|axis| [self.dilation, self.kernel, stride].iter().any(|pair| pair[axis] == 1)),
            InvalidArgument,
            "enable_kernel_stride_folding with the dilation {:?} would give another layer's weight",
            self.dilation
        );
        Ok(Self {
            in_channels: self.in_channels * stride[0] * stride[1],
            input: [0, 1].map(|axis| padded[axis] / stride[axis]),
            kernel: [0, 1].map(|axis| self.kernel[axis].div_ceil(stride[axis])),
            stride: [1, 1],
            ..*self
        })
    }
}
