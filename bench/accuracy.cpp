// Prints the largest error of each operator, and the input that causes it, over a far longer sweep
// than the tests run. An argument selects the test cases whose label contains it.
#include <cstdio>
#include <exception>

#include "reference/sweep.h"
#include "tilewise/runtime.h"

namespace {

using namespace tilewise;
using namespace tilewise::reference;

constexpr std::int64_t kBatchSize = 1 << 16;

/// Returns the number of results that exceed their bound.
std::int64_t measure_errors(const OperatorTestCase& test_case, DTypes dtypes) {
  const int batch_count = dtypes.main == DType::float32 ? 256 : 16;
  std::vector<ErrorStatistics> statistics(test_case.operands.size());
  std::vector<std::string> inputs(statistics.size());
#pragma omp parallel for
  for (int batch = 0; batch < batch_count; ++batch) {
    std::mt19937 rng(batch);
    const Arrays before = make_sweep_arrays(test_case, dtypes, kBatchSize, rng);
    const std::vector<ErrorStatistics> batch_statistics =
        test_case.compare(before, run_contiguous(test_case, before));
#pragma omp critical
    for (std::size_t k = 0; k < statistics.size(); ++k) {
      statistics[k].failure_count += batch_statistics[k].failure_count;
      if (batch_statistics[k].max_ulp <= statistics[k].max_ulp) continue;
      statistics[k].max_ulp = batch_statistics[k].max_ulp;
      inputs[k] = describe_inputs(test_case, before, batch_statistics[k].max_index);
    }
  }
  std::int64_t failure_count = 0;
  for (std::size_t k = 0; k < statistics.size(); ++k) {
    if (!is_written(test_case.operands[k].role)) continue;
    std::printf("%-24s %-28s %-6s %6.3f ULP  %s%s\n", test_case.label.c_str(),
                to_string(dtypes).c_str(), test_case.operands[k].name, statistics[k].max_ulp,
                inputs[k].c_str(), statistics[k].failure_count > 0 ? "  OUT OF BOUNDS" : "");
    failure_count += statistics[k].failure_count;
  }
  return failure_count;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 2 && argv[2] == std::string_view("ascend-sim")) engine = Engine::ascend_sim;
  std::printf("%s\n",
              engine == Engine::cpu ? std::string(to_string(instruction_set())).c_str() : argv[2]);
  std::int64_t failure_count = 0;
  for (const OperatorTestCase& test_case : list_all_test_cases()) {
    if (argc > 1 && test_case.label.find(argv[1]) == std::string::npos) continue;
    for (const DTypes dtypes : test_case.list_dtype_combinations())
      failure_count += measure_errors(test_case, dtypes);
  }
  return failure_count == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
