//! One machine's share of the files.

use super::outputs::Output;
use anyhow::{Context, Result, ensure};
use std::ops::Range;
use std::str::FromStr;

#[derive(Clone, Copy)]
pub struct Part {
    index: u32,
    count: u32,
}

impl FromStr for Part {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        let (index, count) = numbers.context("it must be two numbers, such as 0/4")?;
        ensure!(index < count, "K counts from 0, so it must be less than N");
        Ok(Self { index, count })
    }
}

impl Part {
    pub fn is_whole(self) -> bool {
        self.count == 1
    }

    /// It writes the files that hold no tensors.
    pub fn is_first(self) -> bool {
        self.index == 0
    }

    /// Its run of the numbers below 2^32. Parts whose runs do not meet share no file.
    pub fn span(self) -> Range<i64> {
        let at = |index: u32| ((u64::from(index) << 32) / u64::from(self.count)) as i64;
        at(self.index)..at(self.index + 1)
    }

    /// The tensors' bytes are cut into equal runs, and a file goes with its middle. Part 0 writes the other files.
    pub fn share(self, mut outputs: Vec<Output>) -> Vec<Output> {
        let (total, mut end) = (outputs.iter().map(|output| u128::from(output.size)).sum::<u128>(), 0);
        outputs.retain(|output| {
            let size = u128::from(output.size);
            end += size;
            let owner = if size == 0 { 0 } else { (2 * end - size) * u128::from(self.count) / (2 * total) };
            owner == self.index.into()
        });
        outputs
    }
}
