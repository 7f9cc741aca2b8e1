// Takes a step of AdaBelief, on the CPU and the Ascend simulator, and checks it in float64.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <exception>
#include <random>
#include <vector>

#include "train_operators.h"

namespace {

using tilewise::Engine;

constexpr int kSize = 5003;

template <class T>
std::vector<T> sample_uniform(float low, float high) {
  static std::mt19937 rng(1);
  std::vector<T> values(kSize);
  for (T& value : values) value = T(std::uniform_real_distribution(low, high)(rng));
  return values;
}

double compute_error(double actual, double exact) {
  return std::isnan(actual) ? INFINITY : std::abs(actual - exact) / std::max(1.0, std::abs(exact));
}

/// The largest error in a step on weights of type T, with float32 state.
template <class T>
double measure_error(const tilewise::Step& step, Engine engine) {
  const auto w0 = sample_uniform<T>(-1, 1), grad = sample_uniform<T>(-1, 1);
  const auto m0 = sample_uniform<float>(-1, 1), s0 = sample_uniform<float>(0, 1);
  auto w = w0;
  auto m = m0, s = s0;
  tilewise::adabelief(w, m, s, grad, {.step = step, .lr = 0.5}, engine);

  double max_error = 0;
  for (int i = 0; i < kSize; ++i) {
    const double g = grad[i];
    const double mean = 0.9 * m0[i] + 0.1 * g;
    const double variance = 0.999 * s0[i] + 0.001 * (g - mean) * (g - mean) + 1e-16;
    const double deviation = std::sqrt(variance / (1 - std::pow(0.999, step.count)));
    const double weight =
        w0[i] - 0.5 * mean / (1 - std::pow(0.9, step.count)) / (deviation + 1e-16);
    max_error = std::max({max_error, compute_error(w[i], weight), compute_error(m[i], mean),
                          compute_error(s[i], variance)});
  }
  return max_error;
}

/// `ulp` is that of T at 1, or 0 for float32, whose results are not rounded again.
template <class T>
bool check_step(Engine engine, double ulp) {
  const bool is_stochastic = engine == Engine::cpu;  // Ascend only rounds to nearest.
  const double error = measure_error<T>({.count = 3, .stochastic_rounding = is_stochastic}, engine);
  std::printf("%s, %s: AdaBelief is within %.1e\n", engine == Engine::cpu ? "cpu" : "ascend-sim",
              to_string(tilewise::dtype_of<T>).c_str(), error);
  return error <= (is_stochastic ? ulp : ulp / 2) + 0x1p-21;
}

}  // namespace

int main() try {
  bool is_correct = true;
  for (const Engine engine : {Engine::cpu, Engine::ascend_sim}) {
    is_correct &= check_step<float>(engine, 0);
    is_correct &= check_step<tilewise::float16>(engine, 0x1p-10);
    is_correct &= check_step<tilewise::bfloat16>(engine, 0x1p-7);
  }
  return is_correct ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
