//! The formats, one element at a time, sharing no code with the engine.

use crate::checkpoint::{Checkpoint, Contents};
use crate::convert::{self, Destination, Options};
use crate::dtype::{DType, code, small_float::SmallFloat};
use crate::encoding::ggml::{GROUP, Group};
use crate::encoding::{Encoding, Storage};
use crate::error::Result;
use crate::layout::{Arrangement, Blocking, Desc, Element, InnerBlock, Layout, Tile};
use crate::tensor::{Tensor, TensorRef};
use fastrand::Rng;

impl Tensor {
    /// A copy of the stored bytes.
    pub fn bytes(&self) -> Vec<u8> {
        if let Some(extent) = self.extent() {
            let (mut bytes, start) = (vec![0; self.byte_size()], extent.offset_of(self.stored_range().start));
            let out = bytes.as_mut_ptr();
            // SAFETY: the tensor lies in its file, and `bytes` has its size.
            extent.read(|reader| unsafe { reader.copy(start..start + bytes.len(), out) }).unwrap();
            return bytes;
        }
        // SAFETY: no test writes a tensor that another thread has.
        unsafe { self.stored_bytes() }.unwrap().to_vec()
    }
}

impl Checkpoint {
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::new(Contents::parse(&Tensor::from_bytes(Desc::row_major(DType::UINT8, &[bytes.len() as i64])?, bytes)?)?)
    }
}

/// Runs seeded cases, and names the seed of one that fails. `TENPORT_TEST_SEEDS` limits them, for an emulator.
pub fn for_seeds(count: u64, case: impl Fn(&mut Rng) + std::panic::RefUnwindSafe) {
    let limit = std::env::var("TENPORT_TEST_SEEDS").map_or(count, |limit| limit.parse().unwrap());
    for seed in 0..count.min(limit) {
        assert!(std::panic::catch_unwind(|| case(&mut Rng::with_seed(seed))).is_ok(), "seed {seed} failed");
    }
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub fn dtype(name: &str) -> DType {
    name.parse().unwrap()
}

pub fn random_tile(rng: &mut Rng) -> Tile {
    Tile::new(pick(rng, &[1, 2, 4, 8, 16, 32, 32]), pick(rng, &[16, 32])).unwrap()
}

/// Every index of a shape, in row-major order.
pub fn indices(shape: &[i64]) -> impl Iterator<Item = Vec<i64>> + use<> {
    let shape = shape.to_vec();
    (0..shape.iter().product::<i64>()).map(move |mut flat| {
        let mut index = shape.clone();
        for entry in index.iter_mut().rev() {
            (*entry, flat) = (flat % *entry, flat / *entry);
        }
        index
    })
}

pub fn flat(index: &[i64], shape: &[i64]) -> usize {
    index.iter().zip(shape).fold(0, |flat, (at, extent)| flat * extent + at) as usize
}

pub fn from_floats(shape: &[i64], values: &[f32]) -> TensorRef {
    let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_ne_bytes()).collect();
    Tensor::from_bytes(Desc::row_major(DType::FLOAT32, shape).unwrap(), &bytes).unwrap()
}

/// Small integers, which every float dtype and every sum of products holds exactly.
pub fn random_floats(rng: &mut Rng, shape: &[i64]) -> Vec<f32> {
    (0..shape.iter().product::<i64>()).map(|_| rng.i8(-7..=7).into()).collect()
}

pub fn converted(tensor: &TensorRef, dtype: DType, tile: Option<Tile>) -> TensorRef {
    let arrangement = tile.map_or(Arrangement::RowMajor, Arrangement::Tiled);
    convert::convert(tensor, &Options { dtype: Some(dtype), arrangement, ..Options::default() }, Destination::Fresh)
        .unwrap()
}

/// The logical values of a real tensor in any layout, row-major.
/// Those of the first block, by the function in its row.
pub fn ggml_values(encoding: &Encoding, block: &[u8]) -> Vec<f32> {
    let Storage::Rows(unpack) = encoding.storage else { unreachable!() };
    let mut groups = vec![Group::default(); encoding.extent / GROUP];
    // SAFETY: both have the block's size.
    unsafe { unpack(block[..encoding.code_bytes].as_ptr(), groups.as_mut_ptr()) };
    let value = |it: &Group, i: usize| it.scales[i / 16] * f32::from(it.codes[i]) - it.minimums[i / 16];
    groups.iter().flat_map(|group| (0..GROUP).map(move |i| value(group, i))).collect()
}

pub fn floats(tensor: &Tensor) -> Vec<f32> {
    let image = Image::of(tensor);
    indices(tensor.desc().shape()).map(|index| image.get(&index)[0] as f32).collect()
}

/// A copy of a tensor's stored bytes.
pub struct Image {
    pub desc: Desc,
    pub bytes: Vec<u8>,
    /// Of element `[0, …, 0]`.
    pub first_bit: i64,
}

impl Image {
    pub fn of(tensor: &Tensor) -> Self {
        let below = tensor.memory().data.addr() - tensor.stored_range().start.addr();
        let first_bit = below as i64 * 8 + tensor.memory().bit_offset as i64;
        Self { desc: tensor.desc().clone(), bytes: tensor.bytes(), first_bit }
    }

    /// The element's number in storage.
    fn position(&self, index: &[i64]) -> i64 {
        match self.desc.layout() {
            Layout::Strided(strides) => index.iter().zip(strides).map(|(at, stride)| at * stride).sum(),
            Layout::Blocked(blocked) => {
                let blocks = blocked.blocking.blocks();
                let cell = |dim: usize| index[dim] / blocked.blocking.side(dim) * blocked.strides[dim];
                let inner = blocks.iter().fold(0, |inner, &InnerBlock { dim, len, step }| {
                    inner * i64::from(len) + index[dim as usize] / i64::from(step) % i64::from(len)
                });
                (0..index.len()).map(cell).sum::<i64>() + inner
            }
            Layout::Tiled { tile, padded } => {
                let index = [vec![0; padded.len() - index.len()], index.to_vec()].concat();
                let ([batch @ .., row, col], [batches @ .., rows, cols]) = (&index[..], &padded[..]) else {
                    unreachable!()
                };
                let (height, width) = (tile.height() as i64, tile.width() as i64);
                let face = height.min(16);
                let nested = [
                    flat(batch, batches) as i64,
                    row / height,
                    col / width,
                    row % height / face,
                    col % width / 16,
                    row % face,
                    col % 16,
                ];
                flat(&nested, &[0, rows / height, cols / width, height / face, width / 16, face, 16]) as i64
            }
        }
    }

    /// The first bit of an element, and the byte of its shared exponent.
    fn locate(&self, index: &[i64]) -> (usize, usize) {
        let (position, bits) = (self.position(index), self.desc.element().stored_bits());
        let (Layout::Tiled { tile, .. }, true) = (self.desc.layout(), self.desc.dtype().is_encoded()) else {
            return ((self.first_bit + position * bits as i64) as usize, 0);
        };
        let (elements, position) = (tile.height() * tile.width(), position as usize);
        let exponents = (elements / 16).next_multiple_of(16);
        let start = position / elements * (exponents + elements * bits / 8);
        ((start + exponents) * 8 + position % elements * bits, start + position % elements / 16)
    }

    pub fn raw(&self, index: &[i64]) -> Vec<bool> {
        let start = self.locate(index).0;
        (start..start + self.desc.element().stored_bits())
            .map(|bit| self.bytes[bit / 8] >> (bit % 8) & 1 == 1)
            .collect()
    }

    pub fn set_raw(&mut self, index: &[i64], bits: impl IntoIterator<Item = bool>) {
        let start = self.locate(index).0;
        let bits = bits.into_iter().chain(std::iter::repeat(false));
        for (bit, set) in (start..start + self.desc.element().stored_bits()).zip(bits) {
            self.bytes[bit / 8] = self.bytes[bit / 8] & !(1 << (bit % 8)) | u8::from(set) << (bit % 8);
        }
    }

    /// The real and the imaginary part.
    pub fn get(&self, index: &[i64]) -> [f64; 2] {
        let dtype = self.desc.dtype();
        if let Some(encoding) = dtype.encoding().filter(|_| dtype.has_row_blocks()) {
            let (position, extent) = (self.position(index), encoding.extent as i64);
            let start = (self.first_bit / 8 + position.div_euclid(extent) * encoding.code_bytes as i64) as usize;
            return [ggml_values(encoding, &self.bytes[start..])[position.rem_euclid(extent) as usize].into(), 0.0];
        }
        let bits = dtype.component().element_bits();
        let word = self.raw(index).iter().rev().fold(0u128, |word, &bit| word << 1 | u128::from(bit));
        let part = |part: usize| (word >> (part * bits) & ((1 << bits) - 1)) as u64;
        if dtype.is_encoded() {
            let exponent = i32::from(self.bytes[self.locate(index).1]);
            let magnitude = (part(0) % (1 << (bits - 1))) as f64 * 2f64.powi(exponent - 127 - (bits as i32 - 2));
            return [if part(0) >> (bits - 1) == 1 { -magnitude } else { magnitude }, 0.0];
        }
        [decode(dtype.component(), part(0)), if dtype.is_complex() { decode(dtype.component(), part(1)) } else { 0.0 }]
    }

    /// Rounds to nearest and clamps.
    pub fn set(&mut self, index: &[i64], value: [f64; 2]) {
        let dtype = self.desc.dtype();
        let value = if dtype == DType::BOOL { [value[0].abs() + value[1].abs(), 0.0] } else { value };
        let parts =
            value.into_iter().take(if dtype.is_complex() { 2 } else { 1 }).map(|part| encode(dtype.component(), part));
        self.set_raw(index, parts.flat_map(|word| (0..dtype.component().bits()).map(move |bit| word >> bit & 1 == 1)));
    }

    /// Packs the 16 elements of a block float that start at `index`.
    pub fn set_block(&mut self, index: &[i64], values: &[f32], ties_away: bool) {
        let bits = self.desc.dtype().bits();
        let exponent = |value: &f32| value.to_bits() >> 23 & 255;
        let shared = values.iter().map(exponent).max().unwrap();
        let place = self.locate(index).1;
        self.bytes[place] = shared as u8;
        for (i, value) in values.iter().enumerate() {
            let significand = if exponent(value) == 0 { 0 } else { value.to_bits() % (1 << 23) + (1 << 23) };
            let scaled =
                f64::from(significand.checked_shr(shared - exponent(value)).unwrap_or(0)) / f64::from(1 << (25 - bits));
            let magnitude =
                (if ties_away { scaled.round() } else { scaled.round_ties_even() } as u8).min((1 << (bits - 1)) - 1);
            let code = magnitude | u8::from(magnitude != 0 && *value < 0.0) << (bits - 1);
            let mut index = index.to_vec();
            *index.last_mut().unwrap() += i as i64;
            self.set_raw(&index, (0..bits).map(|bit| code >> bit & 1 == 1));
        }
    }
}

fn decode(dtype: DType, word: u64) -> f64 {
    let unused = 64 - dtype.bits();
    match (dtype.code(), dtype.bits()) {
        (code::INT, _) => ((word << unused) as i64 >> unused) as f64,
        (code::UINT, _) => word as f64,
        (code::BOOL, _) => f64::from(word != 0),
        (code::FLOAT, 64) => f64::from_bits(word),
        (code::FLOAT, 32) => f32::from_bits(word as u32).into(),
        (code::FLOAT, _) => half::f16::from_bits(word as u16).to_f64(),
        (code::BFLOAT, _) => half::bf16::from_bits(word as u16).to_f64(),
        // The Python tests hold these tables to ml_dtypes.
        (code, _) => SMALL_FLOATS[usize::from(code)][word as usize].into(),
    }
}

static SMALL_FLOATS: std::sync::LazyLock<[[f32; 256]; 18]> = std::sync::LazyLock::new(|| {
    std::array::from_fn(|code| SmallFloat::of_code(code as u8).map_or([0.0; 256], SmallFloat::values))
});

fn encode(dtype: DType, value: f64) -> u64 {
    let bits = dtype.bits();
    match (dtype.code(), bits) {
        (code::INT, _) => (value as i128).clamp(-1 << (bits - 1), (1 << (bits - 1)) - 1) as u64,
        (code::UINT, _) => (value as i128).clamp(0, (1 << bits) - 1) as u64,
        (code::BOOL, _) => u64::from(value != 0.0),
        (code::FLOAT, 64) => value.to_bits(),
        (code::FLOAT, 32) => (value as f32).to_bits().into(),
        _ => {
            // Magnitudes rise with their patterns, so bisect for the neighbours.
            let (sign, mut below, mut above) = (1 << (bits - 1), 0, 1 << (bits - 1));
            while above - below > 1 {
                let middle = (below + above) / 2;
                if decode(dtype, middle) <= value.abs() { below = middle } else { above = middle }
            }
            let (down, up) = (value.abs() - decode(dtype, below), decode(dtype, above) - value.abs());
            let nearest = if above < sign && (up < down || (up == down && below % 2 == 1)) { above } else { below };
            let has_sign = value.is_sign_negative() && !decode(dtype, sign | nearest).is_nan();
            if has_sign { sign | nearest } else { nearest }
        }
    }
}

/// Permuted, gapped and reversed strides, and zero ones if elements may repeat.
pub fn random_strided(rng: &mut Rng, element: Element, shape: &[i64], may_repeat: bool) -> Desc {
    let mut order: Vec<usize> = (0..shape.len()).rev().collect();
    if rng.bool() {
        rng.shuffle(&mut order);
    }
    let (mut strides, mut next) = (vec![0; shape.len()], 1);
    for dim in order {
        if shape[dim] == 1 {
            strides[dim] = pick(rng, &[0, 1, i64::MIN, i64::MAX]);
        } else if !may_repeat || rng.u8(..10) > 0 {
            let stride = next * pick(rng, &[1, 1, 1, 1, 2]) + pick(rng, &[0, 0, 0, 0, 3]);
            (strides[dim], next) = (stride * pick(rng, &[1, 1, 1, -1]), stride * shape[dim].max(1));
        }
    }
    Desc::strided(element, shape, &strides).unwrap()
}

/// Any outer order, and up to four blocks: as oneDNN nests them, or in any order as XLA can.
pub fn random_blocking(rng: &mut Rng, rank: usize) -> Blocking {
    let (mut order, mut sides): (Vec<i64>, _) = ((0..rank as i64).collect(), vec![1; rank]);
    if rng.bool() {
        rng.shuffle(&mut order);
    }
    let mut blocks = Vec::new();
    for _ in 0..if rank == 0 { 0 } else { rng.usize(..5) } {
        let (dim, len) = (rng.usize(..rank), pick(rng, &[2, 2, 3, 4, 4, 8, 16]));
        if sides.iter().product::<i32>() * len <= 512 {
            blocks.insert(0, InnerBlock { dim: dim as i32, len, step: sides[dim] });
            sides[dim] *= len;
        }
    }
    if rng.u8(..4) == 0 {
        rng.shuffle(&mut blocks);
    }
    Blocking::new(&order, &blocks).unwrap()
}

/// Now and then with gaps between the cells, or with more padding than it needs.
pub fn random_blocked(rng: &mut Rng, element: Element, shape: &[i64]) -> Option<Desc> {
    let blocking = Some(shape.len()).filter(|&rank| rank < 6).map(|rank| random_blocking(rng, rank))?;
    let least = Desc::blocked(element, shape, blocking, None, None).ok()?;
    let (mut padded, mut strides, mut next) = (least.padded_shape().to_vec(), shape.to_vec(), blocking.volume());
    for dim in blocking.order().rev() {
        padded[dim] += blocking.side(dim) * i64::from(!least.is_strided() && rng.u8(..20) == 0);
        strides[dim] = next + 3 * i64::from(rng.u8(..20) == 0);
        next = strides[dim] * (padded[dim] / blocking.side(dim)).max(1);
    }
    Some(Desc::blocked(element, shape, blocking, Some(&strides), Some(&padded)).unwrap())
}
