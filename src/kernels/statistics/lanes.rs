//! Four float64 lanes on every processor, so that sums round the same everywhere.

use std::array::from_fn;

/// A comparison gives a mask: all bits or none in each lane.
pub trait Lanes: Copy {
    unsafe fn splat(value: f64) -> Self;
    /// Any 32 bytes.
    unsafe fn load(values: *const u8) -> Self;
    unsafe fn load_f32(values: *const u8) -> Self;
    unsafe fn store(self) -> [f64; 4];
    /// The even and the odd ones of eight values.
    unsafe fn unzip(self, next: Self) -> [Self; 2];
    /// Each lane's upper 32 bits, as its lower ones.
    unsafe fn upper_half(self) -> Self;
    unsafe fn sqrt(self) -> Self;
    /// The number of lanes that a mask has.
    unsafe fn count(self) -> u64;

    unsafe fn add(self, other: Self) -> Self;
    unsafe fn sub(self, other: Self) -> Self;
    unsafe fn mul(self, other: Self) -> Self;
    unsafe fn div(self, other: Self) -> Self;
    /// `other` where either is NaN.
    unsafe fn max(self, other: Self) -> Self;

    unsafe fn and(self, other: Self) -> Self;
    unsafe fn or(self, other: Self) -> Self;
    unsafe fn xor(self, other: Self) -> Self;
    /// `other` outside this mask, and zero within it.
    unsafe fn clear(self, other: Self) -> Self;

    unsafe fn above(self, other: Self) -> Self;
    unsafe fn equals(self, other: Self) -> Self;
    unsafe fn either_nan(self, other: Self) -> Self;

    #[inline(always)]
    unsafe fn bits(bits: u64) -> Self {
        Self::splat(f64::from_bits(bits))
    }

    #[inline(always)]
    unsafe fn abs(self) -> Self {
        Self::splat(-0.0).clear(self)
    }

    #[inline(always)]
    unsafe fn select(self, within: Self, outside: Self) -> Self {
        self.and(within).or(self.clear(outside))
    }

    #[inline(always)]
    unsafe fn sum(self) -> f64 {
        let [a, b, c, d] = self.store();
        (a + c) + (b + d)
    }

    /// Of lanes that are not NaN.
    #[inline(always)]
    unsafe fn largest(self) -> f64 {
        let [a, b, c, d] = self.store();
        larger(larger(a, c), larger(b, d))
    }
}

#[inline(always)]
fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

#[inline(always)]
fn mask(holds: bool) -> f64 {
    f64::from_bits(u64::from(holds).wrapping_neg())
}

macro_rules! lanewise {
    ($($name:ident: |$a:ident, $b:ident| $result:expr;)+) => {$(
        #[inline(always)]
        unsafe fn $name(self, other: Self) -> Self {
            from_fn(|lane| {
                let ($a, $b) = (self[lane], other[lane]);
                $result
            })
        }
    )+};
}

impl Lanes for [f64; 4] {
    lanewise! {
        add: |a, b| a + b;
        sub: |a, b| a - b;
        mul: |a, b| a * b;
        div: |a, b| a / b;
        max: |a, b| larger(a, b);
        and: |a, b| f64::from_bits(a.to_bits() & b.to_bits());
        or: |a, b| f64::from_bits(a.to_bits() | b.to_bits());
        xor: |a, b| f64::from_bits(a.to_bits() ^ b.to_bits());
        clear: |a, b| f64::from_bits(!a.to_bits() & b.to_bits());
        above: |a, b| mask(a > b);
        equals: |a, b| mask(a == b);
        either_nan: |a, b| mask(a.is_nan() | b.is_nan());
    }

    #[inline(always)]
    unsafe fn splat(value: f64) -> Self {
        [value; 4]
    }

    #[inline(always)]
    unsafe fn load(values: *const u8) -> Self {
        values.cast::<Self>().read_unaligned()
    }

    #[inline(always)]
    unsafe fn load_f32(values: *const u8) -> Self {
        values.cast::<[f32; 4]>().read_unaligned().map(f64::from)
    }

    #[inline(always)]
    unsafe fn store(self) -> [f64; 4] {
        self
    }

    #[inline(always)]
    unsafe fn unzip(self, next: Self) -> [Self; 2] {
        [[self[0], self[2], next[0], next[2]], [self[1], self[3], next[1], next[3]]]
    }

    #[inline(always)]
    unsafe fn upper_half(self) -> Self {
        self.map(|lane| f64::from_bits(lane.to_bits() >> 32))
    }

    #[inline(always)]
    unsafe fn sqrt(self) -> Self {
        self.map(f64::sqrt)
    }

    #[inline(always)]
    unsafe fn count(self) -> u64 {
        self.iter().map(|lane| lane.to_bits() >> 63).sum()
    }
}
