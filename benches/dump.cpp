// dump RECORDED SCRATCH announces a recorded run's ops to a dump in each mode, beside one write() of as many bytes.
// Neither syncs. Each figure is the median of interleaved rounds.
#include <tenport.hpp>

#include <chrono>
#include <deque>
#include <filesystem>
#include <fstream>

using namespace tenport;
namespace fs = std::filesystem;

namespace {

struct Value {
  Tensor tensor;
  Desc desc;
  std::string name;
  OperandDetails details;
};

struct Recorded {
  std::string name, scope, location, debug_string;
  std::vector<Operand> inputs, outputs;
};

std::deque<Value> values;
std::deque<Recorded> ops;

void record(const Op &op) {
  const tenport_op_info_t &info = op.info();
  Recorded &recorded = ops.emplace_back(Recorded{info.name, info.scope, info.location, info.debug_string, {}, {}});
  for (auto [from, to] : {std::pair(op.inputs(), &recorded.inputs), std::pair(op.outputs(), &recorded.outputs)}) {
    for (const Operand &operand : from) {
      const Result<Tensor> fetched = op.fetch(operand);
      if (!fetched.ok()) continue;
      // A replayed tensor owns its memory, and a snapshot would lose its strides.
      const Tensor tensor = fetched;
      const OperandDetails details = OperandDetails::of(operand);
      Value &value = values.emplace_back(Value{tensor, tensor.describe(), details.name, details});
      value.details.name = value.name.c_str();
      to->push_back({operand.id, &value.desc, nullptr, nullptr, &value, &value.details});
    }
  }
}

void dump(const fs::path &folder, tenport_dump_mode_t mode) {
  const Hooks hooks = Hooks::create();
  const Subscription subscription = hooks.subscribe_dump(folder, "*", mode);
  auto fetch = [](const Operand &operand, Span<Tensor> out) {
    out[0] = static_cast<Value *>(operand.runtime_data)->tensor;
  };
  for (const Recorded &op : ops) {
    OpInfo info(op.name.c_str(), op.inputs, op.outputs);
    info.scope = op.scope.c_str(), info.location = op.location.c_str(), info.debug_string = op.debug_string.c_str();
    hooks.announce(TENPORT_HOOK_AFTER_OP, info, fetch).check();
  }
}

template <class Body>
double milliseconds(Body body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> times) {
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

}  // namespace

int main(int count, char **arguments) {
  if (count != 3) return std::fputs("usage: dump RECORDED SCRATCH\n", stderr), 2;
  const Hooks replayed = Hooks::create();
  const Subscription recorder = replayed.subscribe(TENPORT_HOOK_AFTER_OP, record);
  replayed.replay(arguments[1]).check();

  const fs::path folder = fs::path(arguments[2]) / "timed", plain = fs::path(arguments[2]) / "plain";
  const std::pair<const char *, tenport_dump_mode_t> modes[] = {
      {"values", TENPORT_DUMP_VALUES}, {"outputs", TENPORT_DUMP_OUTPUTS}, {"files", TENPORT_DUMP_FILES}};
  for (const auto &mode : modes) {
    std::vector<double> dumping, writing;
    std::string bytes;
    for (int round = 0; round < 7; round++) {
      dumping.push_back(milliseconds([&] { dump(folder, mode.second); }));
      size_t size = 0;
      for (const auto &file : fs::directory_iterator(folder)) size += file.file_size();
      fs::remove_all(folder);
      bytes.resize(size, 'x');
      writing.push_back(milliseconds([&] {
        if (!std::ofstream(plain).write(bytes.data(), std::streamsize(size)).flush()) std::abort();
      }));
      fs::remove(plain);
    }
    std::printf("  %-8s %5zu ops %8.1f MB  dump %7.1f ms  write %7.1f ms  ratio %.2f\n", mode.first, ops.size(),
                double(bytes.size()) / 1e6, median(dumping), median(writing), median(dumping) / median(writing));
  }
}
