// How errors reach the caller, in each mode.
#include "suite.hpp"

#include <csignal>
#include <sys/wait.h>
#include <type_traits>
#include <unistd.h>

// A header of another minor release must not share its inline code.
#if defined(__cpp_exceptions)
#define IN_RELEASE(major, minor) v##major##_##minor
#else
#define IN_RELEASE(major, minor) v##major##_##minor##_no_exceptions
#endif
#define IN_THIS_RELEASE(major, minor) IN_RELEASE(major, minor)
static_assert(std::is_same_v<Tensor, IN_THIS_RELEASE(TENPORT_VERSION_MAJOR, TENPORT_VERSION_MINOR)::Tensor>);

static void results_hold_a_value_or_an_error() {
  const Result<DType> known = DType::parse("bfloat8_b"), unknown = DType::parse("float33");
  CHECK(known.ok() && known.value() == TENPORT_BFLOAT8_B && known->name() == "bfloat8_b");
  CHECK(fails(unknown, TENPORT_INVALID_ARGUMENT, "float33"));
#if defined(__cpp_exceptions)
  try {
    const DType dtype = unknown;
    CHECK(dtype.bits == 0xff);
  } catch (const Error &error) {
    CHECK(!strcmp(error.status_name(), "TENPORT_INVALID_ARGUMENT") && strstr(error.what(), "float33"));
  }
#else
  int status;
  const pid_t child = fork();
  if (child == 0) _exit(unknown.value().bits);
  CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
#endif
}

static void settings_are_read_and_restored() {
  CHECK(!strcmp(version(), TENPORT_VERSION_STRING) && *isa());
  CHECK(set_thread_count(2).ok() && thread_count() == 2 && !set_thread_count(-1).ok());
  const tenport_device_t cuda{2, 0};
  int stream = 0;
  {
    StreamScope scope(cuda, &stream);
    CHECK(current_stream(cuda) == &stream);
  }
  CHECK(!current_stream(cuda));
}

static void executors_run_and_cancel_calls() {
  const Tensor large = counting({512, 1024});
  size_t tasks = 0;
  const auto serially = [&](size_t count, const std::function<void(size_t)> &task) {
    for (size_t index = 0; index < count; index++, tasks++) task(index);
  };
  CHECK(set_executor({serially, 3}).ok());
  {
    ExecutorScope scope({nullptr, 0, [](double) { return Error(TENPORT_TIMED_OUT, "too slow"); }});
    CHECK(fails(large.to_vector<double>(), TENPORT_TIMED_OUT, "too slow") && tasks == 0);
  }
  CHECK(large.to_vector<double>()->back() == 512 * 1024 - 1 && tasks == 3 && set_executor({}).ok());
}

static void programs_run_on_memory_and_on_tensors() {
  const Program widen = Program::convert({TENPORT_INT8, {2}}, {TENPORT_FLOAT32});
  const int8_t narrow[] = {-3, 4};
  Floats wide(2);
  CHECK(widen.run(narrow, 2, wide.data(), 8).ok() && wide == Floats({-3, 4}) && strstr(widen.explain(), "gather"));
  const Program merge = Program::conv_weights({TENPORT_FLOAT32, {2, 1, 1}}, 2, {TENPORT_FLOAT32, TENPORT_WEIGHT_DENSE});
  CHECK(holds(merge.run(counting({2, 1, 1})), {0, 0, 0, 1}) && merge.describe()->byte_size == 16);
}

static void functions_are_called() {
  const tenport_function_t transpose = [](void *, const tenport_tensor_t *const *in, size_t, tenport_tensor_t **out,
                                          size_t) {
    return guard([&] {
      Result<Tensor> turned = Tensor::share(in[0]).permute({1, 0});
      if (turned.ok()) out[0] = turned->detach();
      return turned;
    });
  };
  CHECK(holds(call_function(transpose, nullptr, {counting({2, 2})}, 1).value()[0], {0, 2, 1, 3}));
  CHECK(fails(call_function(transpose, nullptr, {counting({2})}, 1), TENPORT_INVALID_ARGUMENT, "order"));
}

int main() {
  results_hold_a_value_or_an_error();
  settings_are_read_and_restored();
  executors_run_and_cancel_calls();
  programs_run_on_memory_and_on_tensors();
  functions_are_called();
  test_tensors();
  test_devices();
  test_hooks();
}
