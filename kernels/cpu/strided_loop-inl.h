// The loop of a kernel that runs short rows, or elements with gaps between them, in place. The four
// vectors of a pack come from four consecutive rows.
#pragma once

#include "kernels/cpu/loop-inl.h"

namespace tilewise::cpu::TILEWISE_ISA {

/// Reaches memory as Whole does. kIsPacked says that `column_stride` is the element's size.
template <bool kIsPacked>
struct Strided {
  std::int64_t column_stride;  // In bytes, like row_stride.
  std::int64_t row_stride;

  template <class T>
  struct Row {
    using Lanes [[gnu::vector_size(kVectorLanes * sizeof(T))]] = T;
  };

  template <class D, class T>
  TILEWISE_INLINE auto load(D d, const T* data, int first, T /*fill*/) const {
    const auto* row =
        advance(reinterpret_cast<const std::byte*>(data), first / kVectorLanes * row_stride);
    if constexpr (kIsPacked) {
      return hn::LoadU(d, reinterpret_cast<const T*>(row));
    } else {
      const auto read = [&](std::size_t lane) {
        T element;
        if (lane > 0 && lane % 2 == 0) row = advance(row, 2 * column_stride);
        __builtin_memcpy(&element, row + (lane % 2 == 0 ? 0 : column_stride), sizeof element);
        return element;
      };
      const auto lanes = [&]<std::size_t... I>(std::index_sequence<I...>) {
        return typename Row<T>::Lanes{read(I)...};
      }
      (std::make_index_sequence<kVectorLanes>());
      return hn::LoadU(d, reinterpret_cast<const T*>(&lanes));
    }
  }

  template <class D, class T>
  TILEWISE_INLINE void store(hn::Vec<D> v, D d, T* data, int first) const {
    if constexpr (hn::MaxLanes(D()) > kVectorLanes) {  // It holds two rows of 16-bit elements.
      const hn::Half<D> half;
      store(hn::LowerHalf(half, v), half, data, first);
      store(hn::UpperHalf(half, v), half, data, first + kVectorLanes);
    } else if constexpr (kIsPacked) {
      auto* row = advance(reinterpret_cast<std::byte*>(data), first / kVectorLanes * row_stride);
      hn::StoreU(v, d, reinterpret_cast<T*>(row));
    } else {
      auto* row = advance(reinterpret_cast<std::byte*>(data), first / kVectorLanes * row_stride);
      typename Row<T>::Lanes lanes;
      hn::StoreU(v, d, reinterpret_cast<T*>(&lanes));
      HWY_UNROLL(16)
      for (int lane = 0; lane < kVectorLanes; ++lane) {
        const T element = lanes[lane];
        if (lane > 0 && lane % 2 == 0) row = advance(row, 2 * column_stride);
        __builtin_memcpy(row + lane % 2 * column_stride, &element, sizeof element);
      }
    }
  }

  /// The empty statement hides the address from the compiler, which would otherwise keep a pointer
  /// for every lane, on the stack.
  template <class Byte>
  TILEWISE_INLINE static Byte* advance(Byte* address, std::int64_t bytes) {
    address += bytes;
    asm volatile("" : "+r"(address));
    return address;
  }
};

template <class T, bool kIsRead, bool kIsPacked>
struct StridedAccess {
  template <class V>
  TILEWISE_INLINE static V read(const std::byte* data, std::int64_t column_stride,
                                std::int64_t row_stride) {
    if constexpr (kIsRead) {
      return load(reinterpret_cast<const T*>(data), Strided<kIsPacked>{column_stride, row_stride});
    } else {
      return 0.0f;
    }
  }

  TILEWISE_INLINE static void write(const Parts<float>& value, std::byte* data,
                                    std::int64_t column_stride, std::int64_t row_stride) {
    store(value, reinterpret_cast<T*>(data), Strided<kIsPacked>{column_stride, row_stride});
  }
};

/// An input of kRandomDType.
template <RandomForm kForm>
struct StridedRandomAccess {
  template <class V>
  TILEWISE_INLINE static V read(const std::byte* data, std::int64_t column_stride,
                                std::int64_t row_stride) {
    const Tag<std::uint32_t> d;
    const auto broadcast = [&](std::uint64_t value) {
      return hn::Set(d, static_cast<std::uint32_t>(value) * ir::kCounterMultiplier);
    };
    const auto first_row = hn::Iota(d, 0) * broadcast(column_stride) +
                           broadcast(reinterpret_cast<std::uintptr_t>(data));
    return hash_counters<kForm>(
        TILEWISE_EACH(Parts<std::uint32_t>, first_row + broadcast(i * row_stride)));
  }
};

template <class Formula, class Indices, class... Accesses>
struct StridedLoop;

template <class Formula, std::size_t... I, class... Accesses>
struct StridedLoop<Formula, std::index_sequence<I...>, Accesses...> {
  using V = typename Formula::V;

  [[gnu::flatten]] static void run(const KernelCall& call) {
    Word scalars[Formula::kScalarWordCount + 1];
    __builtin_memcpy(scalars, call.scalars, Formula::kScalarWordCount * sizeof(Word));
    std::byte* const data[] = {call.data[I]...};
    const std::int64_t column_strides[] = {call.column_strides[I]...};
    const std::int64_t row_strides[] = {call.row_strides[I]...};
    const std::int64_t last_column = call.column_count - kVectorLanes;

    for (std::int64_t row = 0; row < call.row_count; row += kParts) {
      const auto get_address = [&](std::size_t i, std::int64_t column) {
        return data[i] + row * row_strides[i] + column * column_strides[i];
      };
      const auto read = [&](V* values, std::int64_t column) {
        ((values[I] = Accesses::template read<V>(get_address(I, column), column_strides[I],
                                                 row_strides[I])),
         ...);
      };
      const auto update = [&](const V* values, std::int64_t column) {
        const auto write = [&]<std::size_t kOperand>(OperandIndex<kOperand>, const V& value) {
          using Output = std::tuple_element_t<kOperand, std::tuple<Accesses...>>;
          Output::write(value, get_address(kOperand, column), column_strides[kOperand],
                        row_strides[kOperand]);
        };
        if constexpr (requires { Formula::try_compute(values, scalars, write); }) {
          if (Formula::try_compute(values, scalars, write)) return;
        }
        Formula::compute(values, scalars, write);
      };
      // The last vector may overlap the one before it, so it is read before anything is written.
      V last[sizeof...(I)];
      read(last, last_column);
      for (std::int64_t column = 0; column < last_column; column += kVectorLanes) {
        V values[sizeof...(I)];
        read(values, column);
        update(values, column);
      }
      update(last, last_column);
    }
  }
};

template <class Formula, class... Accesses>
inline constexpr KernelFunction kStridedKernel =
    &StridedLoop<Formula, std::index_sequence_for<Accesses...>, Accesses...>::run;

}  // namespace tilewise::cpu::TILEWISE_ISA
