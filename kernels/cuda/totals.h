// The outputs of reduce_sum and reduce_max, which are the operands in kSumMask and kMaxMask.
#pragma once

#include "kernels/cuda/row.h"

namespace tilewise::cuda {

inline constexpr UInt64 kReducedMask = kSumMask | kMaxMask;

/// One of the partial results of each of an operand's elements.
TILEWISE_DEVICE V* get_partials(const ReductionArguments& arguments, int operand, Int64 partial) {
  const int output = __popcll(kReducedMask & ((1ULL << operand) - 1));
  return static_cast<V*>(arguments.partials) +
         (output * arguments.partial_count + partial) * arguments.output_size;
}

/// One thread's totals over its team's rows: one for each of its columns, or one for them all.
struct Totals {
  static constexpr int kCount = kReducesColumns ? 1 : kElementCount;
  double values[kCount][kOperandCount];

  TILEWISE_DEVICE Totals() {
#pragma unroll
    for (int k = 0; k < kOperandCount; ++k) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) values[i][k] = get_identity(contains(kMaxMask, k));
    }
  }

  /// The totals of columns past the end of the row are never stored.
  TILEWISE_DEVICE void add(const Row& row) {
    if (row.length == 0) return;
#pragma unroll
    for (int k = 0; k < kOperandCount; ++k) {
      if (!contains(kReducedMask, k)) continue;
      const bool is_max = contains(kMaxMask, k);
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const V term = kReducesColumns ? row.fold(is_max, k) : row.elements[i].values[k];
        values[i][k] = combine<double>(is_max, values[i][k], term);
      }
    }
  }

  /// Writes the outputs, or partial results if other teams have some too.
  TILEWISE_DEVICE void store(const ReductionArguments& arguments, const Indexer& indexer,
                             const Team& team) const {
    const Offsets offsets =
        locate_row(indexer, team.group * static_cast<Index>(arguments.group_size));
#pragma unroll
    for (int k = 0; k < kOperandCount; ++k) {
      if (!contains(kReducedMask, k)) continue;
      if constexpr (kReducesColumns) {
        store_total(arguments, indexer, team, offsets, k);
      } else {
        store_columns(arguments, indexer, team, offsets, k);
      }
    }
  }

  TILEWISE_DEVICE void store_total(const ReductionArguments& arguments, const Indexer& indexer,
                                   const Team& team, const Offsets& offsets, int k) const {
    const auto total = static_cast<V>(team.reduce(contains(kMaxMask, k), values[0][k]));
    if (!team.is_active || team.rank != 0) return;
    if (arguments.partial_count == 1) {
      return store_element(k, indexer.origins.data[k], offsets.of[k], total);
    }
    const Int64 partial = team.row_split * arguments.column_split_count.value + team.column_split;
    get_partials(arguments, k, partial)[team.group] = total;
  }

  TILEWISE_DEVICE void store_columns(const ReductionArguments& arguments, const Indexer& indexer,
                                     const Team& team, const Offsets& offsets, int k) const {
    const Int64 row_length = indexer.dims[0].extent.value;
    const Index partial = team.row_split >> arguments.merge_shift;
    const bool is_writer = team.is_active && team.row_split == partial << arguments.merge_shift;
#pragma unroll
    for (int i = 0; i < kCount; i += kLaneCount) {
      Element elements[kLaneCount];
      Vector<V, kLaneCount> vector;
#pragma unroll
      for (int lane = 0; lane < kLaneCount; ++lane) {
        vector.lanes[lane] = elements[lane].values[k] =
            static_cast<V>(reduce_lanes(contains(kMaxMask, k), values[i + lane][k], team.size,
                                        team.size << arguments.merge_shift));
      }
      const Index column = team.get_first_column() + i * team.size;
      if (!is_writer || column >= row_length) continue;
      if (arguments.partial_count == 1) {
        const Index offset = locate_element(indexer, offsets, k, column);
        store_vector<kLaneCount>(k, indexer.origins.data[k], offset, elements);
      } else {
        V* const address = get_partials(arguments, k, partial) + team.group * row_length + column;
        *reinterpret_cast<Vector<V, kLaneCount>*>(address) = vector;
      }
    }
  }
};

}  // namespace tilewise::cuda
