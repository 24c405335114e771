//! Moves a block between its stored form and plain rows, in which every element has whole bytes and
//! encoded blocks are floats. The safety contract is that of `Mover::move_block`.

use super::index_map::{Cursor, Pos};
use super::row_blocks::RowBlocks;
use super::store::{Faces, Patch, Store, Tiling};
use crate::convert::options::cannot_encode;
use crate::dtype::DType;
use crate::encoding::{ENCODINGS, Encoding, row_of};
use crate::error::Result;
use crate::kernels::bits::PackedLine;
use crate::kernels::encoded_blocks::{BlockKernel, BlockKernels, EncodedBlocks, Encoder};
use crate::kernels::moves::MoveKernel;
use crate::kernels::{Grid, Isa, RowKernel, Rows};
use crate::layout::{Element, FACE};

#[derive(Clone, Copy)]
enum Form {
    Plain,
    /// With the kernel for whole bytes of 4-bit elements.
    Packed(usize, RowKernel),
    Encoded(&'static Encoding, BlockKernel),
    /// Encoded along rows, which are only read.
    RowBlocks(&'static Encoding, BlockKernel),
}

#[derive(Clone, Copy)]
pub struct Codec {
    form: Form,
    /// An element's dtype and bytes in plain rows.
    pub dtype: DType,
    pub size: usize,
    pub moves: MoveKernel,
    /// Like `moves`, but for the store itself, where it may bypass the cache.
    writes: MoveKernel,
    encode_columns: Option<BlockKernel>,
}

impl Codec {
    pub fn reader(element: Element, isa: Isa) -> Self {
        let dtype = element.dtype();
        assert!(!element.has_parts(), "{dtype} must be moved in parts");
        let form = match row_of(dtype.code(), dtype.bits()) {
            Some(row) if dtype.has_row_blocks() => Form::RowBlocks(&ENCODINGS[row], isa.encodings[row].decode),
            Some(row) => Form::Encoded(&ENCODINGS[row], isa.encodings[row].decode),
            None if element.is_packed() => Form::Packed(element.stored_bits(), isa.split_nibbles),
            None => Form::Plain,
        };
        Self::new(form, dtype.decoded(), false, isa)
    }

    /// With `fits_bfloat16`, which says so of every value, an encoder may take its rows in that dtype.
    pub fn writer(store: &Store, fits_bfloat16: bool, ties_away: bool, isa: Isa) -> Result<Self> {
        let stored = store.element.dtype();
        let Some(row) = row_of(stored.code(), stored.bits()) else {
            return Ok(Self::new(Self::reader(store.element, isa).form, stored, store.streams, isa));
        };
        let (dtype, kernels) = match isa.encodings[row] {
            BlockKernels { encode_bf16: Some(kernels), .. } if fits_bfloat16 => (DType::BFLOAT16, kernels),
            BlockKernels { encode: Some(kernels), .. } => (DType::FLOAT32, kernels),
            _ => return Err(cannot_encode(stored)),
        };
        let Encoder { rows, columns } = kernels[usize::from(ties_away)];
        let has_whole_faces = matches!(store.tiling, Some(Tiling::Faces(faces)) if faces.tile.face_height() == FACE);
        let encode_columns = columns.filter(|_| has_whole_faces);
        Ok(Self { encode_columns, ..Self::new(Form::Encoded(&ENCODINGS[row], rows), dtype, false, isa) })
    }

    fn new(form: Form, dtype: DType, streams: bool, isa: Isa) -> Self {
        let size = dtype.whole_bytes();
        Self {
            form,
            dtype,
            size,
            moves: isa.mover(size, false),
            writes: isa.mover(size, streams),
            encode_columns: None,
        }
    }

    pub fn is_plain(&self) -> bool {
        matches!(self.form, Form::Plain)
    }

    /// Whether [`Self::write`] also takes this block transposed, and encodes it so at little cost.
    #[inline(always)]
    pub fn writes_transposed(&self, block: &Cursor, rows: usize) -> bool {
        self.encode_columns.is_some()
            && (block.down, block.across) == (Pos::ROW, Pos::COL)
            && (block.at.row as usize | rows).is_multiple_of(FACE)
    }

    /// The block's own memory, if that is plain rows already.
    #[inline(always)]
    pub fn rows_in_place(&self, store: &Store, block: &Cursor) -> Option<Rows> {
        let size = self.size as isize;
        (self.is_plain() && store.tiling.is_none() && store.lazy.is_none() && block.across == Pos::linear(1)).then(
            || Rows { start: store.base.wrapping_offset(block.at.offset * size), stride: block.down.offset * size },
        )
    }

    /// The same, also where a lazy value only passes on such memory.
    #[inline(always)]
    pub fn readable_in_place(&self, store: &Store, block: &Cursor, rows: usize, cols: usize) -> Option<Rows> {
        let Some(lazy) = store.lazy else { return self.rows_in_place(store, block) };
        let block = block.block(rows, cols, Rows { start: std::ptr::null_mut(), stride: 0 });
        // SAFETY: the store's tensor is alive.
        unsafe { lazy.as_ref() }.in_place(block).map(|found| Rows { start: found.out, stride: found.stride })
    }

    /// A patch's elements within the plain rows of its block.
    #[inline(always)]
    pub fn in_block(&self, block: Rows, patch: &Patch) -> Rows {
        let rows = block.at(patch.corner.0, patch.corner.1 * self.size);
        if patch.fold > 0 { Rows { stride: (patch.fold * self.size) as isize, ..rows } } else { rows }
    }

    /// A patch's elements within a plain store.
    #[inline(always)]
    pub fn in_store(&self, store: &Store, patch: &Patch) -> Grid {
        let size = self.size as isize;
        Grid {
            start: store.base.wrapping_offset(patch.offset * size),
            down: patch.down * size,
            across: patch.across * size,
        }
    }

    pub unsafe fn read(&self, store: &Store, block: &Cursor, out: Rows, rows: usize, cols: usize) {
        if let Some(lazy) = store.lazy {
            // SAFETY: the store's tensor is alive, and the caller vouches for the block.
            return unsafe { lazy.as_ref().compute(block.block(rows, cols, out)) };
        }
        // SAFETY: the patches lie within the block, which the caller vouches for.
        store.patches(
            block,
            rows,
            cols,
            #[inline(always)]
            |patch| unsafe { self.read_patch(store, patch, out) },
        );
    }

    /// Out of line, the patch would be read back from the stack, and wait there for the stores of the one before it.
    #[inline(always)]
    unsafe fn read_patch(&self, store: &Store, patch: Patch, out: Rows) {
        let out = self.in_block(out, &patch);
        // SAFETY: the patch lies in the store, and `out` has its shape.
        unsafe {
            match self.form {
                Form::Plain => (self.moves)(self.in_store(store, &patch), out.grid(self.size), patch.rows, patch.cols),
                Form::Packed(4, split) if has_whole_bytes(store, &patch) => {
                    let start = store.base.wrapping_offset((patch.offset + isize::from(store.first_bit / 4)) / 2);
                    split(Rows { start, stride: patch.down / 2 }, out, patch.rows, patch.cols / 2);
                }
                Form::Packed(bits, _) => (0..patch.rows)
                    .for_each(|row| packed_row(store, &patch, row, bits).unpack(out.row(row), patch.cols)),
                Form::Encoded(encoding, decode) if patch.across == 1 && patch.cols == encoding.extent => {
                    decode(blocks(store, encoding, &patch), out)
                }
                Form::Encoded(encoding, decode) => {
                    pick_from_blocks(decode, store, encoding, patch, out.grid(self.size))
                }
                Form::RowBlocks(encoding, decode) => {
                    RowBlocks { base: store.base, encoding, decode, moves: self.moves }.read(patch, out)
                }
            }
        }
    }

    pub unsafe fn write(&self, store: &Store, block: &Cursor, values: Rows, rows: usize, cols: usize) {
        // SAFETY: the patches lie within the block, which the caller vouches for.
        store.patches(
            block,
            rows,
            cols,
            #[inline(always)]
            |patch| unsafe { self.write_patch(store, patch, values) },
        );
    }

    #[inline(always)]
    unsafe fn write_patch(&self, store: &Store, patch: Patch, values: Rows) {
        let values = self.in_block(values, &patch);
        // SAFETY: the patch lies in the store, and `values` has its shape.
        unsafe {
            match self.form {
                Form::Plain => {
                    (self.writes)(values.grid(self.size), self.in_store(store, &patch), patch.rows, patch.cols)
                }
                Form::Packed(bits, _) => (0..patch.rows)
                    .for_each(|row| packed_row(store, &patch, row, bits).pack(values.row(row), patch.cols)),
                Form::Encoded(encoding, _) if patch.across != 1 => {
                    let encode = self.encode_columns.filter(|_| (patch.rows, patch.cols) == (FACE, FACE));
                    encode.expect("faces are written whole")(blocks(store, encoding, &patch.transposed()), values)
                }
                Form::Encoded(encoding, encode) => {
                    assert!(patch.cols == encoding.extent, "blocks are written whole");
                    encode(blocks(store, encoding, &patch), values)
                }
                Form::RowBlocks(..) => unreachable!("there is no such writer"),
            }
        }
    }
}

/// Whether each row of a patch of 4-bit elements is a run of bytes.
fn has_whole_bytes(store: &Store, patch: &Patch) -> bool {
    let first = isize::from(store.first_bit) + 4 * patch.offset;
    patch.across == 1 && first % 8 == 0 && patch.cols.is_multiple_of(2) && (patch.rows == 1 || patch.down % 2 == 0)
}

fn packed_row(store: &Store, patch: &Patch, row: usize, bits: usize) -> PackedLine {
    let first = isize::from(store.first_bit) + (patch.offset + row as isize * patch.down) * bits as isize;
    PackedLine { base: store.base, bits, first, step: patch.across * bits as isize }
}

#[inline(always)]
fn blocks(store: &Store, encoding: &'static Encoding, patch: &Patch) -> EncodedBlocks {
    let Some(Tiling::Faces(Faces { tile, .. })) = store.tiling else { unreachable!("{} is tiled", encoding.name) };
    EncodedBlocks { base: store.base, encoding, tile, first: patch.offset, step: patch.down, count: patch.rows }
}

/// Reads a patch that holds parts of blocks, or holds them transposed.
unsafe fn pick_from_blocks(
    decode: BlockKernel,
    store: &Store,
    encoding: &'static Encoding,
    mut patch: Patch,
    mut out: Grid,
) {
    if patch.down.abs() == 1 {
        (patch, out) = (patch.transposed(), out.transposed());
    }
    let (mut values, mut held) = ([0f32; FACE], usize::MAX);
    for row in 0..patch.rows {
        for col in 0..patch.cols {
            let offset = patch.offset + row as isize * patch.down + col as isize * patch.across;
            let within = offset as usize & (encoding.extent - 1);
            if offset as usize - within != held {
                held = offset as usize - within;
                let block = blocks(store, encoding, &Patch { offset, rows: 1, ..patch });
                // SAFETY: the block holds an element of the patch, and `values` has room for it.
                unsafe { decode(block, Rows { start: values.as_mut_ptr().cast(), stride: 0 }) };
            }
            // SAFETY: `out` has the patch's shape.
            unsafe { out.at(row, col).cast::<f32>().write_unaligned(values[within]) };
        }
    }
}
