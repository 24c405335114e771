// tenport/ggml.hpp on small graphs of the real ggml. Four of its functions are wrapped, to stand in for a GPU.
#include <tenport/ggml.hpp>  // First, since it must compile alone.

#include <ggml-cpu.h>
#include <llama.h>

#include <tenport.hpp>

#include "processor.hpp"

#include <cmath>
#include <map>
#include <set>

using namespace tenport;
using Floats = std::vector<float>;
using Bytes = std::vector<uint8_t>;

#define CHECK(condition) \
  if (!(condition)) std::fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), std::exit(1)

static bool is_gpu = false;
static int downloads = 0;

extern "C" {
decltype(ggml_backend_buffer_is_host) __real_ggml_backend_buffer_is_host;
decltype(ggml_backend_tensor_get) __real_ggml_backend_tensor_get;
enum ggml_backend_dev_type __real_ggml_backend_dev_type(ggml_backend_dev_t);
ggml_backend_dev_t __real_ggml_backend_buft_get_device(ggml_backend_buffer_type_t);

bool __wrap_ggml_backend_buffer_is_host(ggml_backend_buffer_t buffer) {
  return !is_gpu && __real_ggml_backend_buffer_is_host(buffer);
}
ggml_backend_dev_t __wrap_ggml_backend_buft_get_device(ggml_backend_buffer_type_t type) {
  return is_gpu ? ggml_backend_reg_dev_get(ggml_backend_cpu_reg(), 0) : __real_ggml_backend_buft_get_device(type);
}
enum ggml_backend_dev_type __wrap_ggml_backend_dev_type(ggml_backend_dev_t device) {
  return is_gpu ? GGML_BACKEND_DEVICE_TYPE_GPU : __real_ggml_backend_dev_type(device);
}
void __wrap_ggml_backend_tensor_get(const ggml_tensor *tensor, void *bytes, size_t offset, size_t size) {
  downloads++, __real_ggml_backend_tensor_get(tensor, bytes, offset, size);
}
}

struct Seen {
  struct Value {
    uint64_t id;
    OperandDetails details;
    std::string name, dtype;
    std::vector<int64_t> shape;
    std::optional<Floats> values;
  };
  std::string name, scope;
  std::map<std::string, double> attributes;
  std::vector<Value> inputs;
  Value output;
};

static Seen::Value look_at(const Op &op, const Operand &operand) {
  const OperandDetails details = OperandDetails::of(operand);
  const Result<Tensor> values = op.fetch(operand);
  CHECK(values.ok() || values.code() == TENPORT_UNAVAILABLE);
  const tenport_desc_t &desc = *operand.desc;
  return {operand.id, details, details.name, DType(desc.dtype).name(), {desc.shape, desc.shape + desc.rank},
          values.ok() ? std::optional(values->to_vector<float>().value()) : std::nullopt};
}

static Floats waves(int64_t count) {
  Floats values(static_cast<size_t>(count));
  for (size_t at = 0; at < values.size(); at++) values[at] = std::sin(0.7f * static_cast<float>(at)) + 0.1f;
  return values;
}

static Floats contents(const ggml_tensor *tensor) {
  const auto *first = static_cast<const float *>(tensor->data);
  return Floats(first, first + ggml_nelements(tensor));
}

/// A scheduler with a trace, and contexts for weights and for one graph.
struct Machine {
  ggml_backend_t cpu = ggml_backend_cpu_init();
  ggml_backend_sched_t scheduler = ggml_backend_sched_new(&cpu, nullptr, 1, 64, false, false);
  ggml_context *weights = ggml_init({1 << 20, nullptr, true}), *nodes = ggml_init({1 << 20, nullptr, true});
  Hooks hooks = Hooks::create();
  GgmlTrace trace{scheduler, hooks};
  ggml_cgraph *graph = nullptr;
  /// What ggml itself decodes from each weight.
  std::map<const ggml_tensor *, Floats> decoded;

  Machine() { ggml_backend_cpu_set_n_threads(cpu, 1); }

  ggml_tensor *weight(ggml_type type, int64_t rows, int64_t cols) {
    ggml_tensor *tensor = ggml_set_name(ggml_new_tensor_2d(weights, type, cols, rows), "weight");
    const auto buffer = ggml_backend_alloc_ctx_tensors_from_buft(weights, ggml_backend_cpu_buffer_type());
    ggml_backend_buffer_set_usage(buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    Floats &values = decoded[tensor] = waves(rows * cols);
    std::vector<char> bytes(ggml_nbytes(tensor));
    ggml_quantize_chunk(type, values.data(), bytes.data(), 0, rows, cols, Floats(values.size(), 1).data());
    if (type != GGML_TYPE_F32) ggml_get_type_traits(type)->to_float(bytes.data(), values.data(), rows * cols);
    ggml_backend_tensor_set(tensor, bytes.data(), 0, bytes.size());
    return tensor;
  }

  ggml_tensor *input(int64_t rows, int64_t cols) {
    ggml_tensor *tensor = ggml_set_name(ggml_new_tensor_2d(nodes, GGML_TYPE_F32, cols, rows), "x");
    return ggml_set_input(tensor), inputs_.emplace_back(tensor);
  }

  void build(std::initializer_list<ggml_tensor *> results) {
    graph = ggml_new_graph_custom(nodes, 64, false);
    for (ggml_tensor *result : results) ggml_build_forward_expand(graph, result);
    CHECK(ggml_backend_sched_alloc_graph(scheduler, graph));
  }

  void run() {
    for (ggml_tensor *x : inputs_) ggml_backend_tensor_set(x, waves(ggml_nelements(x)).data(), 0, ggml_nbytes(x));
    CHECK(ggml_backend_sched_graph_compute(scheduler, graph) == GGML_STATUS_SUCCESS);
  }

  std::vector<Seen> record(tenport_hook_point_t point = TENPORT_HOOK_AFTER_OP) {
    std::vector<Seen> ops;
    const Subscription recording = hooks.subscribe(point, [&](const Op &op) {
      Seen &seen = ops.emplace_back(Seen{op.info().name, op.info().scope, {}, {}, look_at(op, op.outputs()[0])});
      for (const Operand &operand : op.inputs()) seen.inputs.push_back(look_at(op, operand));
      for (const tenport_attribute_t &each : op.attributes()) {
        seen.attributes[each.name] = each.kind == TENPORT_ATTRIBUTE_FLOAT
                                         ? *static_cast<const double *>(each.values)
                                         : static_cast<double>(*static_cast<const int64_t *>(each.values));
      }
    });
    return run(), ops;
  }

 private:
  std::vector<ggml_tensor *> inputs_;
};

static void ops_have_names_attributes_and_dataflow() {
  Machine m;
  ggml_tensor *product = ggml_mul_mat(m.nodes, m.weight(GGML_TYPE_F16, 8, 32), m.input(3, 32));
  ggml_tensor *normed = ggml_rms_norm(m.nodes, ggml_set_name(product, "product"), 0.25f);
  ggml_tensor *result = ggml_cast(m.nodes, ggml_transpose(m.nodes, ggml_silu(m.nodes, normed)), GGML_TYPE_BF16);
  m.build({result});
  const std::vector<Seen> ops = m.record(), before = m.record(TENPORT_HOOK_BEFORE_OP);
  CHECK(ops.size() == 5 && ops[0].name == "MUL_MAT" && ops[0].scope == "product" && ops[2].name == "SILU");
  CHECK(ops[0].inputs[0].name == "weight" && ops[0].inputs[0].dtype == "float16" && ops[4].output.dtype == "bfloat16");
  CHECK(ops[0].inputs[1].values == waves(96) && ops[0].output.shape == std::vector<int64_t>({3, 8}));
  CHECK(ops[1].attributes.at("eps") == 0.25 && ops[4].inputs.size() == 1);
  for (size_t op = 1; op < ops.size(); op++) CHECK(ops[op].inputs[0].id == ops[op - 1].output.id);
  CHECK(ops[3].output.details.is_alias && ops[3].output.details.alias_of == ops[2].output.id);
  CHECK(ops[3].output.values->at(1) == ops[2].output.values->at(8));
  // The allocator lets the norm overwrite the product, which shows its own values only before that.
  CHECK(ops[1].inputs[0].details.direction == TENPORT_DIRECTION_IN_PLACE);
  CHECK(ops[0].inputs[1].details.direction == TENPORT_DIRECTION_PLAIN);
  CHECK(before[1].inputs[0].values == ops[0].output.values && !before[1].output.values);
  // A graph that runs again has the same weights, and new inputs and results.
  CHECK(before[0].inputs[0].id == ops[0].inputs[0].id && before[0].inputs[1].id > ops[4].output.id);
  CHECK(before[0].output.id > ops[4].output.id && before[1].inputs[0].id == before[0].output.id);
}

static void attributes_are_those_of_ggml() {
  Machine m;
  ggml_tensor *positions = ggml_cast(m.nodes, m.input(1, 2), GGML_TYPE_I32);
  ggml_tensor *heads = ggml_reshape_3d(m.nodes, m.input(2, 16), 8, 2, 2);
  ggml_tensor *rotated = ggml_rope_ext(m.nodes, heads, positions, nullptr, 8, 2, 99, 500, 0.5f, 0, 1.5f, 32, 2);
  m.build({ggml_diag_mask_inf(m.nodes, ggml_soft_max_ext(m.nodes, rotated, nullptr, 0.125f, 0), 7)});
  std::map<std::string, std::map<std::string, double>> found;
  for (const Seen &op : m.record()) found[op.name] = op.attributes;
  const std::map<std::string, double> rope = {{"n_dims", 8},        {"mode", 2},         {"n_ctx_orig", 99},
                                              {"freq_base", 500},   {"freq_scale", 0.5}, {"ext_factor", 0},
                                              {"attn_factor", 1.5}, {"beta_fast", 32},   {"beta_slow", 2},
                                              {"sections", 0}};
  CHECK(found["ROPE"] == rope && found["SOFT_MAX"]["scale"] == 0.125 && found["DIAG_MASK_INF"]["op_params"] == 7);
}

static void a_write_through_a_view_names_its_cache() {
  Machine m;
  ggml_tensor *cache = m.weight(GGML_TYPE_F32, 4, 8), *rows = ggml_view_2d(m.nodes, cache, 8, 2, 32, 64);
  m.build({ggml_cpy(m.nodes, m.input(2, 8), rows), ggml_sum(m.nodes, cache)});
  const std::vector<Seen> ops = m.record();
  CHECK(ops[1].name == "CPY" && ops[1].output.details.alias_of == ops[2].inputs[0].id);
  CHECK(ops[1].inputs[1].details.direction == TENPORT_DIRECTION_IN_PLACE && ops[0].attributes.at("offset") == 64);
}

static void weights_keep_their_dtypes() {
  const std::pair<ggml_type, const char *> types[] = {{GGML_TYPE_Q8_0, "q8_0"},     {GGML_TYPE_Q4_K, "q4_k"},
                                                      {GGML_TYPE_Q6_K, "q6_k"},     {GGML_TYPE_MXFP4, "mxfp4"},
                                                      {GGML_TYPE_IQ4_NL, "iq4_nl"}, {GGML_TYPE_Q1_0, nullptr}};
  for (const auto &[type, name] : types) {
    Machine m;
    ggml_tensor *weight = m.weight(type, 2, 512);
    ggml_tensor *halves = ggml_view_2d(m.nodes, weight, 256, 2, weight->nb[1], weight->nb[1] / 2);
    m.build({ggml_mul_mat(m.nodes, halves, m.input(1, 256)), ggml_transpose(m.nodes, halves)});
    const std::vector<Seen> ops = m.record();
    const Seen::Value &whole = ops[0].inputs[0], &part = ops[1].inputs[0];
    CHECK(ops[1].output.values && !ops[2].output.values);
    if (!name) {
      CHECK(whole.details.unknown_shape && !whole.values && !part.values);
      continue;
    }
    CHECK(whole.dtype == name && whole.values == m.decoded[weight] && part.dtype == name);
    CHECK(part.values->size() == 512 && part.values->at(256 + 5) == m.decoded[weight][768 + 5]);
  }
}

static void repacked_weights_are_read_as_they_were_given() {
  const ggml_backend_reg_t backend = ggml_backend_cpu_reg();
  const auto extra_types = reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(
      ggml_backend_reg_get_proc_address(backend, "ggml_backend_dev_get_extra_bufts"));
  const ggml_backend_buffer_type_t repacking = *extra_types(ggml_backend_reg_dev_get(backend, 0));
  CHECK(repacking);
  Machine m;
  Bytes seen;
  const Subscription looking = m.hooks.subscribe(TENPORT_HOOK_BEFORE_OP, [&](const Op &op) {
    const Result<Tensor> values = op.fetch(op.inputs()[0]);
    const auto *first = values.ok() ? static_cast<const uint8_t *>(values->raw_data()) : nullptr;
    seen.assign(first, first + (first ? ggml_nbytes(static_cast<ggml_tensor *>(op.info().runtime_data)->src[0]) : 0));
  });
  llama_context_params params{};
  GgmlTrace trace(params, m.hooks);
  const auto ask = [&](ggml_tensor *weight) { params.cb_eval(ggml_dup(m.nodes, weight), true, &trace); };
  std::set<void *> layouts;
  for (const char *name : {"avx512", "dotprod", "i8mm"}) {
    processor = name;
    for (const ggml_type type : {GGML_TYPE_Q4_0, GGML_TYPE_Q8_0, GGML_TYPE_Q2_K, GGML_TYPE_Q4_K, GGML_TYPE_Q5_K,
                                 GGML_TYPE_Q6_K, GGML_TYPE_IQ4_NL, GGML_TYPE_MXFP4}) {
      for (const int64_t rows : {12, 40}) {
        ggml_tensor *experts = ggml_new_tensor_3d(m.weights, type, 512, rows, 3);
        CHECK(ggml_backend_alloc_ctx_tensors_from_buft(m.weights, repacking));
        if (!experts->extra) continue;
        Bytes given(ggml_nbytes(experts));
        std::generate(given.begin(), given.end(), [] { return static_cast<uint8_t>(std::rand()); });
        ggml_backend_tensor_set(experts, given.data(), 0, given.size());
        ask(experts);
        CHECK(seen == given && std::memcmp(experts->data, given.data(), given.size()) != 0);
        layouts.insert(experts->extra);
        // A part of it, and a layout that a probe does not get, have no values.
        ask(ggml_view_2d(m.nodes, experts, 512, 4, experts->nb[1], 0));
        CHECK(seen.empty());
        experts->extra = experts, ask(experts);
        CHECK(seen.empty());
      }
    }
  }
  CHECK(layouts.size() >= 16);
}

static void replacements_reach_the_next_op_but_no_weight() {
  Machine m;
  ggml_tensor *weight = m.weight(GGML_TYPE_F32, 2, 4), *twice = ggml_scale(m.nodes, m.input(2, 4), 2);
  ggml_tensor *column = ggml_set_name(ggml_view_2d(m.nodes, twice, 1, 2, 16, 4), "column");
  ggml_tensor *sum = ggml_add(m.nodes, twice, ggml_set_name(ggml_reshape_2d(m.nodes, weight, 4, 2), "shown"));
  m.build({column, sum});
  const Subscription replacing = m.hooks.subscribe(TENPORT_HOOK_AFTER_OP, [](const Op &op) {
    const std::string scope = op.info().scope;
    if (scope == "column") op.replace(op.outputs()[0], Tensor::from_values<double>({2, 1}, {70, 80})).check();
    if (scope == "shown") {
      CHECK(op.replace(op.outputs()[0], Tensor::zeros({TENPORT_FLOAT32, {2, 4}})).code() == TENPORT_READ_ONLY);
    }
  });
  m.run();
  Floats expected = waves(8);
  for (size_t at = 0; at < 8; at++) expected[at] += at == 1 ? 70 : at == 5 ? 80 : 2 * expected[at];
  CHECK(contents(sum) == expected && contents(weight) == waves(8));
}

static void a_gpu_is_read_only_when_asked() {
  Machine m;
  ggml_tensor *weight = m.weight(GGML_TYPE_Q8_0, 4, 32);
  ggml_tensor *product = ggml_set_name(ggml_mul_mat(m.nodes, weight, m.input(1, 32)), "product");
  ggml_tensor *copy = ggml_set_name(m.input(1, 4), "GPU0#product#0");
  m.build({product, ggml_neg(m.nodes, copy)});
  const Subscription idle = m.hooks.subscribe(TENPORT_HOOK_AFTER_OP, [](const Op &) {});
  downloads = 0, m.run();
  CHECK(downloads == 0);
  const std::vector<Seen> ops = m.record();
  CHECK(downloads == 5 && ops[0].inputs[0].values == m.decoded[weight] && ops[1].inputs[0].id == ops[0].output.id);
  weight->extra = weight;
  const Subscription reordered = m.hooks.subscribe(TENPORT_HOOK_BEFORE_OP, [&](const Op &op) {
    CHECK(op.fetch(op.inputs()[0]).code() == TENPORT_UNAVAILABLE);
    weight->extra = nullptr;
  });
  m.run();
}

static void a_failed_callback_reaches_the_caller() {
  Machine m;
  m.build({ggml_neg(m.nodes, m.input(1, 4))});
  Subscription failing = m.hooks.subscribe(TENPORT_HOOK_AFTER_OP, [](const Op &) { throw std::runtime_error("stop"); });
  std::string message;
  try {
    m.run();
  } catch (const Error &error) {
    message = error.what();
  }
  CHECK(message.find("stop") != std::string::npos);
  failing = Subscription();
  CHECK(m.record().size() == 1);
}

static void no_node_is_wanted_while_nobody_listens() {
  Machine m;
  ggml_tensor *first = ggml_neg(m.nodes, m.input(1, 4)), *second = ggml_abs(m.nodes, first);
  m.build({second});
  llama_context_params params{};
  GgmlTrace trace(params, m.hooks);
  CHECK(!params.cb_eval(first, true, params.cb_eval_user_data));
  // The first node is now computed together with the second, so it has no values before that one.
  tenport_status_t fetched = TENPORT_OK;
  const Subscription late =
      m.hooks.subscribe(TENPORT_HOOK_BEFORE_OP, [&](const Op &op) { fetched = op.fetch(op.inputs()[0]).code(); });
  CHECK(params.cb_eval(second, true, params.cb_eval_user_data) && fetched == TENPORT_UNAVAILABLE);
}

int main() {
  ggml_log_set([](ggml_log_level, const char *, void *) {}, nullptr);
  ops_have_names_attributes_and_dataflow();
  attributes_are_those_of_ggml();
  a_write_through_a_view_names_its_cache();
  weights_keep_their_dtypes();
  repacked_weights_are_read_as_they_were_given();
  a_failed_callback_reaches_the_caller();
  no_node_is_wanted_while_nobody_listens();
  for (const bool on_gpu : {false, true}) is_gpu = on_gpu, replacements_reach_the_next_op_but_no_weight();
  a_gpu_is_read_only_when_asked();
  std::puts("tenport/ggml.hpp passes");
}
