//! The few dtypes in which a comparison reads, and their exact values in float64 lanes.

use super::lanes::Lanes;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Float32,
    Float64,
    Int64,
    UInt64,
    Complex64,
    Complex128,
}

#[derive(Clone, Copy, Default)]
pub struct Value<T = f64> {
    pub real: T,
    /// What `real` loses of a 64-bit integer.
    pub rest: T,
    pub imaginary: T,
}

impl Value {
    /// The real and the imaginary part of the difference.
    pub fn minus(self, other: Self) -> [f64; 2] {
        [(self.real - other.real) + (self.rest - other.rest), self.imaginary - other.imaginary]
    }

    pub fn is_finite(self) -> bool {
        self.real.is_finite() && self.imaginary.is_finite()
    }

    #[inline(always)]
    pub(super) unsafe fn splat<L: Lanes>(self) -> Value<L> {
        Value { real: L::splat(self.real), rest: L::splat(self.rest), imaginary: L::splat(self.imaginary) }
    }
}

impl Format {
    #[inline(always)]
    pub fn size(self) -> usize {
        match self {
            Self::Float32 => 4,
            Self::Complex128 => 16,
            _ => 8,
        }
    }

    pub fn is_complex(self) -> bool {
        matches!(self, Self::Complex64 | Self::Complex128)
    }

    pub unsafe fn read(self, element: *const u8) -> Value {
        let values = self.load_some::<[f64; 4]>(element, 1);
        Value { real: values.real[0], rest: values.rest[0], imaginary: values.imaginary[0] }
    }

    /// Fewer than four elements, and then zeros.
    #[inline(always)]
    pub(super) unsafe fn load_some<L: Lanes>(self, elements: *const u8, count: usize) -> Value<L> {
        let mut padded = [0u32; 16];
        for (index, word) in padded.iter_mut().enumerate().take(3 * self.size() / 4) {
            if 4 * index < count * self.size() {
                *word = elements.cast::<u32>().add(index).read_unaligned();
            }
        }
        self.load(padded.as_ptr().cast())
    }

    #[inline(always)]
    pub(super) unsafe fn load<L: Lanes>(self, elements: *const u8) -> Value<L> {
        let zero = L::splat(0.0);
        let [real, imaginary] = match self {
            Self::Float32 => [L::load_f32(elements), zero],
            Self::Float64 => [L::load(elements), zero],
            Self::Int64 => return integers(L::load(elements), 1 << 31),
            Self::UInt64 => return integers(L::load(elements), 0),
            Self::Complex64 => L::load_f32(elements).unzip(L::load_f32(elements.add(16))),
            Self::Complex128 => L::load(elements).unzip(L::load(elements.add(32))),
        };
        Value { real, rest: zero, imaginary }
    }
}

/// Each half of an integer becomes the mantissa of a power of two, which is then taken away again.
#[inline(always)]
unsafe fn integers<L: Lanes>(bits: L, sign_of_upper_half: u64) -> Value<L> {
    let (two_to_52, two_to_84) = (L::bits((1023 + 52) << 52), L::bits((1023 + 84) << 52 | sign_of_upper_half));
    let low = bits.and(L::bits(u32::MAX.into())).or(two_to_52).sub(two_to_52);
    let high = bits.upper_half().xor(two_to_84).sub(two_to_84);
    let real = high.add(low);
    Value { real, rest: low.sub(real.sub(high)), imaginary: L::splat(0.0) }
}
