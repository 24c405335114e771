//! The vectors that go into fields. A program holds no address, so they are added once it has run.

use super::format::{Field, Format};
use super::places::Places;
use crate::convert::{self, Destination, Rounding};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::tensor::TensorRef;
use std::fmt;

/// The option that gave a vector.
#[derive(Clone, Copy)]
pub enum Name {
    Bias,
    Scale,
    Field(usize),
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bias => out.write_str("bias"),
            Self::Scale => out.write_str("scale"),
            Self::Field(index) => write!(out, "fields[{index}].values"),
        }
    }
}

#[derive(Clone)]
pub struct Vector {
    values: TensorRef,
    field: usize,
    name: Name,
}

impl Vector {
    pub fn of(values: &Option<TensorRef>, field: usize, name: Name) -> Option<Self> {
        values.clone().map(|values| Self { values, field, name })
    }

    /// `weights` is the dtype that the weights are given in, which a float bias may share.
    pub fn check(&self, format: &Format, weights: DType, outputs: usize) -> Result<()> {
        let (name, shape, dtype) = (self.name, self.values.desc().shape(), self.values.logical().element.dtype());
        ensure!(
            self.values.desc().count() == outputs && shape.contains(&(outputs as i64)),
            InvalidArgument,
            "{name} has shape {shape:?}; it must have an entry for each of the {outputs} output channels"
        );
        let due = format.fields[self.field].dtype;
        let is_cast = due.is_float() && dtype.is_float() && [DType::FLOAT32, weights].contains(&dtype);
        ensure!(dtype == due || is_cast, InvalidArgument, "{name} is {dtype}; it must be {due}");
        Ok(())
    }

    /// A copy in the field's dtype. It is made before the result is written, so a refusal leaves that as it was.
    pub fn read(&self, format: &Format, rounding: Rounding) -> Result<Entered> {
        let field = format.fields[self.field];
        let options = convert::Options { dtype: Some(field.dtype), rounding, ..Default::default() };
        let values =
            convert::run(&self.values, &options, Destination::Fresh).map_err(|error| error.context(self.name))?;
        Ok(Entered { values, index: self.field, field })
    }
}

/// A vector as its field stores it.
#[derive(Clone)]
pub struct Entered {
    values: TensorRef,
    index: usize,
    field: Field,
}

impl Entered {
    /// Enters the channels from `first` on.
    ///
    /// # Safety
    /// A program has just filled `result` by these places, and the vector has their outputs after `first`.
    pub unsafe fn write(&self, places: &Places, first: usize, result: *mut u8) {
        let (entries, outputs) = (&places.fields[self.index], places.shape[1] as usize);
        let values = self.values.memory().data.wrapping_add(first * entries.size);
        let groups_adjoin = places.panels[1] == 1 && entries.adjoin_after(outputs);
        for panel in (0..places.panels[0]).flat_map(|row| (0..places.panels[1]).map(move |col| [row, col])) {
            let [groups, own] = [0, 1].map(|dim| places.channels(dim, panel[dim]..panel[dim] + 1));
            let (runs, len) = if groups_adjoin { (1, groups.len() * outputs) } else { (groups.len(), own.len()) };
            for run in 0..runs {
                // SAFETY: these channels are the vector's, and have adjacent entries in the field.
                unsafe {
                    let from = values.add(((groups.start + run) * outputs + own.start) * entries.size);
                    self.write_run(from, result.add(entries.at(panel, run)), len, entries.size);
                }
            }
        }
    }

    #[inline]
    unsafe fn write_run(&self, from: *const u8, to: *mut u8, len: usize, size: usize) {
        // SAFETY: both have `len` entries, which are int32 where there is a sum.
        unsafe {
            if self.field.sum_factor == 0 {
                return to.copy_from_nonoverlapping(from, len * size);
            }
            for (from, to) in (0..len).map(|index| (from.cast::<i32>().add(index), to.cast::<i32>().add(index))) {
                to.write_unaligned(to.read_unaligned().wrapping_add(from.read()));
            }
        }
    }
}
