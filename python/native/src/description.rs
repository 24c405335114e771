//! The base of `tenport.Description`.

use crate::errors::raise;
use crate::options::{Layout, Tagged, Tile};
use crate::package::{blank, bridge};
use crate::values::{fill, wrong_type};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use smallvec::SmallVec;
use tenport_rs::{self as rs, sys::*};

#[pyclass(subclass, name = "DescriptionBase", module = "tenport._native")]
pub struct Description(rs::Desc);

from_python!(|object, name| -> rs::Desc {
    Ok(object.cast::<Description>().map_err(|_| wrong_type(object, name, "a tenport.Description"))?.borrow().0)
});
to_python!(|desc: rs::Desc, py| {
    let description = blank::<Description>(&bridge(py)?.getattr(pyo3::intern!(py, "Description"))?)?;
    description.borrow_mut().0 = desc;
    Ok(description.into_any())
});

class! { Description as this;
    /// The logical extents.
    shape = this.0.shape();
    /// The dtype of the stored elements.
    dtype = this.0.dtype();
    /// One of "row_major", "strided", "tile" and "blocked".
    layout = Layout(this.0.layout);
    /// In elements. None for tiles and blocks.
    strides = (this.0.layout < TENPORT_LAYOUT_TILE).then(|| &this.0.strides[..this.0.shape().len()]);
    /// The height and width of a tile, or None if there are no tiles.
    tile = (this.0.layout == TENPORT_LAYOUT_TILE).then_some((this.0.tile_height, this.0.tile_width));
    /// The extents with the padding of tiles or blocks.
    padded_shape = this.0.padded_shape();
    /// Whether each element of a sub-byte dtype has a byte to itself.
    subbyte_padded = this.0.subbyte_padded != 0;
    /// The elements that share scales and their bytes, such as (256, 144) for q4_k. None for a dtype without blocks.
    encoded_block = Some((this.0.encoded_block_elements, this.0.encoded_block_bytes)).filter(|block| block.0 > 0);
    /// The stored bytes, with padding, exponents and gaps.
    nbytes = this.0.byte_size;
    /// Where the memory is.
    device = this.0.device;
    _outer_strides = &this.0.outer_strides[..this.0.shape().len().min(TENPORT_MAX_BLOCKS)];
    _key = &key(&this.0)[..];

    ---

    #[new]
    #[pyo3(signature = (*_arguments, **_keywords))]
    fn new(_arguments: &Bound<PyTuple>, _keywords: Option<&Bound<PyDict>>) -> Self {
        Self(rs::Desc::default())
    }

    fn _own(&mut self, made: &Self) {
        self.0 = made.0;
    }
}

/// Equal if the same bytes would mean the same values.
pub fn key(desc: &rs::Desc) -> SmallVec<[i64; 32]> {
    let (dtype, rank) = (desc.dtype, desc.shape().len());
    let form = [desc.layout, desc.tile_height, desc.tile_width, desc.rank, dtype.code.into(), dtype.bits.into()];
    let mut key = SmallVec::from_slice(&form.map(i64::from));
    key.extend([i64::from(dtype.lanes), desc.subbyte_padded.into()].iter().chain(desc.shape()).copied());
    key.extend_from_slice(if desc.layout == TENPORT_LAYOUT_STRIDED {
        &desc.strides[..rank]
    } else {
        desc.padded_shape()
    });
    key.extend(desc.blocks[..desc.block_count].iter().flat_map(|at| [at.dim, at.length, at.step].map(i64::from)));
    key.extend(desc.outer_strides.iter().filter(|_| desc.block_count > 0).copied());
    key
}

#[derive(Default)]
struct Storage {
    layout: Tagged,
    strides: Option<Vec<i64>>,
    strides_in_bytes: bool,
    tile: Tile,
    padded_shape: Vec<i64>,
    subbyte_padded: bool,
}

options!(Storage: layout, strides, strides_in_bytes, tile, padded_shape, subbyte_padded);

fn described(shape: &[i64], dtype: rs::DType, storage: Storage) -> PyResult<rs::Desc> {
    let Storage { layout, strides, strides_in_bytes, tile, padded_shape, subbyte_padded } = storage;
    let refuse = |reason| {
        Err(PyValueError::new_err(format!("strides are {:?}, but {reason}", strides.as_deref().unwrap_or(&[]))))
    };
    if strides.as_ref().is_some_and(|strides| strides.len() != shape.len()) {
        return refuse(format!("the shape {shape:?} has {} dimensions", shape.len()));
    }
    let (mut desc, given) = (rs::Desc::new(dtype, shape), strides.as_deref().unwrap_or_default());
    desc.subbyte_padded = subbyte_padded.into();
    if let Some(tag) = &layout.tag {
        desc.parse_layout(tag).map_err(raise)?;
        if !given.is_empty() && desc.block_count == 0 {
            return refuse(format!("the layout {tag:?} has no blocks and gives its own"));
        }
        desc.outer_strides.fill(0);
        fill(&mut desc.outer_strides, given);
    } else {
        let is_strided = layout.named == TENPORT_LAYOUT_DEFAULT && !given.is_empty();
        desc.layout = if is_strided { TENPORT_LAYOUT_STRIDED } else { layout.named };
        fill(&mut desc.strides, given);
    }
    desc.strides_in_bytes = strides_in_bytes.into();
    Tile(desc.tile_height, desc.tile_width) = tile;
    if !padded_shape.is_empty() {
        desc.padded_rank = fill(&mut desc.padded_shape, &padded_shape);
    }
    desc.complete().map(|()| desc).map_err(raise)
}

/// The same blocks, with the least padding and no gaps.
fn least(mut desc: rs::Desc) -> rs::Result<rs::Desc> {
    (desc.padded_rank, desc.padded_shape[0], desc.outer_strides) = Default::default();
    desc.complete().map(|()| desc)
}

functions! { |py|
    fn dtype_parse(dtype: String) = dtype.parse::<rs::DType>();
    fn dtype_name(code: u8, bits: u8, lanes: u16) = rs::DType(tenport_dtype_t { code, bits, lanes }).name();
    fn describe(shape: Vec<i64>, dtype: rs::DType, storage: Storage) = described(&shape, dtype, storage);
    fn desc_least(desc: rs::Desc) = least(desc);
    fn desc_tag(desc: rs::Desc, notation: Option<String>) = desc.print_layout(notation.as_deref());
    fn desc_convert(desc: rs::Desc, options: rs::ConvertOptions) = desc.convert(&options);
    fn zeros(desc: rs::Desc) = py.detach(|| rs::Tensor::zeros(&desc));
}
