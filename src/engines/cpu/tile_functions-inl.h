// Sums, maxima and broadcasts over a tile.
//
// A float summand passes through at most 11 float additions before it reaches a double. With the
// final rounding, a sum's error is within 12 * 2^-24 of the summed magnitudes.
#pragma once

#include "engines/cpu/tile_functions.h"
#include "kernels/simd/pack-inl.h"

namespace tilewise::cpu {
namespace TILEWISE_ISA {

using namespace simd::TILEWISE_ISA;

inline constexpr std::int64_t kChainLength = 8;

struct SumOperation {
  static constexpr double kIdentity = 0;

  TILEWISE_INLINE static double combine(double a, double b) { return a + b; }

  template <class V>
  TILEWISE_INLINE static V combine(V a, V b) {
    return hn::Add(a, b);
  }

  template <class V>
  TILEWISE_INLINE static double reduce_lanes(V v) {
    return hn::ReduceSum(hn::DFromV<V>(), v);
  }
};

struct SumOfSquaresOperation : SumOperation {};

struct MaxOperation {
  static constexpr double kIdentity = -__builtin_inf();

  TILEWISE_INLINE static double combine(double a, double b) {
    const double larger = a > b ? a : b;
    return __builtin_isnan(a) ? a : larger;
  }

  template <class V>
  TILEWISE_INLINE static V combine(V a, V b) {
    return propagating_max(a, b);
  }

  template <class V>
  TILEWISE_INLINE static double reduce_lanes(V v) {
    const hn::DFromV<V> d;
    return hn::AllFalse(d, hn::IsNaN(v)) ? hn::ReduceMax(d, v) : __builtin_nan("");
  }
};

template <class Number, class Operation>
class TileReducer {
  using D = Tag<Number>;
  using Vector = hn::Vec<D>;
  using Doubles = hn::Vec<Tag<double>>;
  static constexpr std::int64_t kWidth = HWY_LANES(Number);
  static constexpr std::int64_t kDoubleWidth = HWY_LANES(double);

 public:
  [[gnu::flatten]] static void reduce_rows(const TileView& values, TileShape shape,
                                           double* accumulators, std::int64_t accumulator_stride) {
    const std::int64_t count = shape.columns;
    const bool is_short = count <= kChainLength * kWidth;
    if (is_short && accumulator_stride == 1) return reduce_short_rows(values, shape, accumulators);
    for (std::int64_t row = 0; row < shape.rows; ++row) {
      double& accumulator = accumulators[row * accumulator_stride];
      accumulator = Operation::combine(accumulator, reduce_row(get_row(values, row), count));
    }
  }

  [[gnu::flatten]] static void reduce_columns(const TileView& values, TileShape shape,
                                              double* accumulators,
                                              std::int64_t accumulator_stride) {
    const std::int64_t row_count = accumulator_stride == 0 ? shape.rows : 1;
    for (std::int64_t row = 0; row < shape.rows; row += row_count) {
      const TileView rows{values.origin + row * values.row_stride, 0, values.row_stride};
      reduce_into_row(rows, {shape.columns, row_count}, accumulators + row * accumulator_stride);
    }
  }

 private:
  TILEWISE_INLINE static const Number* get_row(const TileView& view, std::int64_t row) {
    return reinterpret_cast<const Number*>(view.origin + row * view.row_stride);
  }

  TILEWISE_INLINE static Vector transform(Vector vector) {
    return std::is_same_v<Operation, SumOfSquaresOperation> ? hn::Mul(vector, vector) : vector;
  }

  TILEWISE_INLINE static Vector load_vector(const Number* data) {
    return transform(hn::LoadU(D(), data));
  }

  /// The first `count` lanes. Reading a whole vector is much quicker on most instruction sets.
  TILEWISE_INLINE static Vector load_partial(const Number* data, std::int64_t count,
                                             bool may_read_vector = false) {
    const Vector identity = hn::Set(D(), Operation::kIdentity);
    if (!may_read_vector) return transform(hn::LoadNOr(identity, D(), data, count));
    return hn::IfThenElse(hn::FirstN(D(), count), load_vector(data), identity);
  }

  /// How many first rows are followed by at least a vector of the tile's own elements.
  TILEWISE_INLINE static std::int64_t count_padded_rows(const TileView& values, TileShape shape) {
    if (values.row_stride != shape.columns * std::int64_t{sizeof(Number)}) return 0;
    return shape.rows - (shape.columns >= kWidth ? 1 : kWidth);
  }

  TILEWISE_INLINE static Parts<Number> load_parts(const Number* data) {
    return TILEWISE_EACH(Parts<Number>, load_vector(data + i * kWidth));
  }

  TILEWISE_INLINE static void combine_parts(Parts<Number>& parts, const Number* data) {
    const Parts<Number> next = load_parts(data);
    parts = TILEWISE_EACH(Parts<Number>, Operation::combine(parts.part[i], next.part[i]));
  }

  /// Calls visit(doubles, first_lane) until it has covered every lane of `vector`.
  template <class Visit>
  TILEWISE_INLINE static void visit_doubles(Vector vector, Visit visit) {
    if constexpr (std::is_same_v<Number, double>) {
      visit(vector, 0);
    } else {
      visit(hn::PromoteLowerTo(Tag<double>(), vector), 0);
      visit(hn::PromoteUpperTo(Tag<double>(), vector), kDoubleWidth);
    }
  }

  /// Combines up to `count` first lanes into consecutive accumulators.
  TILEWISE_INLINE static void accumulate_doubles(double* accumulators, Doubles doubles,
                                                 std::int64_t count) {
    const Tag<double> d;
    if (count >= kDoubleWidth) {
      hn::StoreU(Operation::combine(hn::LoadU(d, accumulators), doubles), d, accumulators);
    } else if (count > 0) {
      const Doubles totals = Operation::combine(hn::LoadN(d, accumulators, count), doubles);
      hn::StoreN(totals, d, accumulators, count);
    }
  }

  TILEWISE_INLINE static void accumulate(double* accumulators, Vector vector, std::int64_t count) {
    visit_doubles(vector, [&](Doubles doubles, std::int64_t first_lane) {
      accumulate_doubles(accumulators + first_lane, doubles, count - first_lane);
    });
  }

  /// `count` is from 1 to kChainLength vectors.
  TILEWISE_INLINE static Vector reduce_chain(const Number* data, std::int64_t count) {
    const std::int64_t last = (count - 1) & -kWidth;
    Vector vector = load_partial(data + last, count - last);
    for (std::int64_t i = 0; i < last; i += kWidth) {
      vector = Operation::combine(vector, load_vector(data + i));
    }
    return vector;
  }

  /// Reduces each of kCount vectors into kWidth / kCount adjacent lanes.
  template <int kCount>
  TILEWISE_INLINE static Vector merge_rows(const Vector* rows) {
    if constexpr (kCount == 1) {
      return *rows;
    } else {
      const Vector lower = merge_rows<kCount / 2>(rows);
      const Vector upper = merge_rows<kCount / 2>(rows + kCount / 2);
      return Operation::combine(hn::ConcatEven(D(), upper, lower),
                                hn::ConcatOdd(D(), upper, lower));
    }
  }

  /// Reduces kWidth rows into one vector. get_address(i) is the first element of row i.
  template <class GetAddress>
  TILEWISE_INLINE static Vector reduce_row_group(GetAddress get_address, std::int64_t column_count,
                                                 bool is_padded) {
    const std::int64_t last = (column_count - 1) & -kWidth;
    Vector chains[kWidth];
    HWY_UNROLL(16)
    for (std::int64_t i = 0; i < kWidth; ++i) {
      chains[i] = load_partial(get_address(i) + last, column_count - last, is_padded);
    }
    for (std::int64_t column = 0; column < last; column += kWidth) {
      HWY_UNROLL(16)
      for (std::int64_t i = 0; i < kWidth; ++i) {
        chains[i] = Operation::combine(chains[i], load_vector(get_address(i) + column));
      }
    }
    return merge_rows<kWidth>(chains);
  }

  /// A group of rows takes fewer shuffles than each of its rows alone.
  TILEWISE_INLINE static void reduce_short_rows(TileView values, TileShape shape,
                                                double* accumulators) {
    const std::int64_t padded_rows = count_padded_rows(values, shape);
    std::int64_t first = 0;
    for (; first + kWidth <= padded_rows; first += kWidth) {
      const auto get_address = [&](std::int64_t i) { return get_row(values, first + i); };
      accumulate(accumulators + first, reduce_row_group(get_address, shape.columns, true), kWidth);
    }
    for (; first < shape.rows; first += kWidth) {
      const std::int64_t count = HWY_MIN(kWidth, shape.rows - first);
      const auto get_address = [&](std::int64_t i) {  // Absent rows repeat the last.
        return get_row(values, first + HWY_MIN(i, count - 1));
      };
      accumulate(accumulators + first, reduce_row_group(get_address, shape.columns, false), count);
    }
  }

  /// Reduces `count` columns from `column`, at most one vector, over all the rows.
  TILEWISE_INLINE static void reduce_column_vector(TileView values, TileShape shape,
                                                   std::int64_t column, std::int64_t count,
                                                   double* accumulators) {
    const std::int64_t padded_rows =
        count == kWidth ? shape.rows : count_padded_rows(values, shape);
    const Doubles identity = hn::Set(Tag<double>(), Operation::kIdentity);
    Doubles totals[] = {identity, identity};
    const auto add_chain = [&](std::int64_t first, std::int64_t length, auto load) {
      Vector chain = load(get_row(values, first) + column);
      for (std::int64_t i = 1; i < length; ++i) {
        chain = Operation::combine(chain, load(get_row(values, first + i) + column));
      }
      visit_doubles(chain, [&](Doubles doubles, std::int64_t first_lane) {
        Doubles& total = totals[first_lane / kDoubleWidth];
        total = Operation::combine(total, doubles);
      });
    };
    std::int64_t row = 0;
    for (; row + kChainLength <= padded_rows; row += kChainLength) {
      add_chain(row, kChainLength, [](const Number* data) { return load_vector(data); });
    }
    for (; row < shape.rows; row += kChainLength) {
      add_chain(row, HWY_MIN(kChainLength, shape.rows - row),
                [&](const Number* data) { return load_partial(data, count); });
    }
    accumulate_doubles(accumulators + column, totals[0], count);
    if (count > kDoubleWidth) {
      accumulate_doubles(accumulators + column + kDoubleWidth, totals[1], count - kDoubleWidth);
    }
  }

  /// Combines all the rows into one accumulator for each column.
  TILEWISE_INLINE static void reduce_into_row(TileView values, TileShape shape,
                                              double* accumulators) {
    constexpr std::int64_t kStep = kParts * kWidth;
    const std::int64_t body = shape.columns & -kStep;
    for (std::int64_t first = 0; first < shape.rows && body > 0; first += kChainLength) {
      const std::int64_t end = HWY_MIN(first + kChainLength, shape.rows);
      for (std::int64_t column = 0; column < body; column += kStep) {
        Parts<Number> parts = load_parts(get_row(values, first) + column);
        for (std::int64_t row = first + 1; row < end; ++row) {
          combine_parts(parts, get_row(values, row) + column);
        }
        HWY_UNROLL(4)
        for (int i = 0; i < kParts; ++i) {
          accumulate(accumulators + column + i * kWidth, parts.part[i], kWidth);
        }
      }
    }
    for (std::int64_t column = body; column < shape.columns; column += kWidth) {
      const std::int64_t count = HWY_MIN(kWidth, shape.columns - column);
      reduce_column_vector(values, shape, column, count, accumulators);
    }
  }

  TILEWISE_INLINE static double reduce_row(const Number* data, std::int64_t count) {
    constexpr std::int64_t kStep = kParts * kWidth;
    Doubles total = hn::Set(Tag<double>(), Operation::kIdentity);
    const auto add_to_total = [&](Doubles doubles, std::int64_t) {
      total = Operation::combine(total, doubles);
    };
    const std::int64_t body = count & -kStep;
    for (std::int64_t begin = 0; begin < body; begin += kChainLength * kStep) {
      const std::int64_t end = HWY_MIN(begin + kChainLength * kStep, body);
      Parts<Number> parts = load_parts(data + begin);
      for (std::int64_t i = begin + kStep; i < end; i += kStep) combine_parts(parts, data + i);
      const auto& part = parts.part;
      visit_doubles(Operation::combine(Operation::combine(part[0], part[1]),
                                       Operation::combine(part[2], part[3])),
                    add_to_total);
    }
    if (body < count) visit_doubles(reduce_chain(data + body, count - body), add_to_total);
    return Operation::reduce_lanes(total);
  }
};

template <class Number>
[[gnu::flatten]] void expand_rows(std::byte* destination, const std::byte* values,
                                  TileShape shape) {
  const Tag<Number> d;
  for (std::int64_t row = 0; row < shape.rows; ++row) {
    const auto vector = hn::Set(d, reinterpret_cast<const Number*>(values)[row]);
    Number* const elements = reinterpret_cast<Number*>(destination) + row * shape.columns;
    for (std::int64_t i = 0; i < shape.columns; i += HWY_LANES(Number)) {
      hn::StoreU(vector, d, elements + i);
    }
  }
}

template <class Number, class Operation>
inline constexpr Reducer kReducer{Operation::kIdentity, TileReducer<Number, Operation>::reduce_rows,
                                  TileReducer<Number, Operation>::reduce_columns};

template <class Number>
inline constexpr TileFunctions kTileFunctions{kReducer<Number, SumOperation>,
                                              kReducer<Number, SumOfSquaresOperation>,
                                              kReducer<Number, MaxOperation>, expand_rows<Number>};

}  // namespace TILEWISE_ISA

template <Isa, class Number>
const TileFunctions& get_isa_tile_functions() {
  return TILEWISE_ISA::kTileFunctions<Number>;
}

}  // namespace tilewise::cpu
