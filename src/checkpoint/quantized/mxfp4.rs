//! GPT-OSS's experts: blocks of 32 4-bit floats with a power of two each.

use super::stored::{Stored, unpacked};
use super::weight::Weight;
use crate::dtype::DType;
use crate::error::{Result, error};

const BLOCK: i64 = 32;

pub fn take(name: &str, stored: &mut Stored) -> Result<Option<(String, Weight)>> {
    let Some(stem) = name.strip_suffix("_blocks") else { return Ok(None) };
    let (blocks, scales) = (stored.require(name)?, stored.require(&format!("{stem}_scales"))?);
    let codes = match (blocks.desc().dtype(), blocks.desc().shape()) {
        (DType::UINT8, &[experts, rows, count, bytes]) if bytes == BLOCK / 2 => {
            unpacked(&blocks, DType::FLOAT4)?.reshape(&[experts, rows, count.saturating_mul(BLOCK)])?
        }
        (dtype, shape) => {
            return Err(error!(BadFile, "it is {dtype} {shape:?}, not uint8 [experts, rows, blocks, {}]", BLOCK / 2));
        }
    };
    let weight = Weight::new(codes, &scales)?;
    let block = weight.fitting(&[BLOCK]).ok_or_else(|| weight.misfit(format_args!("blocks of {BLOCK}")))?;
    Ok(Some((stem.into(), Weight { block, transposed: true, ..weight })))
}
