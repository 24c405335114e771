//! XLA's layouts, such as `{1,0:T(8,128)(2,1)}`: the dimensions from minor to major, then tiles. Each tile cuts the most
//! minor dimensions so far in two, and moves their minor parts behind all others.

use super::scanner::Scanner;
use crate::error::{Result, ensure, error};
use crate::layout::Dims;
use crate::layout::blocking::{Blocking, InnerBlock};

pub fn parse(text: &str) -> Result<Blocking> {
    let mut scanner = Scanner::new(text);
    scanner.expect('{')?;
    let is_scalar = matches!(scanner.peek(), Some(':' | '}'));
    let minor_to_major = if is_scalar { Dims::new() } else { list(&mut scanner, 0)? };
    let mut tiles = Vec::new();
    if scanner.skips(':') {
        let has_tiles = scanner.skips('T');
        while has_tiles && (tiles.is_empty() || scanner.peek() == Some('(')) {
            scanner.expect('(')?;
            tiles.push(list(&mut scanner, 1)?);
            scanner.expect(')')?;
        }
        match scanner.peek() {
            Some('L') => return Err(scanner.fault("asks for padding at the end, which is not supported")),
            Some('E') => return Err(scanner.fault("gives an element size; leave it out, since the dtype has one")),
            _ => {}
        }
        // A memory space says nothing of where elements lie.
        if scanner.skips('S') {
            scanner.expect('(')?;
            scanner.number(0)?;
            scanner.expect(')')?;
        }
    }
    scanner.expect('}')?;
    if scanner.peek().is_some() {
        return Err(scanner.fault("follows the closing brace"));
    }
    from_xla_tiles(&minor_to_major, tiles.iter().map(|tile| &tile[..]))
}

fn list(scanner: &mut Scanner, least: i32) -> Result<Dims> {
    let mut numbers = Dims::new();
    while numbers.is_empty() || scanner.skips(',') {
        while scanner.skips(' ') {}
        if scanner.peek() == Some('*') {
            return Err(scanner.fault("combines dimensions, which is not supported; reshape the tensor instead"));
        }
        numbers.push(scanner.number(least)?.into());
    }
    Ok(numbers)
}

pub fn from_xla_tiles<'a>(minor_to_major: &[i64], tiles: impl IntoIterator<Item = &'a [i64]>) -> Result<Blocking> {
    let order: Dims = minor_to_major.iter().rev().copied().collect();
    Blocking::new(&order, &[])?;
    // The dimensions as they lie. The outer ones have no length yet.
    let mut parts: Vec<InnerBlock> = order.iter().map(|&dim| InnerBlock { dim: dim as i32, len: 0, step: 1 }).collect();
    for tile in tiles {
        let first = parts.len().checked_sub(tile.len());
        let first =
            first.ok_or_else(|| error!(Unsupported, "the tile {tile:?} has more dimensions than the tensor"))?;
        for (place, &side) in (first..).zip(tile) {
            ensure!(
                side != i64::MIN,
                Unsupported,
                "a tile combines dimensions, as `*` does; reshape the tensor instead"
            );
            let part = parts[place];
            let sized = i32::try_from(side).ok().filter(|&len| len > 0 && part.step.checked_mul(len).is_some());
            let len =
                sized.ok_or_else(|| error!(InvalidArgument, "the sides of the tile {tile:?} are out of range"))?;
            ensure!(part.len % len == 0, Unsupported, "the tile {tile:?} does not divide the one before it");
            parts[place] = InnerBlock { len: part.len / len, step: part.step * len, ..part };
            parts.push(InnerBlock { len, ..part });
        }
    }
    Blocking::new(&order, &parts[order.len()..])
}

pub fn print(blocking: &Blocking) -> String {
    let joined = |numbers: &mut dyn Iterator<Item = i64>| numbers.map(|n| n.to_string()).collect::<Vec<_>>().join(",");
    let order = joined(&mut blocking.order().rev().map(|dim| dim as i64));
    let tiles: String =
        tiles(blocking).into_iter().map(|tile| format!("({})", joined(&mut tile.into_iter()))).collect();
    if tiles.is_empty() { format!("{{{order}}}") } else { format!("{{{order}:T{tiles}}}") }
}

/// The first tile is the cell. Each further one moves blocks to the end, until all are in their places.
pub fn tiles(blocking: &Blocking) -> Vec<Dims> {
    let len = |places: &[usize]| places.iter().map(|&place| i64::from(blocking.blocks()[place].len)).product();
    // Each part is a run of one dimension's blocks, the coarsest first.
    let mut moved: Vec<Vec<usize>> = blocking.order().map(|dim| blocking.places_of(dim).collect()).collect();
    moved.iter_mut().for_each(|part| part.reverse());
    let (mut parts, mut tiles) = (Vec::new(), Vec::new());
    while let Some(first) = moved.iter().position(|part| !part.is_empty()) {
        tiles.push(moved[first..].iter().map(|part| len(part)).collect());
        parts.extend(moved.drain(first..));
        let (is_nested, mut due) = (parts.iter().all(|part: &Vec<usize>| part.is_sorted()), 0);
        let minor_part = |part: &mut Vec<usize>| {
            let kept = if is_nested {
                part.iter().zip(due..).take_while(|(place, due)| **place == *due).count()
            } else {
                (1..part.len()).rfind(|&at| part[at] < part[at - 1]).unwrap_or(part.len())
            };
            due += kept;
            part.split_off(kept)
        };
        moved = parts.iter_mut().map(minor_part).collect();
    }
    tiles
}
