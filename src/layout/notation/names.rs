//! The sets of letters that name a tensor's dimensions, each in their logical order.

use std::cmp::Reverse;

pub const PLAIN: &str = "abcdefghijkl";

/// oneDNN's, which TVM shares: data, weights, and those of recurrent layers.
const ONEDNN: [&str; 18] = [
    "x", "nc", "ncw", "nchw", "ncdhw", "oi", "oiw", "oihw", "oidhw", "goiw", "goihw", "goidhw", "tn", "tnc", "ldnc",
    "ldio", "ldgo", "ldigo",
];

/// cuDNN's and CUTLASS's for filters, each with oneDNN's for the same dimensions.
const CUDNN: [(&str, &str); 5] =
    [("kcs", "oiw"), ("kcrs", "oihw"), ("kctrs", "oidhw"), ("gkcrs", "goihw"), ("gkctrs", "goidhw")];

/// A bit for each letter, whatever its case.
pub fn set(letters: &str) -> u32 {
    letters.bytes().fold(0, |set, letter| set | 1 << (letter % 32))
}

/// Every set, with the plain letters for this rank first.
pub fn all(rank: usize) -> impl Iterator<Item = &'static str> {
    [&PLAIN[..rank.min(PLAIN.len())]].into_iter().chain(ONEDNN).chain(CUDNN.map(|names| names.0))
}

/// The set that has just these letters, or else the one that an error should hold them against.
pub fn closest(letters: &str) -> &'static str {
    let shared = |names: &str| (set(names) & set(letters)).count_ones();
    let closeness = |names: &&str| (Reverse(shared(names)), names.len().abs_diff(letters.len()));
    all(letters.len().max(1)).min_by_key(closeness).expect("there are sets")
}

pub fn as_onednns(names: &'static str) -> &'static str {
    CUDNN.iter().find(|known| known.0 == names).map_or(names, |known| known.1)
}
