//! A log's file of values, where equal bytes are stored once.
//!
//! They are known by their hash and not by an operand's id, because a runtime may reuse an id, or write a value
//! through an alias.

use crate::error::Result;
use crate::os::file::write_at;
use crate::threads;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::sync::OnceLock;
use twox_hash::XxHash3_128;

const ALIGNMENT: u64 = 64;
const CHUNK_BYTES: usize = 256 << 10;
const OPENING_BYTES: usize = 4 << 10;

pub struct Values {
    file: File,
    /// It moves only after a whole write, so that the next one covers what a failed one left.
    end: u64,
    offsets: HashMap<u128, u64>,
    /// The sizes of the values so far, with the hashes of their first bytes.
    openings: HashSet<(usize, u64)>,
}

impl Values {
    pub fn new(file: File) -> Self {
        Self { file, end: 0, offsets: HashMap::new(), openings: HashSet::new() }
    }

    /// Where these bytes are in the file.
    pub fn put(&mut self, bytes: &[u8]) -> Result<u64> {
        if bytes.is_empty() {
            return Ok(0);
        }
        let offset = self.end.next_multiple_of(ALIGNMENT);
        let written = OnceLock::new();
        let write = || written.get_or_init(|| write_at(&self.file, bytes, offset).map_err(Into::into));
        // Most values show at once that they are new, and are written while they are hashed.
        let opening = XxHash3_128::oneshot(&bytes[..bytes.len().min(OPENING_BYTES)]) as u64;
        let is_new = self.openings.insert((bytes.len(), opening));
        let hash = hash_beside(bytes, || _ = is_new.then(write))?;
        if let Some(&known) = self.offsets.get(&hash) {
            return Ok(known);
        }
        Result::clone(write())?;
        self.end = offset + bytes.len() as u64;
        self.offsets.insert(hash, offset);
        Ok(offset)
    }
}

/// Hashes on the pool's threads, one of which first does `other_work`.
fn hash_beside(bytes: &[u8], other_work: impl Fn() + Sync) -> Result<u128> {
    let chunks: Vec<_> = bytes.chunks(CHUNK_BYTES).map(|chunk| (chunk, OnceLock::new())).collect();
    threads::run(1 + chunks.len(), bytes.len(), |tasks| {
        for task in tasks {
            match task.checked_sub(1).map(|index| &chunks[index]) {
                Some((chunk, hash)) => _ = hash.set(XxHash3_128::oneshot(chunk).to_le_bytes()),
                None => other_work(),
            }
        }
        Ok(())
    })?;
    let hashes: Vec<u8> = chunks.iter().flat_map(|(_, hash)| *hash.get().expect("every task has run")).collect();
    Ok(XxHash3_128::oneshot(&hashes))
}
