//! Tags of letters: the outer order, and then the blocks. oneDNN writes capitals for the blocked dimensions (`nChw16c`),
//! TVM and cuDNN for all (`NCHW16c`, `KRSC`), and benchdnn an `x` for the dimensions that it does not name (`aBx16b`).

use super::names::{self, PLAIN, set};
use super::scanner::Scanner;
use super::tag::{Groups, Tag};
use crate::error::{Result, ensure};
use crate::layout::Dims;
use crate::layout::blocking::{Blocking, InnerBlock};
use smallvec::SmallVec;

pub fn parse(text: &str) -> Result<Tag> {
    let mut scanner = Scanner::new(text);
    let letters = &text[..text.bytes().take_while(u8::is_ascii_alphabetic).count()];
    let rank = letters.len();
    let has_rest = (3..=PLAIN.len()).contains(&rank)
        && letters.contains('x')
        && set(letters) == set(&PLAIN[..rank - 1]) | set("x");
    let names = if has_rest { &PLAIN[..rank - 1] } else { names::closest(letters) };
    let is_named = !PLAIN.starts_with(names);
    let is_tvms = is_named && letters.bytes().all(|letter| letter.is_ascii_uppercase());
    let dim_of = |letter: char| names.find(letter.to_ascii_lowercase()).map(|dim| dim as i32);

    let (mut order, mut capitals) = (Dims::new(), SmallVec::<[_; 4]>::new());
    while let (here, Some(letter)) = (scanner, scanner.take_if(char::is_ascii_alphabetic)) {
        let dim = if has_rest && letter == 'x' { Some(rank as i32 - 1) } else { dim_of(letter) };
        let dim = dim.ok_or_else(|| here.fault(&format!("is no dimension of a tag such as {names:?}")))?;
        if order.contains(&dim.into()) {
            return Err(here.fault("names a dimension again; a block has its length first, as in \"16c\""));
        }
        order.push(dim.into());
        capitals.extend(letter.is_ascii_uppercase().then_some((dim, here)));
    }
    if let Some(missing) = names.chars().find(|&name| set(letters) & 1 << (name as u8 % 32) == 0) {
        return Err(scanner.fault(&format!("comes before {missing:?}, which a tag such as {names:?} has too")));
    }

    let mut blocks = SmallVec::<[_; 4]>::new();
    while scanner.peek().is_some() {
        if scanner.peek().is_some_and(|next| next.is_ascii_uppercase()) {
            return Err(scanner.fault("follows a block, but the blocks must be innermost"));
        }
        // TVM's maps to and from such an axis disagree on where an element lies.
        if scanner.peek() == Some('[') {
            return Err(
                scanner.fault("starts a packed axis, which is not supported; write its blocks without brackets")
            );
        }
        let (len, here) = (scanner.number(1)?, scanner);
        let dim = scanner.take_if(char::is_ascii_lowercase).and_then(dim_of);
        let dim = dim.ok_or_else(|| here.fault(&format!("stands where a letter of {names:?} is due")))?;
        if capitals.iter().all(|capital| capital.0 != dim) {
            return Err(here.fault("has a block, so it must be a capital in the outer order"));
        }
        blocks.push(InnerBlock { dim, len, step: 0 });
    }

    capitals.retain(|capital| blocks.iter().all(|block| block.dim != capital.0));
    // oneDNN writes a block of 1 so, as in `OhwI32o`.
    let is_stray = |dim: i32| blocks.is_empty() || order.last() != Some(&dim.into());
    if let Some((_, here)) = capitals.iter().find(|capital| !is_tvms && is_stray(capital.0)) {
        return Err(here.fault("is a capital, but has no block; write it in lower case"));
    }
    let groups = match () {
        () if has_rest => Groups::Unclear,
        () if names != names::as_onednns(names) => Groups::Kept,
        () if !is_tvms => Groups::Merged,
        () if capitals.is_empty() => Groups::Unclear,
        () => Groups::Kept,
    };
    let blocking = Blocking::new(&order, &blocks)?;
    let blocking = if has_rest { blocking.with_last_as_rest() } else { blocking };
    Ok(Tag { blocking, names: is_named.then(|| names::as_onednns(names)), groups })
}

/// `notation` is a set of names. In capitals, it gives TVM's spelling.
pub fn print(blocking: &Blocking, notation: &str) -> Result<String> {
    let (rank, names) = (blocking.rank(), notation.to_ascii_lowercase());
    let is_tvms = notation != names && notation == names.to_ascii_uppercase() && !PLAIN.starts_with(&names);
    let of_rank = || names::all(rank).filter(|names| names.len() == rank);
    ensure!(
        (is_tvms || notation == names) && of_rank().any(|known| known == names),
        InvalidArgument,
        "notation is {notation:?}; it must be \"xla\" or the names for {rank} dimensions, one of {:?}, \
         which but for the first may be in capitals",
        Vec::from_iter(of_rank())
    );
    let is_nested = |dim: usize| blocking.places_of(dim).is_sorted_by(|finer, coarser| finer > coarser);
    ensure!((0..rank).all(is_nested), Unsupported, "oneDNN has no tag for a fine block outside a coarser one");
    let letter = |dim: usize| if blocking.has_rest() && dim + 1 == rank { 'x' } else { names.as_bytes()[dim].into() };
    let outer = |dim| if is_tvms || blocking.side(dim) > 1 { letter(dim).to_ascii_uppercase() } else { letter(dim) };
    let blocks = blocking.blocks().iter().map(|block| format!("{}{}", block.len, letter(block.dim as usize)));
    Ok(blocking.order().map(outer).map(String::from).chain(blocks).collect())
}
