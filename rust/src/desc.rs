use crate::call::{c_string, grown, rank, written};
use crate::{DType, Error, Result};
use std::ffi::c_char;
use std::ops::{Deref, DerefMut};
use tenport_sys::*;

pub type ConvertOptions = tenport_convert_options_t;

/// XLA's notation for the largest rank, with tiles.
const LONGEST_LAYOUT: usize = 1025;

/// Everything about a tensor but its data. It has the fields of `tenport_desc_t`.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Desc(pub tenport_desc_t);

plain_structs!(tenport_desc_t, ConvertOptions);
argument!(|desc: &Desc| -> *const tenport_desc_t { (&desc.0).to_c() });
argument!(|desc: &mut Desc| -> *mut tenport_desc_t {
    let _: *const tenport_desc_t = (&*desc).to_c();
    &raw mut desc.0
});
output!(|desc: tenport_desc_t| -> Desc { Desc(desc) });
output!(|lent: *const tenport_desc_t| -> Desc { Desc(grown(lent)) });

impl Desc {
    /// Row-major on the host, until other fields are set. The call that takes it checks it.
    #[inline]
    pub fn new(dtype: DType, shape: &[i64]) -> Self {
        let mut desc = tenport_desc_t { dtype: dtype.0, rank: rank(shape), ..Default::default() };
        desc.shape.iter_mut().zip(shape).for_each(|(field, extent)| *field = *extent);
        Self(desc)
    }

    pub fn dtype(&self) -> DType {
        DType(self.dtype)
    }

    pub fn shape(&self) -> &[i64] {
        &self.shape[..self.rank as usize]
    }

    pub fn padded_shape(&self) -> &[i64] {
        &self.padded_shape[..self.padded_rank as usize]
    }

    /// Checks it, and fills in the layout, the strides, the padding and the sizes.
    pub fn complete(&mut self) -> Result<()> {
        call!(tenport_desc_complete(self))
    }

    /// Gives it the layout of oneDNN's tag or of XLA's notation, and completes it.
    pub fn parse_layout(&mut self, tag: &str) -> Result<()> {
        call!(tenport_desc_parse_layout(self, &c_string(tag)?))
    }

    /// `notation` is "xla", or names for the dimensions such as "nchw". The default is oneDNN's plain letters.
    pub fn print_layout(&self, notation: Option<&str>) -> Result<String> {
        let notation = notation.map(c_string).transpose()?;
        written::<LONGEST_LAYOUT>(|tag, size| call!(tenport_desc_print_layout(self, notation.as_ref(), tag, size)))
    }

    methods! {
        /// What a conversion would make of such a tensor.
        pub fn convert(options: &ConvertOptions) -> Result<Desc> = make tenport_desc_convert(options);
    }
}

impl Deref for Desc {
    type Target = tenport_desc_t;

    #[inline]
    fn deref(&self) -> &tenport_desc_t {
        &self.0
    }
}

impl DerefMut for Desc {
    #[inline]
    fn deref_mut(&mut self) -> &mut tenport_desc_t {
        &mut self.0
    }
}

/// The value for a `layout_tag` field.
pub fn layout_tag(tag: &str) -> Result<[c_char; TENPORT_MAX_TAG_SIZE]> {
    let (bytes, limit) = (c_string(tag)?.into_bytes(), TENPORT_MAX_TAG_SIZE - 1);
    if bytes.len() > limit {
        return Err(Error::invalid(format!("the layout tag has {} bytes; the limit is {limit}", bytes.len())));
    }
    Ok(std::array::from_fn(|at| bytes.get(at).map_or(0, |&byte| byte as c_char)))
}
