// Tensors, DLPack, meshes, weights and checkpoints.
#include "suite.hpp"

#include <tenport/dlpack.hpp>
#include <unistd.h>

static void handles_share_and_free() {
  auto memory = std::make_shared<Floats>(6, 1.0f);
  Tensor first = Tensor::wrap({TENPORT_FLOAT32, {2, 3}}, memory->data(), 24, memory);
  Tensor second = first, third = std::move(first);
  CHECK(!first && second.get() == third.get() && memory.use_count() == 2);
  second = Tensor();
  third = third.reshape({6});
  CHECK(third.view_lanes(2)->shape()[0] == 3);
  CHECK(third.view_lanes(4).code() == TENPORT_INVALID_ARGUMENT && tenport::last_errno() == 0);
  CHECK(memory.use_count() == 2);
  tenport_tensor_release(third.detach());
  CHECK(fails(Tensor::wrap({TENPORT_FLOAT32, {7}}, memory->data(), 24, memory), TENPORT_BUFFER_TOO_SMALL, "28"));
  CHECK(memory.use_count() == 1 && first.shape().empty());
  CHECK(fails(Tensor::zeros({TENPORT_INT8, std::vector<int64_t>(65, 1)}), TENPORT_INVALID_ARGUMENT, "65"));
  CHECK(fails(Tensor::from_values<int32_t>({2}, {1, 2, 3}), TENPORT_INVALID_ARGUMENT, "3 entries"));
}

static void typed_access_is_checked() {
  const Tensor tensor = counting({2, 3}), turned = tensor.permute({1, 0});
  tensor.data<float>().value()[0] = 9;
  CHECK(holds(turned, {9, 3, 1, 4, 2, 5}) && turned.strides() == Dims({1, 3}) && turned.dim_order().value()[0] == 1);
  CHECK(fails(tensor.data<int32_t>(), TENPORT_INVALID_ARGUMENT, "holds float32, not int32"));
  CHECK(fails(turned.data<float>(), TENPORT_COPY_REQUIRED, "row-major"));
  const Tensor frozen = tensor.broadcast({1, 2, 3});
  CHECK(fails(frozen.data<float>(), TENPORT_READ_ONLY, "const") && frozen.data<const float>()->size() == 6);
  CHECK(tensor.slice(1, 2, 2, -2)->to_vector<int16_t>().value() == std::vector<int16_t>({2, 9, 5, 3}));
  CHECK(tensor.to_vector<std::complex<float>>().value()[1] == 1.0f && dtype_of<bool> == TENPORT_BOOL);
}

static void lazy_values_are_read_and_have_no_data() {
  ScaleOptions options;
  options.block = {2};
  options.offset = counting({2, 1});
  const Tensor lazy = scaled(counting({2, 3}), counting({2}), options);
  CHECK(lazy.is_lazy() && holds(lazy, {0, 0, 2, 1, 1, 6}) && fails(lazy.data<const float>(), TENPORT_COPY_REQUIRED, ""));
  CHECK(holds(concat({lazy, counting({2, 1})}, 1), {0, 0, 2, 0, 1, 1, 6, 1}) && stack({lazy, lazy}, 2)->rank() == 3);
  CHECK(lazy.convert_lazy({TENPORT_BFLOAT8_B})->padded_shape() == Dims({32, 32}));
  const Tensor vector = Tensor::from_values<float>({2}, {3, 15});
  const Folded folded = fold_batch_norm(lazy, {}, {vector, vector}, 1);
  CHECK(holds(folded.weight, {0, 0, 1, 0.25, 0.25, 1.5}) && holds(folded.bias, {-1.5, -3.75}));
  CHECK(holds(fold_weight_norm(lazy.slice(1, 2, 1, 1), vector, 0), {3, 15}));
  const Quantized own = quantize(lazy, TENPORT_INT8, 0), given = quantize(lazy, TENPORT_INT8, 0, vector);
  CHECK(holds(own.codes, {0, 0, 127, 21, 21, 127}) && holds(own.scale, {2.0f / 127, 6.0f / 127}));
  CHECK(holds(given.codes, {0, 0, 1, 0, 0, 0}) && fails(quantize(lazy, TENPORT_UINT8, -1), TENPORT_UNSUPPORTED, "int8"));
}

static void conversions_agree() {
  const Tensor tensor = counting({2, 3}), tiles = tensor.convert({TENPORT_BFLOAT8_B});
  CHECK(tiles.padded_shape() == Dims({32, 32}) && tiles.strides().empty() && !tiles.minor_to_major());
  CHECK(tensor.describe()->convert({TENPORT_BFLOAT8_B})->byte_size == tiles.view_bytes()->element_count());
  std::vector<uint8_t> bytes(tiles.byte_size());
  tensor.convert_into({TENPORT_BFLOAT8_B}, bytes.data(), bytes.size()).check();
  const Tensor back = Tensor::zeros({TENPORT_INT64, {2, 3}});
  Tensor::wrap(tiles.describe(), bytes.data(), bytes.size())->copy_to(back).check();
  back.data<int64_t>().value()[4] += 2;
  CHECK(back.compare(tensor)->max_abs_index == 4 && back.compare(tensor, {2.0})->mismatch_count == 0);
}

static void dlpack_shares_memory() {
  const Tensor tensor = counting({4});
  CHECK(Tensor::from_dlpack(tensor.to_dlpack().value())->raw_data() == tensor.raw_data());
  CHECK(Tensor::from_dlpack(tensor.to_dlpack_legacy(TENPORT_COPY_ALWAYS).value())->raw_data() != tensor.raw_data());
  CHECK(borrow_dltensor(as_dltensor(tensor), 0, tensor)->raw_data() == tensor.raw_data());
  AllocatorScope scope([](DLTensor *, DLManagedTensorVersioned **, void *, auto) { return -1; });
  ConvertOptions options;
  options.use_allocator = 1;
  CHECK(current_allocator() && fails(tensor.convert(options), TENPORT_OUT_OF_MEMORY, "allocator"));
}

static void mesh_weights_are_prepared_and_saved() {
  const Mesh mesh = Mesh::create({1, 2}, {5, 3});
  CHECK(mesh.device_ids()[mesh.index({0, 1})] == 3 && fails(Mesh::create({2}, {1}), TENPORT_INVALID_ARGUMENT, "ids"));
  const Tensor weight = counting({8, 2, 3, 3}), bias = counting({8});
  CHECK(fails(MeshTensor::distribute(weight, mesh, {shard(0)}), TENPORT_INVALID_ARGUMENT, "placements"));
  const MeshTensor spread = MeshTensor::distribute(weight, mesh, {replicate(), shard(0)});
  CHECK(spread.convert({TENPORT_INT32})->gather()->compare(weight)->mismatch_count == 0);
  CHECK(spread.gather()->compare(weight)->rel_l2_error == 0 && spread.gather()->assert_close(weight).ok());
  CHECK(spread.expected_shards(weight)->shard(1).statistics()->min == 72 && spread.expected_shards(spread).ok());
  CHECK(mesh.place_as_ttnn({1})->device_ids()[0] == 5 && round_as_ttnn(weight, TENPORT_BFLOAT8_B, true)->is_lazy());
  CHECK(tenport::check_unique().ok());
  CHECK(spread.describe()->dims() == weight.shape() && spread.placement(1).kind == TENPORT_PLACEMENT_SHARD);
  const MeshTensor moved = spread.redistribute(mesh, {shard(1, 1), shard(1)}, {3});
  CHECK(fails(spread.redistribute(mesh, {}, {}), TENPORT_INVALID_ARGUMENT, "ids is empty"));
  CHECK(!moved.shard(0) && moved.shard(1).compare(weight.slice(1, 1, 1).value())->mismatch_count == 0);
  CHECK(!MeshTensor::create(mesh, {}, {bias, Tensor()})->shard(1));

  const MeshTensor prepared = prepare_conv_weights(spread, 2, {TENPORT_BFLOAT16});
  const Tensor half = Tensor::zeros(describe_conv_weights(spread.shard(1).describe(), 2, {TENPORT_BFLOAT16}));
  prepare_conv_weights_into(spread.shard(1), 2, {TENPORT_BFLOAT16}, half.raw_data(), half.byte_size()).check();
  CHECK(prepare_conv_bias(bias)->shape() == describe_conv_bias(bias.describe())->dims());

  const std::string path = getenv("TENPORT_TEST_TMPDIR") + ("/wrapper-" + std::to_string(getpid()));
  Checkpoint::save(path, {{"weight", prepared}, {"bias", bias}}, {{"groups", "2"}}).check();
  const Checkpoint checkpoint = Checkpoint::open(path);
  CheckpointOptions opening;
  opening.read_only = opening.as_stored = 1;
  CHECK(checkpoint.config().empty() && tenport_tensor_is_read_only(Checkpoint::open(path, opening)->tensor("bias")->get()));
  CHECK(unlink(path.c_str()) == 0 && checkpoint.metadata().at("groups") == "2");
  CHECK(checkpoint.entries().at(1).mesh_tensor && checkpoint.tensor("bias")->compare(bias)->mismatch_count == 0);
  CHECK(checkpoint.mesh_tensor("weight")->shard(1).compare(half)->mismatch_count == 0);
}

static void a_layer_is_planned() {
  ConvLayer layer;
  layer.in_channels = layer.out_channels = 40;
  layer.input_height = layer.input_width = layer.kernel_height = layer.kernel_width = 3;
  const ConvPlan plan = plan_conv_weights(layer, {}, TENPORT_CHIP_BLACKHOLE);
  CHECK(plan.shape[2] == 360 && prepare_conv_weights(counting({40, 40, 3, 3}), 1, plan.options)->shape()[3] == 64);
  CHECK(fails(plan_conv_bias(layer, {}, TENPORT_CHIP_BLACKHOLE), TENPORT_INVALID_ARGUMENT, "has_bias"));
}

static void blocked_layouts_have_tags() {
  Desc parsed(TENPORT_FLOAT32, {9, 130}), given = parsed;
  parsed.parse_layout("AB4a128b2a").check();
  CHECK(fails(given.set_xla_layout({0}), TENPORT_INVALID_ARGUMENT, "each of 2"));
  given.set_xla_layout({1, 0}, {{8, 128}, {2, 1}}).check();
  CHECK(given.print_layout().value() == "AB4a128b2a" && parsed.print_layout("xla").value() == "{1,0:T(8,128)(2,1)}");
  CHECK(counting({9, 130}).convert({TENPORT_FLOAT32, "{1,0:T(8,128)(2,1)}"})->byte_size() == given.byte_size);
  CHECK(prepare_conv_weights(counting({8, 2, 3, 3}), 2, {TENPORT_BFLOAT16, "gOIhw8i8o"})->shape().size() == 5);
  const Tensor biases = counting({3});
  Packing packing(2);
  packing.bias = biases.get();
  ConvOptions panels(TENPORT_FLOAT32, TENPORT_WEIGHT_XNNPACK);
  panels.packing = &packing;
  CHECK(holds(prepare_conv_weights(counting({3, 2}), 1, panels), {0, 1, 0, 2, 1, 3, 2, 0, 4, 0, 5, 0}));
}

static void tensorbins_are_written_and_read() {
  const std::string path = getenv("TENPORT_TEST_TMPDIR") + ("/wrapper-" + std::to_string(getpid()) + ".tensorbin");
  const Tensor tiles = counting({64, 32}).convert({TENPORT_FLOAT32, TENPORT_LAYOUT_TILE});
  Tensorbin(tiles).set_label({1, 3}).save(path).check();
  const Tensorbin file = Tensorbin::open(path);
  CHECK(unlink(path.c_str()) == 0 && holds(file.tensor, {0, 1, 2}) && file.tensor.byte_size() == tiles.byte_size());
  const Tensorbin::Header header = file.header(file.tensor.describe());
  CHECK(header.file_size == header.bytes.byte_size() + tiles.byte_size());
  CHECK(fails(Tensorbin::open(path), TENPORT_NOT_FOUND, ".tensorbin"));
}

static void ggml_blocks_are_read() {
  // Two blocks with the scales 1 and 2, in which the codes of elements 0 and 16 are 9 and 6.
  uint8_t bytes[36] = {0x00, 0x3C, 0x69};
  bytes[19] = 0x40, bytes[20] = 0x69;
  const Tensor weight = Tensor::wrap({TENPORT_Q4_0, {2, 32}}, bytes, sizeof bytes);
  CHECK(weight.describe()->encoded_block_bytes == 18 && holds(weight.slice(1, 0, 2, 16), {1, -2, 2, -4}));
  CHECK(fails(counting({32}).convert({TENPORT_Q4_0}), TENPORT_UNSUPPORTED, "q4_0 cannot be encoded"));
}

void test_tensors() {
  ggml_blocks_are_read();
  a_layer_is_planned();
  blocked_layouts_have_tags();
  tensorbins_are_written_and_read();
  handles_share_and_free();
  typed_access_is_checked();
  lazy_values_are_read_and_have_no_data();
  conversions_agree();
  dlpack_shares_memory();
  mesh_weights_are_prepared_and_saved();
}
