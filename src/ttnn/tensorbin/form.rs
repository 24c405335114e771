//! How each shard is stored. A file holds a logical shape and an alignment, from which the padded shape follows.

use super::memory::MemoryConfig;
use super::schema::{self, ROW_MAJOR_PAGES, TILE_PAGES, narrow, widen};
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::layout::{Arrangement, Desc, Dims, FACE, MAX_RANK, Tile};

/// In the order of their codes.
const DTYPES: [&str; 9] =
    ["bfloat16", "float32", "uint32", "bfloat8_b", "bfloat4_b", "uint8", "uint16", "int32", "int8"];

pub struct Form {
    /// The logical tensor within the stored bytes. Padded rows have gaps in their strides.
    pub logical: Desc,
    /// All the stored bytes, with the padded shape.
    pub stored: Desc,
}

impl Form {
    fn new(dtype: DType, arrangement: Arrangement, shape: &[i64], padded: &[i64]) -> Result<Self> {
        let stored = Desc::dense(dtype.into(), padded, arrangement)?;
        let fits = shape.len() <= padded.len() && shape.iter().rev().zip(padded.iter().rev()).all(|(a, b)| a <= b);
        ensure!(fits, InvalidArgument, "shape {shape:?} does not fit in the stored shape {padded:?}");
        let logical = match arrangement {
            Arrangement::Tiled(tile) => {
                let extra = padded.len().saturating_sub(shape.len().max(2));
                let ones = padded[..extra].iter().take_while(|&&extent| extent == 1).count();
                Desc::tiled(dtype, shape, tile, Some(&padded[ones..]))?
            }
            Arrangement::Blocked(blocking) => {
                return Err(error!(Unsupported, "ttnn has no layout {blocking}; convert to row-major or tiles first"));
            }
            Arrangement::RowMajor => {
                Desc::strided(dtype, shape, &stored.strides().unwrap_or_default()[padded.len() - shape.len()..])?
            }
        };
        Ok(Self { logical, stored })
    }

    /// The form in which ttnn holds a shard, under another logical shape if there is a `label`.
    pub fn of(shard: &Desc, label: Option<&[i64]>, memory: &MemoryConfig) -> Result<Self> {
        let (shape, mut padded) = (label.unwrap_or(shard.shape()), Dims::from_slice(shard.padded_shape()));
        if padded.is_empty() {
            padded.push(1);
        }
        if let Some((width, multiple)) = padded.last_mut().zip(memory.row_multiple()).filter(|_| shard.is_strided()) {
            *width = round_up(*width, multiple);
        }
        let form = Self::new(shard.dtype(), shard.arrangement(), shape, &padded)?;
        ensure!(form.stored.count() > 0, Unsupported, "shape {shape:?} is empty, and ttnn stores no empty tensor");
        memory.check(&form.logical, &padded)?;
        Ok(form)
    }

    pub fn read(spec: &schema::Spec) -> Result<Self> {
        let schema::Layout { dtype, pages_kind, pages, alignment, .. } = &spec.layout;
        let name = DTYPES.get(usize::from(*dtype));
        let dtype = name.ok_or_else(|| error!(Unsupported, "dtype {dtype} is newer than this Tenport"))?.parse()?;
        let arrangement = match (*pages_kind, &pages.tile) {
            (ROW_MAJOR_PAGES, _) => Arrangement::RowMajor,
            (TILE_PAGES, Some(tile)) => Arrangement::Tiled(read_tile(tile)?),
            _ => return Err(error!(Unsupported, "page layout {pages_kind} is neither row-major nor a tile")),
        };
        ensure!(spec.shape.len().max(alignment.len()) <= MAX_RANK, BadFile, "the rank is above {MAX_RANK}");
        let shape = widen(&spec.shape);
        Self::new(dtype, arrangement, &shape, &padded_shape(&shape, &widen(alignment))?)
    }

    pub fn write(&self, memory: &MemoryConfig) -> Result<schema::Spec> {
        let (dtype, shape, padded) = (self.logical.dtype(), self.logical.shape(), self.stored.shape());
        let code = DTYPES.iter().position(|&name| name.parse() == Ok(dtype));
        let code = code.ok_or_else(|| {
            error!(Unsupported, "a .tensorbin cannot hold {dtype}; convert to one of {}", DTYPES.join(", "))
        })?;
        let (pages_kind, tile, least) = match self.stored.arrangement() {
            Arrangement::Blocked(_) => unreachable!("no form is blocked"),
            Arrangement::RowMajor => (ROW_MAJOR_PAGES, None, vec![memory.row_multiple().unwrap_or(1)]),
            Arrangement::Tiled(tile) => {
                let (height, width) = (tile.height() as u32, tile.width() as u32);
                let record = schema::Tile { height, width, ..Default::default() };
                (TILE_PAGES, Some(record), vec![height.into(), width.into()])
            }
        };
        let gives_padded = |alignment: &Vec<i64>| padded_shape(shape, alignment).is_ok_and(|got| got[..] == *padded);
        let matrix = padded[padded.len().saturating_sub(2)..].to_vec();
        let alignment = [least, matrix, cumulative(padded)].into_iter().find(gives_padded);
        let alignment =
            alignment.ok_or_else(|| error!(Unsupported, "ttnn cannot store shape {shape:?} padded to {padded:?}"))?;
        let (pages, alignment) = (schema::Pages { tile }, narrow(&alignment)?);
        let layout = schema::Layout { dtype: code as u8, pages_kind, pages, memory: memory.write()?, alignment };
        Ok(schema::Spec { shape: narrow(shape)?, layout })
    }
}

fn read_tile(record: &schema::Tile) -> Result<Tile> {
    let tile = Tile::new(record.height.into(), record.width.into())?;
    let face = (record.face_height as usize, record.face_width as usize);
    let usual = face == (0, 0) || face == (tile.face_height(), FACE);
    ensure!(usual, Unsupported, "the tiles have faces of {}x{}, which Tenport cannot read", face.0, face.1);
    ensure!(record.transposed == 0 || tile.height() >= FACE, BadFile, "transposed tiles need whole faces");
    Ok(tile)
}

fn round_up(extent: i64, multiple: i64) -> i64 {
    (extent as u64).next_multiple_of(multiple as u64).try_into().unwrap_or(i64::MAX)
}

/// The last two entries of an alignment count columns and rows. Each earlier one counts all the rows within it.
fn padded_shape(shape: &[i64], alignment: &[i64]) -> Result<Dims> {
    let mut padded = Dims::from_elem(1, alignment.len().saturating_sub(shape.len()));
    padded.extend_from_slice(shape);
    let mut rows = 1i64;
    for (depth, (extent, &multiple)) in padded.iter_mut().rev().zip(alignment.iter().rev()).enumerate() {
        let nests = multiple > 0 && (rows % multiple == 0 || multiple % rows == 0);
        ensure!(nests, BadFile, "alignment {alignment:?} gives shape {shape:?} no padded shape");
        if rows % multiple != 0 {
            *extent = round_up(*extent, multiple / rows);
        }
        if depth > 0 {
            rows = rows.saturating_mul(*extent);
        }
    }
    Ok(padded)
}

/// The alignment that pads every dimension to `padded`.
fn cumulative(padded: &[i64]) -> Vec<i64> {
    let mut alignment = padded.to_vec();
    for dim in (0..padded.len().saturating_sub(2)).rev() {
        alignment[dim] *= alignment[dim + 1];
    }
    alignment
}
