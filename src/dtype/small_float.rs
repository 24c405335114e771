//! The 8-, 6- and 4-bit floats, rounded as ml_dtypes rounds them.

/// How a format spends its special bit patterns.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Specials {
    /// The top exponent holds infinity and NaN.
    Ieee,
    /// All ones is NaN, and there is no infinity.
    NanAtTop,
    /// Negative zero is NaN, and there is no infinity.
    NanAtNegativeZero,
    /// Every pattern is a number.
    None,
    /// A bare unsigned exponent: no zero, and 0xFF is NaN.
    PowersOfTwo,
}

#[derive(Clone, Copy)]
pub struct SmallFloat {
    pub name: &'static str,
    pub bits: u8,
    pub mantissa_bits: u32,
    bias: u32,
    specials: Specials,
}

const FIRST_CODE: u8 = 7;

/// In the order of their DLPack codes.
const FORMATS: [SmallFloat; 11] = [
    SmallFloat::new("float8_e3m4", 8, 4, 3, Specials::Ieee),
    SmallFloat::new("float8_e4m3", 8, 3, 7, Specials::Ieee),
    SmallFloat::new("float8_e4m3b11fnuz", 8, 3, 11, Specials::NanAtNegativeZero),
    SmallFloat::new("float8_e4m3fn", 8, 3, 7, Specials::NanAtTop),
    SmallFloat::new("float8_e4m3fnuz", 8, 3, 8, Specials::NanAtNegativeZero),
    SmallFloat::new("float8_e5m2", 8, 2, 15, Specials::Ieee),
    SmallFloat::new("float8_e5m2fnuz", 8, 2, 16, Specials::NanAtNegativeZero),
    SmallFloat::new("float8_e8m0fnu", 8, 0, 127, Specials::PowersOfTwo),
    SmallFloat::new("float6_e2m3fn", 6, 3, 1, Specials::None),
    SmallFloat::new("float6_e3m2fn", 6, 2, 3, Specials::None),
    SmallFloat::new("float4_e2m1fn", 4, 1, 1, Specials::None),
];

const INFINITY: u32 = 0x7F80_0000;

impl SmallFloat {
    const fn new(name: &'static str, bits: u8, mantissa_bits: u32, bias: u32, specials: Specials) -> Self {
        Self { name, bits, mantissa_bits, bias, specials }
    }

    pub const fn of_code(code: u8) -> Option<&'static Self> {
        let index = code.wrapping_sub(FIRST_CODE) as usize;
        if index < FORMATS.len() { Some(&FORMATS[index]) } else { None }
    }

    /// The gap between values near zero, which does not shrink with them.
    pub const fn least_step(&self) -> f32 {
        self.decode(1)
    }

    const fn sign_bit(&self) -> u32 {
        1 << (self.bits - 1)
    }

    /// The pattern of the largest finite value.
    const fn largest(&self) -> u32 {
        match self.specials {
            Specials::Ieee => self.sign_bit() - (1 << self.mantissa_bits) - 1,
            Specials::NanAtTop => self.sign_bit() - 2,
            Specials::NanAtNegativeZero | Specials::None => self.sign_bit() - 1,
            Specials::PowersOfTwo => 0xFE,
        }
    }

    /// The value of each byte. Bits above the format's width are ignored.
    pub const fn values(&self) -> [f32; 256] {
        let mut values = [0.0; 256];
        let mut byte = 0;
        while byte < 256 {
            values[byte] = self.decode(byte as u32 % (2 * self.sign_bit()));
            byte += 1;
        }
        values
    }

    const fn decode(&self, pattern: u32) -> f32 {
        let magnitude = pattern % self.sign_bit();
        let (exponent, mantissa) = (magnitude >> self.mantissa_bits, magnitude % (1 << self.mantissa_bits));
        let value = match self.specials {
            Specials::PowersOfTwo if pattern == 0xFF => return f32::NAN,
            Specials::PowersOfTwo => return f32::from_bits(if pattern == 0 { 1 << 22 } else { pattern << 23 }),
            Specials::NanAtNegativeZero if pattern == self.sign_bit() => f32::NAN,
            Specials::Ieee if magnitude == self.largest() + 1 => f32::INFINITY,
            _ if magnitude > self.largest() => f32::NAN,
            _ if exponent == 0 => mantissa as f32 * f32::from_bits((128 - self.bias - self.mantissa_bits) << 23),
            _ => f32::from_bits((exponent + 127 - self.bias) << 23 | mantissa << (23 - self.mantissa_bits)),
        };
        if pattern == magnitude { value } else { -value }
    }

    /// Rounds to nearest, ties to even. Written without branches on the value, so that loops vectorise.
    #[inline(always)]
    pub fn encode(&self, value: f32, saturate: bool) -> u8 {
        if self.specials == Specials::PowersOfTwo {
            return encode_power_of_two(value, saturate);
        }
        let bits = value.to_bits() & 0x7FFF_FFFF;
        let sign = (value.to_bits() >> 31) * self.sign_bit();
        let dropped = 23 - self.mantissa_bits;
        let rebiased = bits.wrapping_sub((127 - self.bias) << 23);
        let normal = rebiased.wrapping_add((1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
        // Adding a float whose last place is the smallest subnormal makes the hardware round.
        let anchor = (128 - self.bias + dropped) << 23;
        let subnormal = (f32::from_bits(bits) + f32::from_bits(anchor)).to_bits().wrapping_sub(anchor);
        let rounded = if bits < (128 - self.bias) << 23 { subnormal } else { normal };

        let clamps = saturate || self.specials == Specials::None;
        let magnitude = rounded.min(self.largest() + u32::from(!clamps));
        let (number, nan) = match self.specials {
            Specials::Ieee => (sign | magnitude, sign | (self.largest() + 1) | 1 << (self.mantissa_bits - 1)),
            Specials::NanAtNegativeZero => (if magnitude == 0 { 0 } else { sign | magnitude }, self.sign_bit()),
            Specials::NanAtTop => (sign | magnitude, sign | (self.largest() + 1)),
            _ => (sign | magnitude, sign ^ self.sign_bit()),
        };
        (if bits > INFINITY { nan } else { number }) as u8
    }
}

#[inline(always)]
fn encode_power_of_two(value: f32, saturate: bool) -> u8 {
    let bits = value.to_bits();
    // The smallest value, 2^-127, is a float32 subnormal, so its midpoint is a case of its own.
    let rounded = if bits < 3 << 21 { 0 } else { bits.wrapping_add(1 << 22) >> 23 };
    match (value > 0.0, saturate && !value.is_nan()) {
        (true, true) => rounded.min(0xFE) as u8,
        (true, false) => rounded as u8,
        (false, true) => 0,
        (false, false) => 0xFF,
    }
}
