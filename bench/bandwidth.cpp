// Each operator against the bandwidth baseline, a stream loop over the same arrays.
#include <cstring>

#include "bench/report.h"
#include "bench/stream_loop.h"
#include "bench/validation.h"
#include "reference/test_case.h"
#include "reference/timing.h"
#include "tilewise/tilewise.h"

namespace tilewise::bench {

using namespace reference;

namespace {

/// Every variant of the stream loop. The fastest is the bandwidth baseline.
std::vector<TimedFunction> make_stream_loops(const Streams& streams, std::int64_t bytes) {
  std::vector<TimedFunction> loops;
  const auto add = [&](int thread_count, LoopVariant variant) {
    loops.emplace_back([=] { run_stream_loop(streams, bytes, thread_count, variant); });
  };
  add(num_threads(), {false, false});
  if (bytes < kMebi) {
    add(1, {false, false});
  } else {
    for (const LoopVariant variant : {LoopVariant{true, false}, {false, true}, {true, true}}) {
      add(num_threads(), variant);
    }
  }
  return loops;
}

/// Returns the fraction of the baseline bandwidth.
double measure_dense_row(const OperatorTestCase& test_case, DType dtype, std::int64_t size) {
  std::mt19937 rng(1);
  const bool in_place = test_case.operands[0].role == Role::variable;
  Arrays arrays = test_case.make_typical_arrays({dtype}, size, rng);
  if (in_place) arrays.pop_back();
  std::vector<TensorView> views = make_views(arrays);
  if (in_place) views.push_back(views.front());
  validate_results(test_case, views);

  Streams streams{{}, static_cast<int>(arrays.size()), in_place};
  for (int k = 0; k < streams.count; ++k) streams.data[k] = arrays[k].address();
  std::vector<TimedFunction> functions = make_stream_loops(streams, arrays[0].bytes());
  functions.emplace_back([&] { test_case.run(views); });
  // The stream loop uses the operator's arrays, and overwrites those that are updated in place.
  const Arrays initial = in_place ? arrays : Arrays();
  const auto seconds = time_interleaved(functions, size > kMebi ? 7 : 11, [&] {
    for (std::size_t k = 0; k + 1 < initial.size(); ++k) {
      std::memcpy(arrays[k].address(), initial[k].address(), initial[k].bytes());
    }
  });

  const double actual = seconds.back();
  const double baseline = *std::min_element(seconds.begin(), seconds.end() - 1);
  const double gigabytes =
      1e-9 * static_cast<double>(size * test_case.count_bytes_per_element(dtype));
  std::printf("%7.3f ns/element %7.1f GB/s, baseline %7.1f: %4.0f%%",
              to_ns_per_element(actual, size), gigabytes / actual, gigabytes / baseline,
              100 * baseline / actual);
  return baseline / actual;
}

}  // namespace

void benchmark_bandwidth(Report& report) {
  for (const OperatorTestCase& test_case : list_benchmark_cases()) {
    const bool in_place = test_case.operands[0].role == Role::variable;
    const std::int64_t max_size = (in_place ? 32 : 64) * kMebi;
    for (const DType dtype : kFloatDTypes) {
      for (const std::int64_t size : std::initializer_list<std::int64_t>{
               1024, 5003, 65536, 300007, kMebi, 9999991, max_size}) {
        if (!report.begin_row(
                "dense", test_case.label + ' ' + to_string(dtype) + ' ' + std::to_string(size))) {
          continue;
        }
        const double fraction = measure_dense_row(test_case, dtype, size);
        if (size == max_size &&
            (test_case.label == "softshrink 0.5" || test_case.label == "pows 2" ||
             test_case.label == "apply_ftrl -0.5")) {
          report.end_row_with_target(fraction >= 0.9, "90%");
        } else {
          std::puts("");
        }
      }
    }
  }
}

}  // namespace tilewise::bench
