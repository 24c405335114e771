//! Element types, numbered as DLPack numbers them.

mod names;
pub mod small_float;

use crate::encoding::{self, ENCODINGS, Encoding, Storage};
use crate::error::{Error, Result, error};
use small_float::SmallFloat;

pub mod code {
    pub const INT: u8 = 0;
    pub const UINT: u8 = 1;
    pub const FLOAT: u8 = 2;
    pub const HANDLE: u8 = 3;
    pub const BFLOAT: u8 = 4;
    pub const COMPLEX: u8 = 5;
    pub const BOOL: u8 = 6;
    pub const FLOAT8_E4M3FN: u8 = 10;
    pub const FLOAT8_E8M0FNU: u8 = 14;
    pub const FLOAT4_E2M1FN: u8 = 17;
    pub const BCOMPLEX: u8 = 18;
}

/// A dtype that exists is valid.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DType {
    code: u8,
    bits: u8,
    lanes: u16,
}

impl DType {
    pub const BOOL: Self = Self::scalar(code::BOOL, 8);
    pub const UINT8: Self = Self::scalar(code::UINT, 8);
    pub const INT8: Self = Self::scalar(code::INT, 8);
    pub const INT32: Self = Self::scalar(code::INT, 32);
    pub const INT64: Self = Self::scalar(code::INT, 64);
    pub const UINT64: Self = Self::scalar(code::UINT, 64);
    pub const FLOAT16: Self = Self::scalar(code::FLOAT, 16);
    pub const FLOAT32: Self = Self::scalar(code::FLOAT, 32);
    pub const FLOAT64: Self = Self::scalar(code::FLOAT, 64);
    pub const BFLOAT16: Self = Self::scalar(code::BFLOAT, 16);
    pub const COMPLEX128: Self = Self::scalar(code::COMPLEX, 128);
    pub const BFLOAT8_B: Self = Self::scalar(encoding::BLOCK_FLOAT, 8);
    pub const BFLOAT4_B: Self = Self::scalar(encoding::BLOCK_FLOAT, 4);
    pub const FLOAT8_E4M3: Self = Self::scalar(code::FLOAT8_E4M3FN, 8);
    pub const FLOAT8_E8M0: Self = Self::scalar(code::FLOAT8_E8M0FNU, 8);
    pub const FLOAT4: Self = Self::scalar(code::FLOAT4_E2M1FN, 4);
    /// torch's float4_e2m1fn_x2.
    pub const FLOAT4_PAIR: Self = Self { code: code::FLOAT4_E2M1FN, bits: 4, lanes: 2 };

    const fn scalar(code: u8, bits: u8) -> Self {
        Self { code, bits, lanes: 1 }
    }

    /// For constants, of which an invalid one does not compile.
    pub const fn known(code: u8, bits: u8) -> Self {
        assert!(has_width(code, bits));
        Self::scalar(code, bits)
    }

    #[inline(always)]
    pub fn new(code: u8, bits: u8, lanes: u16) -> Result<Self> {
        Self::if_valid(code, bits, lanes).ok_or_else(|| refusal(code, bits, lanes))
    }

    #[inline(always)]
    pub fn if_valid(code: u8, bits: u8, lanes: u16) -> Option<Self> {
        let lanes_fit = lanes == 1 || (lanes > 1 && encoding::row_of(code, bits).is_none());
        (lanes_fit && has_width(code, bits)).then_some(Self { code, bits, lanes })
    }

    /// The dtype that ggml numbers so in its enum `ggml_type`, and GGUF in a tensor's entry.
    pub fn of_ggml(number: u32) -> Option<Self> {
        Some(match number {
            0 => Self::FLOAT32,
            1 => Self::FLOAT16,
            24..=27 => Self::scalar(code::INT, 8 << (number - 24)),
            28 => Self::FLOAT64,
            30 => Self::BFLOAT16,
            _ => {
                let code = encoding::GGML.checked_add(number.try_into().ok()?)?;
                Self::scalar(code, ENCODINGS.iter().find(|encoding| encoding.code == code)?.bits)
            }
        })
    }

    pub const fn code(self) -> u8 {
        self.code
    }

    /// The width of one lane.
    pub const fn bits(self) -> u8 {
        self.bits
    }

    pub fn lanes(self) -> u16 {
        self.lanes
    }

    /// The width of all lanes together. An encoding's scales are not counted.
    pub fn element_bits(self) -> usize {
        usize::from(self.bits) * usize::from(self.lanes)
    }

    /// The bytes that hold one element on its own.
    pub fn whole_bytes(self) -> usize {
        self.element_bits().div_ceil(8)
    }

    /// The row of a block format, whose elements have no address of their own.
    #[inline]
    pub fn encoding(self) -> Option<&'static Encoding> {
        encoding::row_of(self.code, self.bits).map(|row| &ENCODINGS[row])
    }

    #[inline]
    pub fn is_encoded(self) -> bool {
        self.code >= encoding::BLOCK_FLOAT
    }

    /// How many adjacent elements of a row are stored together, and can only be written together.
    pub fn block_extent(self) -> usize {
        self.encoding().map_or(1, |encoding| encoding.extent)
    }

    #[inline]
    pub fn needs_tiles(self) -> bool {
        self.encoding().is_some_and(|encoding| match encoding.storage {
            Storage::Tiles(_) => true,
            Storage::Rows(_) => false,
        })
    }

    /// Whether its encoded blocks lie along strided rows, as ggml's do.
    #[inline]
    pub fn has_row_blocks(self) -> bool {
        self.is_encoded() && !self.needs_tiles()
    }

    pub const fn is_integer(self) -> bool {
        matches!(self.code, code::INT | code::UINT)
    }

    /// A real float of one lane, with an exponent of its own.
    pub fn is_float(self) -> bool {
        self.is_wide_float() || (self.lanes == 1 && SmallFloat::of_code(self.code).is_some())
    }

    /// A float of 16 bits or more.
    pub fn is_wide_float(self) -> bool {
        self.lanes == 1 && matches!(self.code, code::FLOAT | code::BFLOAT)
    }

    pub fn is_complex(self) -> bool {
        self.code == code::COMPLEX
    }

    /// Whether this is a float whose every value bfloat16 has too.
    pub fn fits_bfloat16(self) -> bool {
        self == Self::BFLOAT16 || (self.lanes == 1 && SmallFloat::of_code(self.code).is_some())
    }

    /// Whether elements can be either packed or padded to whole bytes.
    pub fn is_subbyte(self) -> bool {
        !self.element_bits().is_multiple_of(8) && !self.is_encoded()
    }

    /// Whether values can be cast. Other dtypes are only copied.
    pub fn is_numeric(self) -> bool {
        self.lanes == 1 && (self.bits >= 4 || self.is_encoded()) && !matches!(self.code, code::HANDLE | code::BCOMPLEX)
    }

    /// The dtype of the logical values: float32 for an encoding, otherwise the same.
    pub fn decoded(self) -> Self {
        if self.is_encoded() { Self::FLOAT32 } else { self }
    }

    /// The most that rounding changes a value by, as a share of it, or for an encoding of the largest in its block.
    pub fn unit_roundoff(self) -> f64 {
        let significant_bits = match (self.component().code, self.component().bits) {
            (code::FLOAT, 64) => 53,
            (code::FLOAT, 32) => 24,
            (code::FLOAT, _) => 11,
            (code::BFLOAT, _) => 8,
            (code, _) => match (SmallFloat::of_code(code), self.encoding()) {
                (Some(format), _) => format.mantissa_bits + 1,
                (_, Some(encoding)) => encoding.significant_bits,
                _ => return 0.0,
            },
        };
        1.0 / (1u64 << significant_bits) as f64
    }

    /// The most that a float of 8 bits or fewer changes a value near zero by. It is 0 for other dtypes.
    pub fn subnormal_roundoff(self) -> f64 {
        SmallFloat::of_code(self.code).map_or(0.0, |format| f64::from(format.least_step()) / 2.0)
    }

    /// One lane of a vector dtype.
    pub fn lane(self) -> Self {
        Self::scalar(self.code, self.bits)
    }

    /// The dtype of a complex number's real part.
    pub fn component(self) -> Self {
        if self.is_complex() { Self::scalar(code::FLOAT, self.bits / 2) } else { self }
    }
}

#[inline(always)]
const fn has_width(code: u8, bits: u8) -> bool {
    match code {
        code::INT | code::UINT => matches!(bits, 1 | 2 | 4 | 8 | 16 | 32 | 64),
        code::FLOAT => matches!(bits, 16 | 32 | 64),
        code::HANDLE => matches!(bits, 8 | 16 | 32 | 64 | 128),
        code::BFLOAT => bits == 16,
        code::COMPLEX => matches!(bits, 32 | 64 | 128),
        code::BOOL => bits == 8,
        code::BCOMPLEX => bits == 32,
        _ => match SmallFloat::of_code(code) {
            Some(format) => format.bits == bits,
            None => encoding::row_of(code, bits).is_some(),
        },
    }
}

#[cold]
fn refusal(code: u8, bits: u8, lanes: u16) -> Error {
    let widths: Vec<u8> = (1..=128).filter(|&bits| has_width(code, bits)).collect();
    if widths.is_empty() {
        error!(
            InvalidArgument,
            "dtype.code is {code}; known codes are 0 to 18, 128, and 160 plus a block type of ggml's"
        )
    } else if !widths.contains(&bits) {
        error!(InvalidArgument, "dtype.bits is {bits}; dtype code {code} takes {widths:?}")
    } else {
        error!(InvalidArgument, "dtype.lanes is {lanes}; it must be at least 1, and just 1 for a dtype with blocks")
    }
}
