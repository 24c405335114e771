//! A matrix as GPTQ and AWQ store it: codes in 32-bit words, and for each group of rows a row of scales and one of zero
//! points. No strides describe these orders, and a group's rows need not adjoin.

use crate::convert::{Bounds, Operand, Place, cut};
use crate::dtype::DType;
use crate::error::Result;
use crate::kernels::Isa;
use crate::kernels::packed_words::{INTERLEAVED_SHIFTS, Line};
use crate::layout::Desc;
use crate::tensor::{Block, Buffer, Footprint, Formula, Stage, Tensor, TensorRef};
use std::ops::Range;
use std::sync::Arc;

/// How a line of words holds codes, the low bits first.
#[derive(Clone, Copy, PartialEq)]
pub enum Packing {
    /// Each has this many bits, and may straddle two words. Codes run down columns, and zero points along rows.
    Consecutive(usize),
    /// Both run along rows. A word has four even columns in its low half, and the odd ones in its high half.
    Interleaved,
}

#[derive(Clone, PartialEq)]
pub enum Groups {
    Adjoining(usize),
    /// The group of each row.
    Listed(Arc<[u32]>),
}

#[derive(Clone)]
pub struct Grouping {
    pub rows: usize,
    pub packing: Packing,
    pub groups: Groups,
    /// One was taken from each zero point of a word, in one subtraction.
    pub lowered: bool,
}

impl Packing {
    pub fn bits(self) -> usize {
        if let Self::Consecutive(bits) = self { bits } else { 4 }
    }

    /// The words that hold these codes of a line.
    pub fn words(self, codes: Range<usize>) -> Range<usize> {
        codes.start * self.bits() / 32..(codes.end * self.bits()).div_ceil(32)
    }

    #[inline(always)]
    pub fn code(self, index: usize, word: impl Fn(usize) -> u32) -> u32 {
        let Self::Consecutive(bits) = self else { return word(index / 8) >> INTERLEAVED_SHIFTS[index % 8] & 15 };
        let (first, shift) = (index * bits / 32, index * bits % 32);
        let rest = if shift + bits > 32 { word(first + 1) << (32 - shift) } else { 0 };
        (word(first) >> shift | rest) & ((1 << bits) - 1)
    }
}

impl Grouping {
    fn group(&self, row: usize) -> usize {
        match &self.groups {
            Groups::Adjoining(size) => row / size,
            Groups::Listed(groups) => groups[row] as usize,
        }
    }

    #[inline(always)]
    fn zero_point(&self, col: usize, word: impl Fn(usize) -> u32) -> u32 {
        let ones = match self.packing.bits() {
            _ if !self.lowered => 0,
            2 => 0x5555_5555,
            4 => 0x1111_1111,
            8 => 0x0101_0101,
            _ => return self.packing.code(col, word) + 1,
        };
        self.packing.code(col, |index| word(index).wrapping_add(ones))
    }
}

/// A row-major int32 matrix, of which a part may be read.
struct Words {
    tensor: TensorRef,
    width: usize,
}

impl Words {
    fn staged(tensor: &TensorRef, rows: Range<usize>, cols: Range<usize>, stage: &mut dyn Stage) -> Result<Self> {
        let width = tensor.desc().shape()[1] as usize;
        Ok(Self { tensor: stage.part(tensor, &window(rows, cols, width))?, width })
    }

    /// Only the address of a staged word may be read.
    #[inline(always)]
    fn at(&self, row: usize, col: usize) -> *const u32 {
        self.tensor.memory().data.cast::<u32>().wrapping_add(row * self.width + col)
    }
}

fn window(rows: Range<usize>, cols: Range<usize>, width: usize) -> Footprint {
    let steps = [(rows.len() as isize, width as isize), (cols.len() as isize, 1)];
    Footprint::new((rows.start * width + cols.start) as isize, steps)
}

struct InFile {
    codes: TensorRef,
    zero_points: TensorRef,
    scales: Operand,
    isa: Isa,
    grouping: Grouping,
    width: usize,
}

/// Some rows and columns, whose groups are decoded once and not for each of their rows.
struct Staged {
    codes: Words,
    /// For each group from the first, the scales of the columns and then their zero points, as float32.
    table: Buffer,
    first_group: usize,
    cols: Range<usize>,
    isa: Isa,
    grouping: Grouping,
    width: usize,
}

impl Formula for InFile {
    fn staged(&self, elements: &Footprint, stage: &mut dyn Stage) -> Result<Arc<dyn Formula>> {
        let (Self { grouping, width, .. }, packing) = (self, self.grouping.packing);
        let (cols, rows) = elements.split(*width as isize);
        let [cols, rows] = [cols, rows.hull()].map(|range| range.start as usize..range.end as usize);
        let groups = rows.clone().map(|row| grouping.group(row));
        let (first_group, last) = groups.fold((usize::MAX, 0), |(least, most), own| (own.min(least), own.max(most)));
        let groups = first_group..last + 1;

        let codes = match packing {
            Packing::Consecutive(_) => Words::staged(&self.codes, packing.words(rows), cols.clone(), stage)?,
            Packing::Interleaved => Words::staged(&self.codes, rows, packing.words(cols.clone()), stage)?,
        };
        let zero_points = Words::staged(&self.zero_points, groups.clone(), packing.words(cols.clone()), stage)?;
        let scales = self.scales.staged(&window(groups.clone(), cols.clone(), *width), stage)?;

        let (table, spare) = (Buffer::new(8 * groups.len() * cols.len())?, Buffer::new(8 * cols.len())?);
        for group in groups {
            // SAFETY: the group's columns are staged, the table has two rows for it, and `spare` one of float64.
            unsafe {
                let out = table.as_ptr().add(8 * (group - first_group) * cols.len());
                let word = |at: usize| zero_points.at(group, at).read_unaligned();
                let at = (group * width + cols.start) as isize;
                let line = Block { at, down: 0, across: 1, rows: 1, cols: cols.len(), out, stride: 0 };
                scales.read(line, spare.as_ptr());
                for (place, col) in (cols.len()..).zip(cols.clone()) {
                    out.cast::<f32>().add(place).write(grouping.zero_point(col, word) as i32 as f32);
                }
            }
        }
        Ok(Arc::new(Staged {
            codes,
            table,
            first_group,
            cols,
            isa: self.isa,
            grouping: grouping.clone(),
            width: *width,
        }))
    }

    unsafe fn compute(&self, _: Block) {
        unreachable!("what lies in a file is staged first")
    }
}

impl Staged {
    /// # Safety
    /// The columns of the row are staged, and `out` holds them.
    unsafe fn line(&self, row: usize, first: usize, count: usize, out: *mut f32) {
        let (packing, pitch) = (self.grouping.packing, self.cols.len());
        let start = 2 * pitch * (self.grouping.group(row) - self.first_group) + first - self.cols.start;
        let scales = self.table.as_ptr().cast::<f32>().wrapping_add(start);
        let line = Line { scales, zero_points: scales.wrapping_add(pitch), out, count };
        // SAFETY: promised by the caller.
        unsafe {
            if let Packing::Consecutive(bits) = packing {
                let words = packing.words(row..row + 1);
                let halves = [self.codes.at(words.start, first), self.codes.at(words.end - 1, first)];
                return (self.isa.scale_fields)(line, halves, (row * bits % 32) as u32, bits as u32);
            }
            let head = count.min(first.wrapping_neg() % 8);
            let tail = count - (count - head) % 8;
            (self.isa.scale_interleaved)(line.part(head, tail - head), self.codes.at(row, (first + head) / 8));
            for at in (0..head).chain(tail..count) {
                line.set(at, packing.code(first + at, |col| self.codes.at(row, col).read_unaligned()));
            }
        }
    }
}

impl Formula for Staged {
    fn staged(&self, _: &Footprint, _: &mut dyn Stage) -> Result<Arc<dyn Formula>> {
        unreachable!("it reads no file")
    }

    unsafe fn compute(&self, block: Block) {
        let lens = [self.width as isize, self.grouping.rows as isize];
        let bounds = |dim: usize, _: &Place| Bounds { down: 0..lens[dim], across: 0..lens[dim] };
        cut::<4>(block, 4, &lens, bounds, |part, places| {
            let (col, row) = (places[0], places[1]);
            let index = |at: Place, down: usize, across: usize| {
                (at.index + down as isize * at.down + across as isize * at.across) as usize
            };
            let (runs, run) = if (col.across, row.across) == (1, 0) { (1, part.cols) } else { (part.cols, 1) };
            for down in 0..part.rows {
                for across in 0..runs {
                    let out = part.part((down, across), (1, run), 4).out;
                    // SAFETY: the run lies in the block, which the caller vouches for.
                    unsafe { self.line(index(row, down, across), index(col, down, across), run, out.cast()) };
                }
            }
        });
    }
}

/// `(code - zero_point) * scale` in float32, of shape `[rows, columns]`. The three are row-major matrices of a file.
///
/// # Safety
/// `scales` has a row for each group, and the int32 `codes` and `zero_points` have the words of all rows and columns.
pub unsafe fn grouped([codes, zero_points, scales]: [&TensorRef; 3], grouping: Grouping) -> Result<TensorRef> {
    assert!(codes.reads_files());
    let width = scales.desc().shape()[1];
    let desc = Desc::row_major(DType::FLOAT32, &[grouping.rows as i64, width])?;
    let formula = InFile {
        codes: codes.clone(),
        zero_points: zero_points.clone(),
        scales: Operand::new(scales, &[0, 1], DType::FLOAT32)?,
        isa: Isa::current(),
        grouping,
        width: width as usize,
    };
    Tensor::from_formula(desc, formula, [codes, zero_points, scales], 1)
}
