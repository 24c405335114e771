// Runs one batch through llama.cpp under tenport/ggml.hpp.
//   run_llama MODEL.gguf TOKENS.txt [OPTION=VALUE...]
// dump=FOLDER, or repair=GOLDEN, which prints the live diff as JSON. zero=NAME and repeat=NAME spoil that op's result.
// kv=TYPE, flash=1 and repack=1 choose how llama.cpp computes. rounds=N times decoding with and without the callback.
#include <llama.h>

#include <tenport.hpp>
#include <tenport/ggml.hpp>

#include <chrono>
#include <fstream>
#include <iterator>
#include <map>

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

static void decode(llama_context *context, const std::vector<llama_token> &tokens) {
  llama_batch batch = llama_batch_init(static_cast<int32_t>(tokens.size()), 0, 1);
  for (const llama_token token : tokens) {
    const int at = batch.n_tokens++;
    batch.token[at] = token, batch.pos[at] = at, batch.n_seq_id[at] = 1, batch.seq_id[at][0] = 0, batch.logits[at] = 1;
  }
  llama_memory_clear(llama_get_memory(context), false);
  const int32_t status = llama_decode(context, batch);
  llama_batch_free(batch);
  if (status != 0) throw std::runtime_error("llama_decode failed");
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
  loading.use_extra_bufts = options["repack"] == "1";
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
  const Subscription fault = hooks.subscribe(TENPORT_HOOK_AFTER_OP, [name = options["zero"]](const Op &op) {
    const Operand &output = op.outputs()[0];
    const bool is_chosen = !name.empty() && name == op.info().scope;
    return is_chosen ? op.replace(output, Tensor::zeros({TENPORT_FLOAT32, op.fetch(output)->shape()})) : Status();
  });
  const Subscription repeating = hooks.subscribe(TENPORT_HOOK_AFTER_OP, [name = options["repeat"]](const Op &op) {
    if (name.empty() || name != op.info().scope) return;
    const ggml_tensor &node = *static_cast<ggml_tensor *>(op.info().runtime_data);
    char *last_row = static_cast<char *>(node.data) + ggml_nbytes(&node) - node.nb[1];
    std::memcpy(last_row, last_row - node.nb[1], node.nb[1]);
  });
  // conda-forge's build has no kernels that repack. This marks the weights as such kernels do.
  const Subscription marking = hooks.subscribe(TENPORT_HOOK_BEFORE_OP, [&](const Op &op) {
    ggml_tensor *weight = static_cast<ggml_tensor *>(op.info().runtime_data)->src[0];
    const bool is_weight = op.name() == "MUL_MAT" && !weight->view_src;
    if (loading.use_extra_bufts && is_weight && !weight->extra) weight->extra = weight;
  });
  if (options.count("dump")) {
    const Subscription dump = hooks.subscribe_dump(options["dump"], "*", TENPORT_DUMP_VALUES);
    decode(context, tokens);
  } else {
    DiffOptions repairing;
    repairing.repair = 1;
    const auto [diff, subscription] = Diff::subscribe(hooks, options["repair"], repairing).value();
    decode(context, tokens);
    std::puts(diff.report(TENPORT_REPORT_JSON).value().c_str());
  }
}
