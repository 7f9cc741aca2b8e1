// Benchmarks of std::pow, call overhead, strided layouts, special values and sparse updates.
#include <cmath>

#include "bench/report.h"
#include "bench/validation.h"
#include "engines/cpu/job.h"
#include "reference/test_case.h"
#include "reference/timing.h"
#include "tilewise/tilewise.h"

namespace tilewise::bench {

using namespace reference;

namespace {

void report_slowdown(Report& report, const char* heading, const std::string& text,
                     std::int64_t size, const TimedFunction& special,
                     const TimedFunction& typical) {
  if (!report.begin_row(heading, text + ' ' + std::to_string(size))) return;
  const auto seconds = time_interleaved({special, typical}, 7);
  std::printf("%7.3f ns/element, %.1f times the typical case\n",
              to_ns_per_element(seconds[0], size), seconds[0] / seconds[1]);
}

}  // namespace

void benchmark_std_pow(Report& report) {
  std::mt19937 rng(1);
  for (const float exponent : {1.7f, -0.75f, 5.0f, 20.0f}) {
    const OperatorTestCase pows = make_test_case("pows", {{"exponent", exponent}});
    if (!report.begin_row("against std::pow", pows.label + " float32 1048576")) continue;
    const Arrays arrays = pows.make_typical_arrays({DType::float32}, kMebi, rng);
    const auto views = make_views(arrays);
    validate_results(pows, views);
    const auto* x = reinterpret_cast<const float*>(arrays[0].address());
    auto* out = reinterpret_cast<float*>(arrays[1].address());
    const auto run_std_pow = [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) out[i] = std::pow(x[i], exponent);
    };
    const auto seconds = time_interleaved(
        {[&] { pows.run(views); }, [&] { parallel_for(num_threads(), kMebi, run_std_pow); }});
    std::printf("%7.3f ns/element against %.3f: %.1f times", to_ns_per_element(seconds[0], kMebi),
                to_ns_per_element(seconds[1], kMebi), seconds[1] / seconds[0]);
    if (std::abs(exponent) <= 8) {
      report.end_row_with_target(seconds[1] >= 10 * seconds[0], "10");
    } else {
      std::puts("");
    }
  }
}

/// The time of a call on std::vectors, minus the time of its kernel.
void benchmark_overhead(Report& report) {
  constexpr int kSize = 1024;
  std::vector<float> a(kSize, 1), b(kSize, 1), c(kSize, 1), d(kSize, 0.01f);
  const auto measure_row = [&]<class F>(const F& function, const typename F::Params& params,
                                        std::initializer_list<float*> operands,
                                        const TimedFunction& call) {
    if (!report.begin_row("overhead", function.name() + std::string(" float32 1024"))) return;
    detail::PerOperand<DType> dtypes{};
    dtypes.fill(DType::float32);
    const cpu::Job job = cpu::make_job(function.get_operator(), &params, dtypes);
    std::vector<std::byte*> data;
    for (float* operand : operands) data.push_back(reinterpret_cast<std::byte*>(operand));
    const auto seconds = time_interleaved(
        {call,
         [&] {
           job.kernel.function({job.kernel.bytecode, job.scalars, data.data(), kSize});
         }},
        51);
    const double overhead_ns = 1e9 * (seconds[0] - seconds[1]);
    std::printf("%7.0f ns/call, %.0f outside the kernel", 1e9 * seconds[0], overhead_ns);
    report.end_row_with_target(overhead_ns < 100, "100");
  };
  const PowsParams power{.exponent = 1.7f};
  const FtrlParams ftrl{.lr = 0.1f};
  measure_row(softshrink, {}, {a.data(), b.data()}, [&] { softshrink(a, {}, b); });
  measure_row(pows, power, {a.data(), b.data()}, [&] { pows(a, power, b); });
  measure_row(asinh_grad, {}, {a.data(), b.data(), c.data()}, [&] { asinh_grad(a, b, c); });
  measure_row(apply_ftrl, ftrl, {a.data(), b.data(), c.data(), d.data(), a.data()},
              [&] { apply_ftrl(a, b, c, d, ftrl); });
}

void benchmark_layouts(Report& report) {
  std::mt19937 rng(1);
  const OperatorTestCase test_case = make_test_case("softshrink", {});
  for (const std::int64_t side : {500, 4096}) {
    const std::int64_t size = side * side;
    const Arrays arrays = test_case.make_typical_arrays({DType::float32}, 2 * size, rng);
    const Array& x = arrays[0];
    const Array& out = arrays[1];
    const TimedFunction typical = [&] { softshrink(x.view({size}), {}, out.view({size})); };
    const auto measure_row = [&](const char* name, const TensorView& view) {
      validate_results(test_case, std::array{view, out.view(view.shape())});
      report_slowdown(
          report, "layouts of softshrink's input", name, size,
          [&] { softshrink(view, {}, out.view(view.shape())); }, typical);
    };
    measure_row("unaligned", x.view({size}, {}, 1));
    measure_row("every other element", x.view({size}, {2}));
    measure_row("reversed", x.view({size}, {-1}, size));
    measure_row("half of long rows", x.view({side, side}, {2 * side, 1}));
    measure_row("16 of 32 columns", x.view({size / 16, 16}, {32, 1}));
    measure_row("2 of 4 columns", x.view({size / 2, 2}, {4, 1}));
    measure_row("transposed", x.view({side, side}, {1, side}));
    measure_row("4 channels last", x.view({4, size / 4}, {1, 4}));
    report_slowdown(
        report, "layouts of softshrink's input", "contiguous, into an allocated result", size,
        [&] { (void)softshrink(x.view({size})); }, typical);
  }
}

void benchmark_special_values(Report& report) {
  std::mt19937 rng(1);
  const OperatorTestCase pows = make_test_case("pows", {{"exponent", 5}});
  const Arrays typical = pows.make_typical_arrays({DType::float32}, kMebi, rng);
  for (const auto& [name, factor] :
       {std::pair{"half zeros", 0.0f}, {"half negative", -1.0f}, {"half subnormal", 1e-39f}}) {
    const Arrays special = typical;
    for (std::int64_t i = 0; i < kMebi; ++i) {
      if (rng() % 2 == 0) special[0].set(i, special[0][i] * factor);
    }
    validate_results(pows, make_views(special));
    report_slowdown(
        report, "inputs of pows 5", name, kMebi, [&] { pows.run(make_views(special)); },
        [&] { pows.run(make_views(typical)); });
  }
}

void benchmark_sparse(Report& report) {
  std::mt19937 rng(1);
  const OperatorTestCase ftrl = make_test_case("apply_ftrl", {{"lr", 0.1f}});
  for (const std::int64_t width : {1, 16}) {
    const Arrays arrays = ftrl.make_typical_arrays({DType::float32}, kMebi * width, rng);
    for (const std::int64_t count : {30, 2000, 100000}) {
      for (const bool is_skewed : {false, true}) {
        if (!report.begin_row("sparse FTRL on 1048576 rows",
                              std::to_string(width) + " wide, " + std::to_string(count) +
                                  (is_skewed ? " Zipf" : " uniform") + " indices")) {
          continue;
        }
        // Each call takes the next batch, as training does, so its rows are not in cache.
        const std::int64_t batch_count = kMebi / count;
        std::vector<std::int64_t> indices(batch_count * count);
        for (std::int64_t& index : indices) {
          const double u = std::uniform_real_distribution<>()(rng);
          index = static_cast<std::int64_t>(is_skewed ? std::pow(kMebi, u) - 1 : u * kMebi);
        }
        std::int64_t batch = 0;
        const auto get_table = [&](int k) { return arrays[k].view({kMebi, width}); };
        const auto seconds = time_interleaved({[&] {
          sparse_apply_ftrl(
              get_table(0), get_table(1), get_table(2), arrays[3].view({count, width}),
              std::span(indices).subspan(batch++ % batch_count * count, count), {.lr = 0.1f});
        }});
        std::printf("%7.1f ns/index\n", to_ns_per_element(seconds[0], count));
      }
    }
  }
}

}  // namespace tilewise::bench
