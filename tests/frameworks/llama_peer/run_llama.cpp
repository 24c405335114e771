// Runs one batch through llama.cpp under tenport/ggml.hpp.
//   run_llama MODEL.gguf TOKENS.txt [OPTION=VALUE...]
// dump=FOLDER writes a dump, and live=GOLDEN or repair=GOLDEN prints the live diff as JSON.
// kv=TYPE, flash=1 and repack=PROCESSOR choose how llama.cpp computes. spoil=HOW:OP:SCOPE plants a fault in the ops
// that match. steps=N decodes the last tokens one by one.
// rounds=N times decoding with and without the callback.
#include <llama.h>

#include <tenport.hpp>
#include <tenport/ggml.hpp>

#include "processor.hpp"

#include <chrono>
#include <cmath>
#include <fstream>
#include <iterator>
#include <map>
#include <regex>

using namespace tenport;

static ggml_type type_named(const std::string &name) {
  for (ggml_type type : {GGML_TYPE_F32, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0}) {
    if (name == ggml_type_name(type)) return type;
  }
  return GGML_TYPE_F16;
}

static void print_errors(ggml_log_level level, const char *text, void *) {
  if (level == GGML_LOG_LEVEL_ERROR) std::fputs(text, stderr);
}

static void decode_batch(llama_context *context, const std::vector<llama_token> &tokens, size_t begin, size_t end) {
  llama_batch batch = llama_batch_init(static_cast<int32_t>(tokens.size()), 0, 1);
  for (size_t place = begin; place < end; place++) {
    const int at = batch.n_tokens++;
    batch.token[at] = tokens[place], batch.pos[at] = static_cast<llama_pos>(place);
    batch.n_seq_id[at] = 1, batch.seq_id[at][0] = 0, batch.logits[at] = 1;
  }
  const int32_t status = llama_decode(context, batch);
  llama_batch_free(batch);
  if (status != 0) throw std::runtime_error("llama_decode failed");
}

static void decode(llama_context *context, const std::vector<llama_token> &tokens, size_t steps = 0) {
  llama_memory_clear(llama_get_memory(context), false);
  decode_batch(context, tokens, 0, tokens.size() - steps);
  for (size_t at = tokens.size() - steps; at < tokens.size(); at++) decode_batch(context, tokens, at, at + 1);
}

/// The graph asks a sound kernel for the wrong thing.
static void spoil_call(const std::string &how, ggml_tensor &node) {
  if (how == "geglu") node.op_params[0] = GGML_GLU_OP_GEGLU;
  if (how == "ascending") node.op_params[0] = GGML_SORT_ORDER_ASC;
  if (how == "sharpen") {
    float scale;
    std::memcpy(&scale, node.op_params, sizeof scale);
    scale *= 1.1f;
    std::memcpy(node.op_params, &scale, sizeof scale);
  }
  if (how == "window") {
    const ggml_tensor &mask = *node.src[node.op == GGML_OP_SOFT_MAX ? 1 : 3];
    const float least = -INFINITY;
    const ggml_fp16_t half = ggml_fp32_to_fp16(least);
    // The last token no longer sees the five after the first.
    char *row = static_cast<char *>(mask.data) + static_cast<size_t>(mask.ne[1] - 1) * mask.nb[1];
    const void *value = mask.type == GGML_TYPE_F16 ? static_cast<const void *>(&half) : &least;
    for (size_t cell = 1; cell < 6; cell++) std::memcpy(row + cell * mask.nb[0], value, mask.nb[0]);
  }
}

/// A kernel is wrong.
static void spoil_result(const std::string &how, ggml_tensor &node) {
  float *first = static_cast<float *>(node.data), *end = first + ggml_nelements(&node), *last_row = end - node.ne[0];
  if (how == "zero") std::fill(first, end, 0.0f);
  if (how == "amplify") std::for_each(first, end, [](float &value) { value *= 1.2f; });
  if (how == "repeat") std::copy(last_row - node.ne[0], last_row, last_row);
}

static void time_one_token(llama_context *plain, llama_context *traced, int rounds) {
  std::vector<double> times[2];
  for (int round = 0; round < 2 * rounds; round++) {
    const auto start = std::chrono::steady_clock::now();
    decode(round % 2 ? traced : plain, {1});
    const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
    times[round % 2].push_back(taken.count());
  }
  for (auto &each : times) std::sort(each.begin(), each.end());
  std::printf("a token takes %.3f ms, and %.3f ms with the callback\n", times[0][rounds / 2], times[1][rounds / 2]);
}

int main(int count, char **arguments) {
  if (count < 3) return 2;
  std::map<std::string, std::string> options;
  for (const std::string option : std::vector<const char *>(arguments + 3, arguments + count)) {
    options[option.substr(0, option.find('='))] = option.substr(option.find('=') + 1);
  }
  std::ifstream file(arguments[2]);
  const std::vector<llama_token> tokens(std::istream_iterator<llama_token>(file), {});

  llama_log_set(print_errors, nullptr);
  llama_backend_init();
  llama_model_params loading = llama_model_default_params();
  processor = options["repack"];
  llama_model *model = llama_model_load_from_file(arguments[1], loading);
  if (!model) return 2;
  llama_context_params plain = llama_context_default_params();
  plain.n_ctx = 256, plain.n_threads = plain.n_threads_batch = 1;
  plain.flash_attn_type = options["flash"] == "1" ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  plain.type_k = plain.type_v = type_named(options["kv"]);

  llama_context_params traced = plain;
  GgmlTrace trace(traced);
  llama_context *context = llama_init_from_model(model, traced);
  if (!context) return 2;
  if (options.count("rounds")) {
    return time_one_token(llama_init_from_model(model, plain), context, std::stoi(options["rounds"])), 0;
  }

  const Hooks hooks = Hooks::global();
  const std::string spoil = options["spoil"], how = spoil.substr(0, spoil.find(':'));
  const std::regex chosen(spoil.substr(spoil.find(':') + 1));
  const auto on_chosen = [&](tenport_hook_point_t point, void (*change)(const std::string &, ggml_tensor &)) {
    return hooks.subscribe(point, [&, change](const Op &op) {
      ggml_tensor &node = *static_cast<ggml_tensor *>(op.info().runtime_data);
      if (std::regex_match(std::string(op.name()) + ":" + node.name, chosen)) change(how, node);
    });
  };
  const Subscription before = on_chosen(TENPORT_HOOK_BEFORE_OP, spoil_call);
  const Subscription after = on_chosen(TENPORT_HOOK_AFTER_OP, spoil_result);
  const size_t steps = options.count("steps") ? std::stoul(options["steps"]) : 0;
  if (options.count("dump")) {
    const Subscription dump = hooks.subscribe_dump(options["dump"], "*", TENPORT_DUMP_VALUES);
    decode(context, tokens, steps);
  } else {
    DiffOptions live;
    live.repair = options.count("repair") > 0;
    const auto [diff, subscription] = Diff::subscribe(hooks, options[live.repair ? "repair" : "live"], live).value();
    try {
      decode(context, tokens, steps);
    } catch (const Error &error) {
      if (error.status() != TENPORT_MISMATCH) throw;
    }
    std::puts(diff.report(TENPORT_REPORT_JSON).value().c_str());
  }
}
