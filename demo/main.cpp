// Runs every operator, then trains a sparse model.
#include <algorithm>
#include <cstdio>
#include <exception>
#include <numeric>

#include "demo/logistic.h"
#include "reference/test_case.h"
#include "reference/timing.h"
#include "tilewise/tilewise.h"

namespace {

using namespace tilewise;
using namespace tilewise::reference;

constexpr std::int64_t kElementCount = 1'000'000;

void print_operator_row(const OperatorTestCase& test_case, DType dtype) {
  std::mt19937 rng(1);
  const Arrays before = test_case.make_typical_arrays({dtype}, kElementCount, rng);
  const Arrays after = run_contiguous(test_case, before);
  double error = 0;
  for (const ErrorStatistics& operand : test_case.compare(before, after))
    error = std::max(error, operand.max_ulp);

  const auto views = test_case.make_call_views(after);
  const double seconds = time_interleaved({[&] { test_case.run(views); }})[0];
  std::printf("%-24s %-9s %7.1f %10.2f\n", test_case.label.c_str(), to_string(dtype).c_str(),
              1e-9 * static_cast<double>(kElementCount * test_case.count_bytes_per_element(dtype)) /
                  seconds,
              error);
}

/// A sparse step that indexes every row once, and so equals the dense step.
OperatorTestCase make_sparse_ftrl_case(const std::vector<std::int64_t>& rows) {
  constexpr FtrlParams kParams{.lr = 0.1f};
  OperatorTestCase sparse = make_test_case("apply_ftrl", {{"lr", kParams.lr}});
  sparse.label = "sparse_apply_ftrl -0.5";
  sparse.run = [&rows, kParams](std::span<const TensorView> views) {
    const TensorView& out = views[4];
    if (out.data() != views[0].data()) {
      std::copy_n(views[0].data(), out.size() * size_of(out.dtype()), out.data());
    }
    sparse_apply_ftrl(out, views[1], views[2], views[3], rows, kParams);
  };
  return sparse;
}

void print_operator_table() {
  std::printf("instruction set: %s\nthreads: %d\n\n",
              std::string(to_string(instruction_set())).c_str(), num_threads());
  std::printf("%-24s %-9s %7s %10s\n", "1,000,000 elements", "type", "GB/s", "error/ULP");
  std::vector<std::int64_t> rows(kElementCount);
  std::iota(rows.begin(), rows.end(), 0);
  std::vector<OperatorTestCase> test_cases = list_benchmark_cases();
  test_cases.push_back(make_sparse_ftrl_case(rows));
  for (const OperatorTestCase& test_case : test_cases) {
    for (const DType dtype : kFloatDTypes) print_operator_row(test_case, dtype);
  }
  std::puts("The error is the largest against float64. FTRL's is in ULP of its summed terms.");
}

void print_training_summary(const demo::LogisticModel& model, const demo::Dataset& train,
                            const demo::Dataset& test, const char* source) {
  std::printf("\nLogistic regression with sparse FTRL on %s\n", source);
  std::printf("examples: %zu to train, %zu to test\n", train.size(), test.size());
  const auto weights = model.get_weights();
  const auto zero_count = std::count(weights.begin(), weights.end(), 0.0f);
  std::printf("test accuracy: %.4f\n", model.compute_accuracy(test));
  std::printf("zero weights: %.4f (%td of %zu)\n",
              static_cast<double>(zero_count) / static_cast<double>(weights.size()), zero_count,
              weights.size());
}

}  // namespace

int main(int argc, char** argv) try {
  const bool has_files = argc == 3;
  if (!has_files && argc != 1) {
    std::fputs("Expected two LIBSVM files, TRAIN and TEST, or no arguments.\n", stderr);
    return 2;
  }
  demo::Labels labels;
  const demo::Dataset train =
      has_files ? demo::read_libsvm(argv[1], labels) : demo::generate_dataset(20000, 1);
  const demo::Dataset test =
      has_files ? demo::read_libsvm(argv[2], labels) : demo::generate_dataset(5000, 2);
  const demo::LogisticModel model(train);
  print_operator_table();
  print_training_summary(model, train, test, has_files ? argv[1] : "generated data");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
