#include "bench/validation.h"

#include <stdexcept>

#include "reference/sweep.h"

namespace tilewise::bench {

using namespace reference;

namespace {

constexpr std::int64_t kSampleSize = 4096;

/// Evenly spaced elements of each view, including the first and the last.
Arrays sample_elements(std::span<const TensorView> views) {
  Arrays samples;
  for (const TensorView& view : views) {
    const Array& sample = samples.emplace_back(view.dtype(), kSampleSize);
    for (std::int64_t i = 0; i < kSampleSize; ++i) {
      std::int64_t index = i * (view.size() - 1) / (kSampleSize - 1);
      std::int64_t offset = 0;
      for (int dim = view.rank(); dim-- > 0;) {
        offset += index % view.shape()[dim] * view.strides()[dim];
        index /= view.shape()[dim];
      }
      sample.set(i, load(view.dtype(), view.data() + offset * size_of(view.dtype())));
    }
  }
  return samples;
}

}  // namespace

void validate_results(const OperatorTestCase& test_case, std::span<const TensorView> views) {
  const Arrays before = sample_elements(views);
  test_case.run(views);
  for (const ErrorStatistics& statistics : test_case.compare(before, sample_elements(views))) {
    if (statistics.failure_count == 0) continue;
    throw std::runtime_error(test_case.label + " disagrees with the float64 reference by " +
                             std::to_string(statistics.max_ulp) + " ULP at " +
                             describe_inputs(test_case, before, statistics.max_index));
  }
}

}  // namespace tilewise::bench
