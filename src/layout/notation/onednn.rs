//! oneDNN's tags, such as `aBcd16b` and `nChw16c`: the outer order with capitals for blocked dimensions, then the blocks.

use super::scanner::Scanner;
use crate::error::{Result, ensure};
use crate::layout::Dims;
use crate::layout::blocking::{Blocking, InnerBlock};
use smallvec::SmallVec;
use std::cmp::Reverse;

pub const PLAIN: &str = "abcdefghijkl";

/// The logical order of each set of names: data, weights, and those of recurrent layers.
const NAMES: [&str; 18] = [
    "x", "nc", "ncw", "nchw", "ncdhw", "oi", "oiw", "oihw", "oidhw", "goiw", "goihw", "goidhw", "tn", "tnc", "ldnc",
    "ldio", "ldgo", "ldigo",
];

/// A bit for each letter, whatever its case.
fn set(letters: &str) -> u32 {
    letters.bytes().fold(0, |set, letter| set | 1 << (letter % 32))
}

pub fn parse(text: &str) -> Result<(Blocking, Option<&'static str>)> {
    let mut scanner = Scanner::new(text);
    let letters = &text[..text.bytes().take_while(u8::is_ascii_alphabetic).count()];
    let given = set(letters);
    let shared = |names: &str| (set(names) & given).count_ones();
    let plain = &PLAIN[..letters.len().clamp(1, PLAIN.len())];
    let closeness = |names: &&str| (Reverse(shared(names)), names.len().abs_diff(letters.len()));
    let closest = || [plain].into_iter().chain(NAMES).min_by_key(closeness).unwrap_or(plain);
    let is_exact = |names: &&str| names.len() == letters.len() && set(names) == given;
    let names = Some(plain).filter(is_exact).or_else(|| NAMES.iter().copied().find(is_exact)).unwrap_or_else(closest);
    let dim_of = |letter: char| {
        names.bytes().position(|name| char::from(name) == letter.to_ascii_lowercase()).map(|dim| dim as i64)
    };

    let (mut order, mut capitals) = (Dims::new(), SmallVec::<[_; 4]>::new());
    while let (here, Some(letter)) = (scanner, scanner.take_if(char::is_ascii_alphabetic)) {
        let dim = dim_of(letter).ok_or_else(|| here.fault(&format!("is no dimension of a tag such as {names:?}")))?;
        if order.contains(&dim) {
            return Err(here.fault("names a dimension again"));
        }
        order.push(dim);
        capitals.extend(letter.is_ascii_uppercase().then_some((dim as i32, here)));
    }
    if let Some(missing) = names.chars().find(|&name| given & 1 << (name as u8 % 32) == 0) {
        return Err(scanner.fault(&format!("comes before {missing:?}, which a tag such as {names:?} has too")));
    }

    let mut blocks = SmallVec::<[_; 4]>::new();
    while scanner.peek().is_some() {
        let (len, here) = (scanner.number(1)?, scanner);
        let dim = scanner.take_if(char::is_ascii_lowercase).and_then(dim_of);
        let dim = dim.ok_or_else(|| here.fault(&format!("stands where a letter of {names:?} is due")))? as i32;
        if capitals.iter().all(|capital| capital.0 != dim) {
            return Err(here.fault("has a block, so it must be a capital in the outer order"));
        }
        blocks.push(InnerBlock { dim, len, step: 0 });
    }
    // oneDNN writes a block of 1 so, as in `OhwI32o`.
    capitals.retain(|capital| blocks.is_empty() || order.last() != Some(&capital.0.into()));
    if let Some((_, here)) = capitals.iter().find(|capital| blocks.iter().all(|block| block.dim != capital.0)) {
        return Err(here.fault("is a capital, but has no block; write it in lower case"));
    }
    Ok((Blocking::new(&order, &blocks)?, (names != plain).then_some(names)))
}

pub fn print(blocking: &Blocking, names: &str) -> Result<String> {
    let rank = blocking.rank();
    ensure!(
        names.len() == rank && (PLAIN.starts_with(names) || NAMES.contains(&names)),
        InvalidArgument,
        "notation is {names:?}; it must be \"xla\" or oneDNN's names for {rank} dimensions, one of {:?}",
        [&PLAIN[..rank]].into_iter().chain(NAMES).filter(|names| names.len() == rank).collect::<Vec<_>>()
    );
    let is_nested = |dim: usize| blocking.places_of(dim).is_sorted_by(|finer, coarser| finer > coarser);
    ensure!((0..rank).all(is_nested), Unsupported, "oneDNN has no tag for a fine block outside a coarser one");
    let letter = |dim: usize| char::from(names.as_bytes()[dim]);
    let outer = |dim: usize| if blocking.side(dim) > 1 { letter(dim).to_ascii_uppercase() } else { letter(dim) };
    let blocks = blocking.blocks().iter().map(|block| format!("{}{}", block.len, letter(block.dim as usize)));
    Ok(blocking.order().map(outer).map(String::from).chain(blocks).collect())
}
