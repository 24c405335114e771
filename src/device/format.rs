//! How a device stores a tensor: what is asked for, and what comes of it.

use crate::convert::Options;
use crate::error::Result;
use crate::layout::{Arrangement, Blocking, Desc};

/// What a transfer or a layout policy asks for.
#[derive(Clone, Copy, Default)]
pub struct Format {
    pub options: Options,
    /// The blocks were spelt as XLA's tiles, which a plugin makes itself. Others are only bytes to it.
    pub in_xla_notation: bool,
}

impl Format {
    /// What a backend that knows layouts is asked for, unless that is its default.
    pub(super) fn device_layout(&self, rank: usize) -> Option<Blocking> {
        let Arrangement::Blocked(blocking) = self.options.arrangement else { return None };
        let blocking = blocking.for_rank(rank).ok()?;
        let asks = if blocking.blocks().is_empty() { !blocking.order().is_sorted() } else { self.in_xla_notation };
        asks.then_some(blocking)
    }
}

/// A buffer's contents.
#[derive(Clone, PartialEq, Eq)]
pub struct Stored {
    /// As they lie on the device, without gaps.
    pub desc: Desc,
    /// Set if the backend lays the buffer out so itself. It makes the tiles on the way in, and undoes them on the way out.
    pub device_layout: Option<Blocking>,
}

impl From<Desc> for Stored {
    fn from(desc: Desc) -> Self {
        Self { desc, device_layout: None }
    }
}

impl Stored {
    pub fn has_device_tiles(&self) -> bool {
        self.device_layout.is_some() && !self.desc.is_strided()
    }

    /// Strides become row-major, and tiles and blocks stay.
    pub fn of_copy(&self) -> Result<Self> {
        Ok(Self { desc: self.desc.densified()?, device_layout: self.device_layout.filter(|_| self.has_device_tiles()) })
    }

    /// The same order of dimensions without the backend's tiles.
    pub fn untiled(&self) -> Result<Desc> {
        let Some(layout) = self.device_layout else { return Ok(self.desc.clone()) };
        let order = Blocking::new(&Vec::from_iter(layout.order().map(|dim| dim as i64)), &[])?;
        Desc::blocked(self.desc.element(), self.desc.shape(), order, None, None)
    }
}
