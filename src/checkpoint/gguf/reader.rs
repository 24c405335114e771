//! Reads a GGUF header from the front. The format does not say how long it is.

use crate::checkpoint::file::read_bytes;
use crate::checkpoint::format::MAX_HEADER_BYTES;
use crate::error::{Result, ensure, error};
use crate::tensor::TensorRef;

const FIRST_READ: usize = 64 << 10;

pub struct Reader<'a> {
    file: &'a TensorRef,
    /// A copy of the file's first bytes.
    start: Vec<u8>,
    position: usize,
}

impl<'a> Reader<'a> {
    pub fn new(file: &'a TensorRef) -> Self {
        Self { file, start: Vec::new(), position: 0 }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    /// Fails unless the header can go on for so many bytes.
    fn check_room(&self, bytes: u64) -> Result<()> {
        let (end, size) = (bytes.saturating_add(self.position as u64), self.file.byte_size());
        ensure!(end <= size as u64, BadFile, "the file is truncated: it has {size} bytes, and its header needs more");
        ensure!(end <= MAX_HEADER_BYTES as u64, BadFile, "its header has over {MAX_HEADER_BYTES} bytes, the limit");
        Ok(())
    }

    pub fn bytes(&mut self, count: usize) -> Result<&[u8]> {
        self.check_room(count as u64)?;
        let (from, held) = (self.position, self.start.len());
        self.position += count;
        if self.position > held {
            let more = (self.position - held).max(held).max(FIRST_READ);
            self.start.extend(read_bytes(self.file, held, more)?);
        }
        Ok(&self.start[from..self.position])
    }

    /// An unsigned integer of so many bytes.
    pub fn number(&mut self, size: usize) -> Result<u64> {
        Ok(self.bytes(size)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// The number of some items, each of at least `size` bytes, that follow.
    pub fn count(&mut self, size: u64) -> Result<usize> {
        let count = self.number(8)?;
        self.check_room(count.saturating_mul(size)).map(|()| count as usize)
    }

    pub fn string(&mut self) -> Result<&[u8]> {
        let length = self.count(1)?;
        self.bytes(length)
    }

    pub fn name(&mut self) -> Result<String> {
        let bytes = self.string()?;
        let name = str::from_utf8(bytes);
        Ok(name.map_err(|_| error!(BadFile, "the name {:?} is not UTF-8", String::from_utf8_lossy(bytes)))?.into())
    }
}
