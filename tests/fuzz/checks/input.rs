//! Turns the fuzzer's bytes into arguments: mostly valid, sometimes at a limit, sometimes anything.

use crate::capi::dtype::tenport_dtype_t;
use crate::dtype::DType;
use arbitrary::{Arbitrary, Unstructured};

/// Zero bytes, and the end of the input, give the plainest choice.
pub struct Input<'a>(Unstructured<'a>);

impl<'a> Input<'a> {
    pub fn new(data: &'a [u8]) -> Self {
        Self(Unstructured::new(data))
    }

    pub fn any<T: Arbitrary<'a>>(&mut self) -> T {
        self.0.arbitrary().unwrap()
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0.choose_index(limit).unwrap()
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    pub fn rarely(&mut self) -> bool {
        self.any::<u8>() >= 248
    }

    pub fn flag(&mut self) -> u32 {
        self.any::<bool>().into()
    }

    pub fn extreme(&mut self) -> i64 {
        let near = self.pick(&[0, i64::MAX, i64::MIN, 1 << 31, 1 << 32, 1 << 62, 1 << 60, 1 << 16]);
        match self.below(3) {
            0 => near.wrapping_add(self.any::<i8>().into()),
            1 => (self.any::<i8>() as i64) << self.below(64),
            _ => self.any(),
        }
    }

    /// One of `usual`, or rarely anything.
    pub fn number(&mut self, usual: &[i64]) -> i64 {
        if self.rarely() { self.extreme() } else { self.pick(usual) }
    }

    pub fn extent(&mut self) -> i64 {
        self.number(&[1, 2, 3, 1, 2, 4, 5, 6, 8, 12, 15, 16, 17, 31, 32, 33, 48, 70, 130, 0])
    }

    pub fn shape(&mut self) -> Vec<i64> {
        if self.rarely() {
            let rank = self.below(67);
            return (0..rank).map(|dim| if dim % 16 == 0 { self.extent() } else { 1 }).collect();
        }
        (0..self.pick(&[2, 4, 1, 3, 4, 3, 5, 0])).map(|_| self.extent()).collect()
    }

    pub fn order(&mut self, rank: usize) -> Vec<usize> {
        let mut left: Vec<usize> = (0..rank).collect();
        (0..rank).map(|taken| left.remove(self.below(rank - taken))).collect()
    }

    /// Permuted, gapped, reversed, repeating or overlapping.
    pub fn strides(&mut self, shape: &[i64]) -> Vec<i64> {
        let (mut strides, mut next) = (vec![0; shape.len()], 1i64);
        for dim in self.order(shape.len()).into_iter().rev() {
            let (factor, gap) = (self.number(&[1, 1, 1, 1, -1, 2, 0]), self.pick(&[0, 0, 0, 0, 1, -1, 3]));
            strides[dim] = next.wrapping_mul(factor).wrapping_add(gap);
            next = next.wrapping_mul(shape[dim].max(1)).wrapping_mul(self.pick(&[1, 1, 2]));
        }
        strides
    }

    pub fn dtype(&mut self) -> tenport_dtype_t {
        if self.rarely() {
            return tenport_dtype_t { code: self.any(), bits: self.any(), lanes: self.any() };
        }
        let common = [DType::FLOAT32, DType::BFLOAT16, DType::BFLOAT8_B, DType::BFLOAT4_B];
        let scalars = DType::scalars();
        let scalar = if self.any() { scalars[self.below(scalars.len())].0 } else { self.pick(&common) };
        tenport_dtype_t { lanes: if self.rarely() { self.pick(&[2, 3, 4, 5, 8, 300]) } else { 1 }, ..scalar.into() }
    }

    /// A dtype, or the default.
    pub fn result_dtype(&mut self) -> tenport_dtype_t {
        if self.any() { self.dtype() } else { tenport_dtype_t::default() }
    }

    /// Contents come from a seed, so that mutations go to the arguments. A mask keeps many values small.
    pub fn contents(&mut self, len: usize) -> Vec<u8> {
        let (mut bytes, mask) = (vec![0; len], self.pick(&[0xFF, 0xBF, 0x3F, 0x01]));
        fastrand::Rng::with_seed(self.any::<u8>().into()).fill(&mut bytes);
        bytes.iter_mut().for_each(|byte| *byte &= mask);
        bytes
    }
}
