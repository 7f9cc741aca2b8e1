// The high-level math routines.
#pragma once

#include "tilewise/sim/tensor.h"

namespace tilewise::sim::detail {

/// A tensor, or a scalar of the destination's type.
struct MathArgument {
  LocalView tensor;
  bool is_scalar = true;
  double scalar = 0;

  MathArgument() = default;
  template <class T>
  MathArgument(const AscendC::LocalTensor<T>& values)
      : tensor(values.get_view()), is_scalar(false) {}
  MathArgument(double value) : scalar(value) {}
};

struct MathRoutine {
  static constexpr std::int64_t kWholeSource = -1;

  const char* name;  // Selects the function.
  LocalView dst;
  MathArgument arguments[2];
  const LocalView* scratch;  // If null, uses the memory that InitBuffer has not allocated.
  std::int64_t count;
};

void run_math_routine(const MathRoutine& routine, SourceLocation location);
void arange(const LocalView& dst, double first, double step, std::int64_t count,
            SourceLocation location);

}  // namespace tilewise::sim::detail

namespace AscendC {

#define TILEWISE_SIM_UNWRAP(...) __VA_ARGS__
#define TILEWISE_SIM_ROUTINE(Name, parameters, arguments, tail, scratch, count)              \
  template <class T, bool IsReuseSource = false>                                             \
  void Name(const LocalTensor<T>& dst, TILEWISE_SIM_UNWRAP parameters,                       \
            TILEWISE_SIM_UNWRAP tail TILEWISE_SIM_LOCATION) {                                \
    sim::detail::run_math_routine(                                                           \
        {#Name, dst.get_view(), {TILEWISE_SIM_UNWRAP arguments}, scratch, count}, location); \
  }
// With and without scratch, and with and without a count.
#define TILEWISE_SIM_ROUTINES(...)                                                                 \
  TILEWISE_SIM_ROUTINE(__VA_ARGS__, (), nullptr, sim::detail::MathRoutine::kWholeSource)           \
  TILEWISE_SIM_ROUTINE(__VA_ARGS__, (std::uint32_t count, ), nullptr, count)                       \
  TILEWISE_SIM_ROUTINE(__VA_ARGS__, (const LocalTensor<std::uint8_t>& tmp, ), &tmp.get_view(),     \
                       sim::detail::MathRoutine::kWholeSource)                                     \
  TILEWISE_SIM_ROUTINE(__VA_ARGS__, (const LocalTensor<std::uint8_t>& tmp, std::uint32_t count, ), \
                       &tmp.get_view(), count)
#define TILEWISE_SIM_FUNCTION(Name) TILEWISE_SIM_ROUTINES(Name, (const LocalTensor<T>& src), (src))

TILEWISE_SIM_FUNCTION(Floor)
TILEWISE_SIM_FUNCTION(Ceil)
TILEWISE_SIM_FUNCTION(Round)
TILEWISE_SIM_FUNCTION(Trunc)
TILEWISE_SIM_FUNCTION(Sign)
TILEWISE_SIM_FUNCTION(Log)
TILEWISE_SIM_FUNCTION(Log2)
TILEWISE_SIM_FUNCTION(Log10)
TILEWISE_SIM_FUNCTION(Sin)
TILEWISE_SIM_FUNCTION(Cos)
TILEWISE_SIM_FUNCTION(Tan)
TILEWISE_SIM_FUNCTION(Asin)
TILEWISE_SIM_FUNCTION(Acos)
TILEWISE_SIM_FUNCTION(Atan)
TILEWISE_SIM_FUNCTION(Asinh)
TILEWISE_SIM_FUNCTION(Acosh)
TILEWISE_SIM_FUNCTION(Tanh)
TILEWISE_SIM_FUNCTION(Erf)
TILEWISE_SIM_FUNCTION(Sigmoid)
TILEWISE_SIM_ROUTINES(Fmod, (const LocalTensor<T>& a, const LocalTensor<T>& b), (a, b))
TILEWISE_SIM_ROUTINES(Power, (const LocalTensor<T>& a, const LocalTensor<T>& b), (a, b))
TILEWISE_SIM_ROUTINES(Power, (const LocalTensor<T>& a, const T& b), (a, static_cast<double>(b)))
TILEWISE_SIM_ROUTINES(Power, (const T& a, const LocalTensor<T>& b), (static_cast<double>(a), b))

#undef TILEWISE_SIM_UNWRAP
#undef TILEWISE_SIM_ROUTINE
#undef TILEWISE_SIM_ROUTINES
#undef TILEWISE_SIM_FUNCTION

template <class T>
void Arange(const LocalTensor<T>& dst, T first, T step, std::int32_t count, TILEWISE_SIM_LOCATION) {
  sim::detail::arange(dst.get_view(), first, step, count, location);
}

template <class T>
void ArithProgression(const LocalTensor<T>& dst, T first, T step, std::int32_t count,
                      TILEWISE_SIM_LOCATION) {
  Arange(dst, first, step, count, location);
}

}  // namespace AscendC
