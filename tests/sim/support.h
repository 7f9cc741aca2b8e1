// These tests are C++17, as kernels are.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <functional>
#include <numeric>
#include <vector>

#include "kernel_operator.h"
#include "tikicpulib.h"

using namespace AscendC;
using sim::Rule;
using testing::Each;
using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::IsNan;

inline constexpr float kInf = INFINITY;

/// An RAII wrapper for GmAlloc memory.
template <class T>
class GlobalBuffer {
 public:
  explicit GlobalBuffer(std::size_t count)
      : data_(static_cast<T*>(GmAlloc(count * sizeof(T)))), count_(count) {}
  explicit GlobalBuffer(const std::vector<T>& values) : GlobalBuffer(values.size()) {
    std::copy(values.begin(), values.end(), data_);
  }
  GlobalBuffer(const GlobalBuffer&) = delete;
  GlobalBuffer& operator=(const GlobalBuffer&) = delete;
  ~GlobalBuffer() { GmFree(data_); }  // NOLINT(bugprone-exception-escape): an error should abort.

  GM_ADDR get_address() const { return reinterpret_cast<GM_ADDR>(data_); }
  std::vector<T> get_values() const { return {data_, data_ + count_}; }
  GlobalTensor<T> get_tensor() const {
    GlobalTensor<T> view;
    view.SetGlobalBuffer(data_, count_);
    return view;
  }
  GlobalTensor<T> operator[](std::uint64_t first) const { return get_tensor()[first]; }

 private:
  T* data_;
  std::size_t count_;
};

template <class T = float>
std::vector<T> make_sequence(std::size_t count, int first = 0) {
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(first++);
  return values;
}

/// A TPipe that allocates each tensor in a new TBuf.
struct TestPipe : TPipe {
  template <class T = float>
  LocalTensor<T> allocate_uninitialized(std::uint32_t count, TILEWISE_SIM_LOCATION) {
    TBuf<> buffer;
    InitBuffer(buffer, count * sizeof(T), location);
    return buffer.Get<T>();
  }

  template <class T = float>
  LocalTensor<T> make_tensor(const std::vector<T>& values) {
    const LocalTensor<T> tensor = allocate_uninitialized<T>(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) tensor.SetValue(i, values[i]);
    return tensor;
  }
};

template <class Result = double, class T>
std::vector<Result> read_values(const LocalTensor<T>& tensor, std::size_t count) {
  std::vector<Result> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<Result>(tensor.GetValue(i));
  return values;
}

inline sim::Cost run_on_cores(int cores, const std::function<void(TestPipe&)>& kernel,
                              const sim::Options& options = {}) {
  return sim::launch(options, cores, [&] {
    TestPipe pipe;
    kernel(pipe);
  });
}

inline sim::Cost run_on_core(const std::function<void(TestPipe&)>& kernel) {
  return run_on_cores(1, kernel);
}

template <HardEvent Event>
void set_and_wait_flag() {
  const TEventID id = GetTPipePtr()->FetchEventID<Event>();
  SetFlag<Event>(id);
  WaitFlag<Event>(id);
}

inline std::atomic<int> expected_error_line = 0;

/// Marks the line that a report must name.
#define FAULT(...) (expected_error_line = __LINE__, __VA_ARGS__)

/// Runs kernel(pipe, inject_fault) with false, expecting no error, then with true, expecting a
/// violation of `rule` at the FAULT line. Returns the report.
std::string expect_error(Rule rule, const std::function<void(TestPipe&, bool)>& kernel,
                         int cores = 1, const sim::Options& options = {});
