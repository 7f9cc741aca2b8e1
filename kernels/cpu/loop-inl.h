// The loop of every compiled CPU kernel: load, widen, run the formula, round, store.
#pragma once

#include <hwy/cache_control.h>

#include <tuple>

#include "kernels/cpu/kernel.h"
#include "kernels/simd/exp_log-inl.h"
#include "kernels/simd/pow-inl.h"
#include "kernels/simd/sigmoid-inl.h"
#include "kernels/simd/sin_cos-inl.h"
#include "kernels/simd/stochastic-inl.h"
#include "kernels/simd/storage-inl.h"

namespace tilewise::cpu::TILEWISE_ISA {

using namespace simd::TILEWISE_ISA;
using ir::read_scalar;
using ir::Word;

static_assert(kLanes == get_lane_count(Isa::TILEWISE_ISA));

inline constexpr int kCacheLine = 64;

/// How a kernel accesses one operand, whose elements are of type T.
template <class T, bool kIsRead>
struct Access {
  static constexpr std::int64_t kElementSize = sizeof(T);

  template <class V>
  TILEWISE_INLINE static V read(const std::byte* data, std::int64_t index, const std::uint32_t*) {
    if constexpr (kIsRead) {
      return load(reinterpret_cast<const T*>(data) + index, Whole{});
    } else {
      return 0.0f;
    }
  }

  TILEWISE_INLINE static void write(const Parts<float>& value, std::byte* data, std::int64_t index,
                                    bool is_streamed) {
    store(value, reinterpret_cast<T*>(data) + index, Whole{is_streamed && !kIsRead});
  }

  TILEWISE_INLINE static void prefetch(const std::byte* data, std::int64_t index,
                                       std::int64_t distance) {
    if constexpr (kIsRead) {
      // An integer, since a pointer may not be formed past the end of the tensor.
      const auto address = reinterpret_cast<std::uintptr_t>(data) + index * sizeof(T) + distance;
      for (std::size_t line = 0; line < kLanes * sizeof(T); line += kCacheLine) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        __builtin_prefetch(reinterpret_cast<const void*>(address + line));
      }
    }
  }
};

/// An input with one float for each row.
struct RowAccess {
  static constexpr std::int64_t kElementSize = 0;

  template <class V>
  TILEWISE_INLINE static V read(const std::byte* data, std::int64_t, const std::uint32_t*) {
    return *reinterpret_cast<const float*>(data);
  }

  TILEWISE_INLINE static void prefetch(const std::byte*, std::int64_t, std::int64_t) {}
};

/// An input of kRandomDType. Its lanes are in the order of Interleaved, or else consecutive.
template <RandomForm kForm, bool kIsInterleaved>
struct RandomAccess {
  static constexpr std::int64_t kElementSize = 1;

  template <class V>
  TILEWISE_INLINE static V read(const std::byte* data, std::int64_t index,
                                const std::uint32_t* staged_counters) {
    const auto first = static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(data) + index);
    constexpr std::uint32_t kMultiplier = ir::kCounterMultiplier;
    return hash_counters<kForm>(HWY_LIKELY(staged_counters == nullptr)
                                    ? get_lane_offsets() * kMultiplier + first * kMultiplier
                                    : load_counters(staged_counters + first) * kMultiplier);
  }

  TILEWISE_INLINE static void prefetch(const std::byte*, std::int64_t, std::int64_t) {}

 private:
  using D = Tag<std::uint32_t>;

  TILEWISE_INLINE static Bits order_lanes(Bits consecutive) {
    if constexpr (!kIsInterleaved) return consecutive;
    const auto& part = consecutive.part;
    return TILEWISE_EACH(Parts<std::uint32_t>, i % 2 == 0
                                                   ? hn::ConcatEven(D(), part[i + 1], part[i])
                                                   : hn::ConcatOdd(D(), part[i], part[i - 1]));
  }

  TILEWISE_INLINE static Bits get_lane_offsets() {
    return order_lanes(TILEWISE_EACH(Parts<std::uint32_t>, hn::Iota(D(), i * kVectorLanes)));
  }

  TILEWISE_INLINE static Bits load_counters(const std::uint32_t* data) {
    return order_lanes(
        TILEWISE_EACH(Parts<std::uint32_t>, hn::LoadU(D(), data + i * kVectorLanes)));
  }
};

template <std::size_t kOperand>
using OperandIndex = std::integral_constant<std::size_t, kOperand>;

/// Formula is generated. It has the value type V, kScalarWordCount, compute(values, scalars, write)
/// and perhaps try_compute, which gives the same bits or else writes nothing and returns false.
/// Each calls write(OperandIndex, value) for each result.
template <class Formula, class Indices, class... Accesses>
class Loop;

template <class Formula, std::size_t... I, class... Accesses>
class Loop<Formula, std::index_sequence<I...>, Accesses...> {
  using V = typename Formula::V;

  struct Writer {
    std::byte* const* data;
    std::int64_t column;
    bool is_streamed;

    template <std::size_t kOperand>
    TILEWISE_INLINE void operator()(OperandIndex<kOperand>, const V& value) const {
      using Output = std::tuple_element_t<kOperand, std::tuple<Accesses...>>;
      Output::write(value, data[kOperand], column, is_streamed);
    }
  };

 public:
  [[gnu::flatten]] static void run(const KernelCall& call) {
    // Local copies stay in registers, because no store can change them.
    Word scalars[Formula::kScalarWordCount + 1];
    if constexpr (Formula::kScalarWordCount > 0) {
      __builtin_memcpy(scalars, call.scalars, Formula::kScalarWordCount * sizeof(Word));
    }
    std::byte* data[] = {call.data[I]...};
    // Many streams evict each other from the first-level cache. On Zen 3, this gains Adam 4%.
    constexpr int kDistance = sizeof...(I) > 4 ? kPrefetchDistance / 2 : kPrefetchDistance;
    const std::int64_t distances[] = {
        (call.prefetch_distances == nullptr ? kDistance : call.prefetch_distances[I])...};
    const std::int64_t column_count = call.column_count;
    const CachePolicy policy = call.cache_policy;
    const std::uint32_t* const staged_counters = call.staged_counters;

    for (std::int64_t row = 0;;) {
      for (std::int64_t column = 0; column < column_count; column += kLanes) {
        if (policy != CachePolicy::cached) (Accesses::prefetch(data[I], column, distances[I]), ...);
        const V values[] = {Accesses::template read<V>(data[I], column, staged_counters)...};
        const Writer write{data, column, policy == CachePolicy::streamed};
        if constexpr (requires { Formula::try_compute(values, scalars, write); }) {
          if (HWY_UNLIKELY(!Formula::try_compute(values, scalars, write))) {
            run_general_step(call, (data[I] + column * Accesses::kElementSize)...);
          }
        } else {
          Formula::compute(values, scalars, write);
        }
      }
      if (++row == call.row_count) break;
      ((data[I] += call.row_strides[I]), ...);
    }
    if (policy == CachePolicy::streamed) hwy::FlushStream();
  }

 private:
  /// Loads its operands again, so that the loop need not keep them in registers.
  [[gnu::noinline, gnu::flatten]] static void run_general_step(
      const KernelCall& call, std::conditional_t<true, std::byte*, Accesses>... data) {
    const V values[] = {Accesses::template read<V>(data, 0, call.staged_counters)...};
    std::byte* const addresses[] = {data...};
    Formula::compute(values, call.scalars, Writer{addresses, 0, false});
  }
};

template <class Formula, class... Accesses>
inline constexpr KernelFunction kKernel =
    &Loop<Formula, std::index_sequence_for<Accesses...>, Accesses...>::run;

}  // namespace tilewise::cpu::TILEWISE_ISA
