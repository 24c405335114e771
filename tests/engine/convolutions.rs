//! A plain convolution with the prepared weights equals the direct grouped or transposed one.

use super::meshes::{chunk, random_sharding};
use crate::conv::{self, GroupScope, Order, WeightLayout, WeightOptions};
use crate::convert::{self, CallerBuffer, Destination, Options, Rounding};
use crate::dtype::DType;
use crate::layout::{Arrangement, Tag};
use crate::mesh::{Mesh, MeshTensor, Placement, Sharding};
use crate::naive::*;
use crate::tensor::{Tensor, TensorRef};
use fastrand::Rng;
use std::sync::Arc;

/// A convolution at one output position, whose input is `[channels, taps]`.
#[derive(Debug)]
struct Case {
    groups: i64,
    group_outputs: i64,
    group_channels: i64,
    kernel: Vec<i64>,
    options: WeightOptions,
}

fn divisor(rng: &mut Rng, of: i64) -> usize {
    pick(rng, &(1..=of.max(1)).filter(|d| of % d == 0).collect::<Vec<_>>()) as usize
}

fn up(value: i64, multiple: usize) -> i64 {
    (value as usize).next_multiple_of(multiple) as i64
}

impl Case {
    fn random(rng: &mut Rng, forward_and_merged: bool) -> Self {
        use WeightLayout::*;
        let layout = pick(rng, &[Matrix, Matrix, Dense, Dense, RowPadded, BlockSharded, DepthwiseBroadcast, Conv3d]);
        let broadcast_h = (layout.is_tiled() && rng.u8(..5) == 0).then(|| rng.usize(1..3));
        let depthwise = layout == DepthwiseBroadcast || broadcast_h.is_some();
        let (groups, outputs, channels, side) =
            pick(rng, &[(40, 2, 2, 3), (6, 12, 6, 3), (2, 50, 50, 3), (1, 4, 300, 1), (2, 3, 10, 17)]);
        let (side, kernel_rank) = match layout {
            Conv3d => (side.min(3), 3),
            Dense if side < 5 => (side, rng.usize(1..=3)),
            _ => (if broadcast_h.is_some() { side.min(4) } else { side }, rng.usize(1..=2)),
        };
        let mut case = Self {
            groups: rng.i64(1..=groups),
            group_outputs: rng.i64(1..=outputs),
            group_channels: if depthwise { 1 } else { rng.i64(1..=channels) },
            kernel: (0..kernel_rank).map(|_| rng.i64(1..=side)).collect(),
            options: WeightOptions { broadcast_h, ..WeightOptions::of(layout) },
        };
        let mut options = case.options;
        let tiled = layout.is_tiled();
        if tiled && !depthwise && rng.u8(..3) == 0 {
            options.fold = [rng.usize(1..4), rng.usize(1..4)];
        }
        options.dtype = Some(dtype(pick(
            rng,
            &["float32", "bfloat16", "int8", "int4", "float64", "bfloat8_b"][..5 + usize::from(tiled)],
        )));
        options.order = pick(rng, &[Order::Oihw, Order::Hwio, Order::Ohwi]);
        if !forward_and_merged {
            (options.transposed, options.mirror, options.target_groups) =
                (rng.bool(), rng.bool(), Some(divisor(rng, case.groups)));
            options.out_channels_multiple = pick(rng, &[1, 1, 8]);
            options.target_groups = options.target_groups.filter(|_| !depthwise && rng.bool());
        }
        options.in_channels_multiple = if layout == DepthwiseBroadcast { 1 } else { pick(rng, &[1, 1, 16]) };
        case.options = options;
        let channels = case.padded_channels();
        match layout {
            Matrix => (options.block_h, options.block_w) = (rng.usize(1..3), rng.usize(1..3)),
            RowPadded => options.block_h = (channels * case.folded_kernel()[1]) as usize / 32 + 1,
            BlockSharded => {
                (options.in_splits, options.full_inner) =
                    (divisor(rng, channels).min(divisor(rng, channels)), rng.bool());
                options.out_splits = if forward_and_merged {
                    1
                } else {
                    divisor(rng, up(case.outputs(), options.out_channels_multiple))
                };
                if options.in_splits * options.out_splits > 50 {
                    options.in_splits = 1;
                }
            }
            DepthwiseBroadcast => options.block_h = rng.usize(1..3),
            Conv3d => options.in_block = Some(divisor(rng, channels)),
            Xnnpack | XnnpackDepthwise => unreachable!("packed weights have tests of their own"),
            Dense if rng.bool() => {}
            Dense | Blocked(_) => {
                let rank = kernel_rank + if forward_and_merged { 2 } else { rng.usize(2..4) };
                options.layout = Blocked(Tag { blocking: random_blocking(rng, rank), ..Tag::default() });
                (options.in_channels_multiple, options.out_channels_multiple) = (1, 1);
            }
        }
        Self { options, ..case }
    }

    fn outputs(&self) -> i64 {
        self.groups * self.group_outputs
    }

    fn taps(&self) -> i64 {
        self.kernel.iter().product()
    }

    fn keeps_groups_apart(&self) -> bool {
        matches!(self.options.layout, WeightLayout::Blocked(tag) if tag.blocking.rank() == self.kernel.len() + 3)
    }

    fn merged(&self) -> i64 {
        let is_plain = matches!(self.options.layout, WeightLayout::Blocked(tag) if tag.blocking.blocks().is_empty());
        let by_default = if self.keeps_groups_apart() || is_plain || self.repeats() > 1 { 1 } else { self.groups };
        self.options.target_groups.map_or(by_default, |target| self.groups / target as i64)
    }

    fn repeats(&self) -> i64 {
        let WeightOptions { layout, block_h, broadcast_h, .. } = self.options;
        let tiles = if layout == WeightLayout::DepthwiseBroadcast { Some(block_h) } else { broadcast_h };
        tiles.map_or(1, |tiles| 32 * tiles as i64)
    }

    fn kernel_2d(&self) -> [i64; 2] {
        let cols = *self.kernel.last().unwrap();
        [self.taps() / cols, cols]
    }

    fn fold(&self) -> [i64; 2] {
        if self.options.broadcast_h.is_some() { self.kernel_2d() } else { self.options.fold.map(|side| side as i64) }
    }

    fn folded_kernel(&self) -> [i64; 2] {
        [0, 1].map(|axis| (self.kernel_2d()[axis] + self.fold()[axis] - 1) / self.fold()[axis])
    }

    fn padded_channels(&self) -> i64 {
        let [a, b] = self.fold();
        up(self.merged() * self.group_channels * self.repeats() * a * b, self.options.in_channels_multiple)
    }

    /// The weight's values in torch's order, and a tensor of them in the case's order and in any layout.
    fn weight(&self, rng: &mut Rng) -> (Vec<f32>, TensorRef) {
        let leading = if self.options.transposed {
            [self.groups * self.group_channels, self.group_outputs]
        } else {
            [self.outputs(), self.group_channels]
        };
        let shape = [&leading[..], &self.kernel].concat();
        let (values, kernel) = (random_floats(rng, &shape), 2..shape.len());
        let order: Vec<usize> = match self.options.order {
            Order::Oihw => (0..shape.len()).collect(),
            Order::Hwio => kernel.chain([1, 0]).collect(),
            Order::Ohwi => [0].into_iter().chain(kernel).chain([1]).collect(),
        };
        let view = from_floats(&shape, &values).permute(&order).unwrap();
        let needs_codes = self.options.dtype.is_some_and(DType::is_integer);
        let names = ["int8", "int4", "float32", "bfloat16", "bfloat8_b"];
        let dtype = dtype(pick(rng, if needs_codes { &names[..2] } else { &names }));
        let tensor = if dtype.is_encoded() || rng.u8(..6) == 0 {
            converted(&view, dtype, Some(random_tile(rng)))
        } else if rng.bool() {
            converted(&view, dtype, None)
        } else {
            let strided = Tensor::zeros(random_strided(rng, dtype.into(), view.desc().shape(), false)).unwrap();
            convert::assign(&view, &strided, Rounding::default(), 0.0).unwrap();
            strided
        };
        (values, tensor)
    }

    /// A transposed convolution scatters each input through the kernel, so its taps meet the window reversed.
    fn direct(&self, weight: &[f32], input: &[f32], output: i64) -> f32 {
        let (group, taps) = (output / self.group_outputs, self.taps());
        let terms = indices(&[self.group_channels, taps]).map(|index| {
            let (channel, tap) = (group * self.group_channels + index[0], index[1]);
            let filter = match self.options.transposed {
                true => channel * self.group_outputs + output % self.group_outputs,
                false => output * self.group_channels + index[0],
            };
            let met = if self.options.transposed && self.options.mirror { taps - 1 - tap } else { tap };
            weight[(filter * taps + tap) as usize] * input[(channel * taps + met) as usize]
        });
        terms.sum()
    }

    /// Where a prepared weight of `outputs` channels keeps `W[output, channel, tap]`.
    fn place(&self, outputs: i64, output: i64, channel: i64, tap: i64) -> Vec<i64> {
        let WeightOptions { layout, block_h, in_splits, out_splits, full_inner, out_channels_multiple, .. } =
            self.options;
        let (r, s, [a, b]) = (tap / self.kernel_2d()[1], tap % self.kernel_2d()[1], self.fold());
        let unrepeated = (r % a * b + s % b) * self.merged() * self.group_channels + channel;
        let channel = unrepeated * self.repeats() + output % self.repeats();
        let (channels, [rows, cols], r, s) = (self.padded_channels(), self.folded_kernel(), r / a, s / b);
        let tap = r * cols + s;
        match layout {
            WeightLayout::Dense | WeightLayout::Blocked(_) => {
                let size = self.merged() * self.group_outputs;
                let output = if self.keeps_groups_apart() { vec![output / size, output % size] } else { vec![output] };
                [output, vec![channel], indices(&self.kernel).nth(tap as usize).unwrap()].concat()
            }
            WeightLayout::Xnnpack | WeightLayout::XnnpackDepthwise => unreachable!("no case has them"),
            WeightLayout::DepthwiseBroadcast => vec![output, tap * self.repeats() + channel, 0, 0],
            WeightLayout::Conv3d => {
                let block = self.options.in_block.unwrap() as i64;
                vec![(channel / block * self.taps() + tap) * block + channel % block, output]
            }
            WeightLayout::Matrix => vec![0, 0, tap * channels + channel, output],
            WeightLayout::RowPadded => vec![0, 0, r * 32 * block_h as i64 + s * channels + channel, output],
            WeightLayout::BlockSharded => {
                let (run, width) =
                    (channels / in_splits as i64, up(outputs, out_channels_multiple) / out_splits as i64);
                let row = match full_inner {
                    true => channel / run * up(rows * cols * run, 32) + tap * run,
                    false => (channel / run * rows + r) * up(cols * run, 32) + s * run,
                };
                vec![0, 0, row + channel % run, output / width * up(width, 32) + output % width]
            }
        }
    }

    /// Checks a prepared weight that holds these output channels.
    fn check(&self, rng: &mut Rng, weight: &[f32], prepared: &Tensor, outputs: &[i64]) {
        let input = random_floats(rng, &[self.groups * self.group_channels, self.taps()]);
        let (values, channels) = (floats(prepared), self.merged() * self.group_channels);
        let mut nonzero = 0;
        for (local, &output) in outputs.iter().enumerate() {
            let first_channel = output / self.group_outputs / self.merged() * channels;
            let terms = indices(&[channels, self.taps()]).map(|index| {
                let value = values[flat(
                    &self.place(outputs.len() as i64, local as i64, index[0], index[1]),
                    prepared.desc().shape(),
                )];
                nonzero += usize::from(value != 0.0);
                value * input[((first_channel + index[0]) * self.taps() + index[1]) as usize]
            });
            assert_eq!(terms.sum::<f32>(), self.direct(weight, &input, output), "output {output} of {self:?}");
        }
        let repeats = self.repeats() as usize;
        assert_eq!(values.iter().filter(|&&value| value != 0.0).count(), nonzero * repeats, "padding of {self:?}");
    }
}

#[test]
fn prepared_weights_give_the_same_convolution() {
    for_seeds(700, |rng| {
        let case = Case::random(rng, false);
        let (values, weight) = case.weight(rng);
        let prepared = conv::prepare_weights(&weight, case.groups, &case.options, Destination::Fresh).unwrap();
        assert_eq!(&conv::describe_weights(weight.desc(), case.groups, &case.options).unwrap(), prepared.desc());
        case.check(rng, &values, &prepared, &(0..case.outputs()).collect::<Vec<_>>());

        let mut reused = vec![0xA5u8; prepared.byte_size()];
        // SAFETY: `reused` outlives the call, whose tensor is dropped at once.
        let buffer = unsafe { CallerBuffer::new(reused.as_mut_ptr(), reused.len()) };
        conv::prepare_weights(&weight, case.groups, &case.options, Destination::Buffer(buffer)).unwrap();
        assert!(reused == prepared.bytes(), "{case:?}");
        if let WeightLayout::Blocked(tag) = case.options.layout {
            let like = Options { arrangement: Arrangement::Blocked(tag.blocking), ..Options::like(prepared.desc()) };
            let padded = convert::convert(&converted(&prepared, DType::FLOAT32, None), &like, Destination::Fresh);
            assert!(padded.unwrap().bytes() == reused, "padding of {case:?}");
        }
    });
}

#[test]
fn global_groups_give_each_device_its_own_outputs() {
    for_seeds(120, |rng| {
        let case = Case::random(rng, true);
        let (values, weight) = case.weight(rng);
        let dim = if case.options.order == Order::Hwio { weight.desc().rank() - 1 } else { 0 };
        let sharding = random_sharding(rng, &[dim]);
        let spread = MeshTensor::distribute(&weight, sharding.clone()).unwrap();
        let prepared =
            conv::prepare_mesh_weights(&spread, case.groups, &case.options, GroupScope::Global, Destination::Fresh)
                .unwrap();
        for (device, shard) in prepared.present() {
            case.check(rng, &values, shard, &chunk(&sharding, device, dim, case.outputs()));
        }
        let is_dense = matches!(case.options.layout, WeightLayout::Dense | WeightLayout::Blocked(_));
        let stays_sharded = is_dense && case.options.in_channels_multiple == 1;
        let due = sharding.with_shards_as(if stays_sharded { Placement::Shard(0) } else { Placement::PerDevice });
        assert_eq!(prepared.sharding().placements(), due.placements());
    });
}

#[test]
fn a_layout_that_keeps_groups_apart_is_sharded_over_whole_groups() {
    let rng = &mut Rng::with_seed(0);
    let weight = from_floats(&[18, 5, 3, 3], &random_floats(rng, &[18, 5, 3, 3]));
    let options = WeightOptions::of(WeightLayout::Blocked(Tag::parse("gOIhw8i8o").unwrap()));
    let prepare = |devices: i64| {
        let sharding = Sharding::new(Arc::new(Mesh::new(&[devices], None).unwrap()), vec![Placement::Shard(0)]);
        let spread = MeshTensor::distribute(&weight, sharding.unwrap()).unwrap();
        conv::prepare_mesh_weights(&spread, 6, &options, GroupScope::Global, Destination::Fresh)
    };
    let gathered = prepare(3).unwrap().gather(&Options::default(), Destination::Fresh).unwrap();
    assert_eq!((gathered.desc().shape(), floats(&gathered)), (&[6, 3, 5, 3, 3][..], floats(&weight)));
    assert_eq!(prepare(7).unwrap().shards()[6].as_ref().unwrap().desc().shape(), [0, 3, 5, 3, 3]);
    assert!(prepare(4).err().unwrap().to_string().contains("whole groups of 3"));
}

#[test]
fn each_shard_is_a_convolution_of_its_own() {
    for_seeds(30, |rng| {
        let case = Case::random(rng, false);
        let sharding = random_sharding(rng, &[0]).with_shards_as(Placement::PerDevice);
        let devices = 0..sharding.mesh().device_count();
        let weights: Vec<_> = devices
            .clone()
            .map(|_| case.weight(rng))
            .map(|(values, tensor)| (values, converted(&tensor, DType::INT8, None)))
            .collect();
        let held = |device: usize| device == 0 || device % 3 != 1;
        let shards =
            devices.map(|device| held(device).then(|| weights[sharding.first_replica(device)].1.clone())).collect();
        let spread = MeshTensor::new(sharding.clone(), shards, None).unwrap();
        let prepared =
            conv::prepare_mesh_weights(&spread, case.groups, &case.options, GroupScope::PerShard, Destination::Fresh)
                .unwrap();
        for (device, shard) in prepared.shards().iter().enumerate().take(5) {
            assert_eq!(shard.is_some(), held(device));
            let values = &weights[sharding.first_replica(device)].0;
            shard.iter().for_each(|shard| case.check(rng, values, shard, &(0..case.outputs()).collect::<Vec<_>>()));
        }
    });
}

/// Whole faces are packed straight from the source, in its order.
#[test]
fn block_floats_are_those_of_the_plain_matrix() {
    let kernels: [&[i64]; 5] = [&[1, 1], &[3, 3], &[4, 4], &[2, 24], &[32, 32]];
    for_seeds(60, |rng| {
        let kernel = pick(rng, &kernels);
        let channels = if kernel[0] == 32 { 3 } else { pick(rng, &[3, 16, 48, 80]) };
        let (groups, outputs) = (rng.i64(1..=2), pick(rng, &[32, 40, 64]));
        let shape = [groups * outputs, channels, kernel[0], kernel[1]];
        let values: Vec<_> = (0..shape.iter().product()).map(|_| (rng.f32() - 0.5) * rng.f32().powi(8)).collect();
        let weight = converted(&from_floats(&shape, &values), pick(rng, &[DType::FLOAT32, DType::BFLOAT16]), None);
        let (packed, transposed) = (pick(rng, &[DType::BFLOAT8_B, DType::BFLOAT4_B]), rng.u8(..4) == 0);
        let fold = pick(rng, &[[1, 1], [2, 2]]);
        let [ours, plain] = [packed, DType::FLOAT32].map(|dtype| {
            let options = WeightOptions { dtype: Some(dtype), transposed, fold, ..WeightOptions::default() };
            conv::prepare_weights(&weight, groups, &options, Destination::Fresh).unwrap()
        });
        let due = convert::convert(&plain, &Options::like(ours.desc()), Destination::Fresh).unwrap();
        assert!(ours.bytes() == due.bytes(), "{shape:?} in {groups} groups to {packed}");
    });
}

#[test]
fn a_kernel_too_long_for_one_panel_is_split() {
    let rng = &mut Rng::with_seed(0);
    let options = WeightOptions { dtype: Some(DType::FLOAT32), transposed: true, ..WeightOptions::default() };
    let case = Case { groups: 2, group_outputs: 17, group_channels: 9, kernel: vec![333], options };
    let (values, weight) = case.weight(rng);
    let prepared = conv::prepare_weights(&weight, 2, &options, Destination::Fresh).unwrap();
    case.check(rng, &values, &prepared, &(0..34).collect::<Vec<_>>());
}
