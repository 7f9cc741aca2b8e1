// One thread's share of a row, which it holds in registers a chunk at a time.
#pragma once

#include "kernels/cuda/team.h"

namespace tilewise::cuda {

/// Each operand's offset of the first element of a row.
TILEWISE_DEVICE Offsets locate_row(const Indexer& indexer, Index row) {
  Index indices[] = {row};
  Offsets offsets[1];
  indexer.compute_offsets<1>(indices, offsets);
  return offsets[0];
}

TILEWISE_DEVICE Index locate_element(const Indexer& indexer, const Offsets& row, int operand,
                                     Index column) {
  if (contains(kInputMask, operand)) return row.of[operand];
  const Index stride = kLaneCount > 1 ? 1 : static_cast<Index>(indexer.dims[0].strides[operand]);
  return row.of[operand] + column * stride;
}

struct Row {
  const ReductionArguments& arguments;
  const Indexer& indexer;
  const Team& team;
  Index index;
  Index length;  // 0 if the team has no row in this step.
  Offsets offsets;
  Index first_column;  // This thread's, in the current chunk.
  Element elements[kElementCount];
  V results[kRowReductionCount > 0 ? kRowReductionCount : 1] = {};

  TILEWISE_DEVICE Row(const ReductionArguments& launch, const Indexer& layout, const Team& owner,
                      Index step)
      : arguments(launch), indexer(layout), team(owner) {
    const auto group_size = static_cast<Index>(arguments.group_size);
    const Index member =
        team.row_split + step * static_cast<Index>(arguments.row_split_count.value);
    const bool is_active = team.is_active && member < group_size;
    index = team.group * group_size + (is_active ? member : 0);
    length = is_active ? static_cast<Index>(indexer.dims[0].extent.value) : 0;
    offsets = locate_row(indexer, index);
  }

  /// Of the vector that starts at elements[i].
  TILEWISE_DEVICE Index get_column(int i) const { return first_column + i * team.size; }

  /// Calls visit() on each of the team's chunks, once it is loaded.
  template <int kStage, class Visit>
  TILEWISE_DEVICE void for_each_chunk(Visit visit) {
    const Index chunk_length = team.size * kElementCount;
    first_column = team.get_first_column();
    do {
      if (kRowMode != RowMode::resident || kStage == 0) load();
#pragma unroll
      for (int j = 0; j < kRowReductionCount; ++j) {
#pragma unroll
        for (int i = 0; i < kElementCount; ++i) elements[i].values[kOperandCount + j] = results[j];
      }
      visit();
      first_column += chunk_length * static_cast<Index>(arguments.column_split_count.value);
    } while (kRowMode == RowMode::streamed && first_column < length);
  }

  TILEWISE_DEVICE void load() {
#pragma unroll
    for (int k = 0; k < kOperandCount; ++k) {
      if (!contains(kReadMask, k)) continue;
#pragma unroll
      for (int i = 0; i < kElementCount; i += kLaneCount) {
        // Past the end, a thread reads the row's first vector, which needs no branch.
        const Index column = get_column(i) < length ? get_column(i) : 0;
        load_lanes(k, indexer.origins.data[k], locate_element(indexer, offsets, k, column),
                   elements + i);
      }
    }
  }

  /// Writes the outputs that have an element for each of the row's, or one for the row.
  TILEWISE_DEVICE void store() const {
#pragma unroll
    for (int i = 0; i < kElementCount; i += kLaneCount) {
      const Index column = get_column(i);
      if (column >= length) continue;
#pragma unroll
      for (int k = 0; k < kOperandCount; ++k) {
        if (!contains(kWrittenMask & ~(kSumMask | kMaxMask), k)) continue;
        const Index offset = locate_element(indexer, offsets, k, column);
        if (!contains(kInputMask, k)) {
          store_vector<kLaneCount>(k, indexer.origins.data[k], offset, elements + i);
        } else if (i == 0 && column == 0) {
          store_element(k, indexer.origins.data[k], offset, elements[0].values[k]);
        }
      }
    }
  }

  /// Combines values[slot] of the elements that are inside the row.
  template <int kFirst = 0, int kCount = kElementCount>
  TILEWISE_DEVICE V fold(bool is_max, int slot) const {
    V total = elements[kFirst].values[slot];
    if constexpr (kCount > 1) {
      total = combine(is_max, fold<kFirst, kCount / 2>(is_max, slot),
                      fold<kFirst + kCount / 2, kCount / 2>(is_max, slot));
    }
    return kCount == kLaneCount && get_column(kFirst) >= length ? get_identity(is_max) : total;
  }

  /// Computes the `results` of kCount stages. Returns false if this launch ends at one of them.
  template <int kFirst = 0, int kCount = kStageCount>
  TILEWISE_DEVICE bool run_stages(const Scalars& scalars) {
    if constexpr (kCount == 0) {
      return true;
    } else if constexpr (kCount == 1) {
      return run_stage<kFirst>(scalars);
    } else {  // Halving keeps a long chain within the compiler's limit on recursion.
      return run_stages<kFirst, kCount / 2>(scalars) &&
             run_stages<kFirst + kCount / 2, kCount - kCount / 2>(scalars);
    }
  }

  template <int kStage>
  TILEWISE_DEVICE bool run_stage(const Scalars& scalars) {
    using Stage = RowStage<kStage>;
    constexpr bool kIsSplit = kRowMode == RowMode::split;
    double totals[Stage::kEnd];
#pragma unroll
    for (int j = Stage::kBegin; j < Stage::kEnd; ++j) totals[j] = get_identity(Stage::is_max(j));

    if (!kIsSplit || kStage == arguments.stage) {
      for_each_chunk<kStage>([&] {
#pragma unroll
        for (int i = 0; i < kElementCount; ++i) Stage::compute(elements[i], scalars);
#pragma unroll
        for (int j = Stage::kBegin; j < Stage::kEnd; ++j) {
          const bool is_max = Stage::is_max(j);
          totals[j] = combine<double>(is_max, totals[j], fold(is_max, kOperandCount + j));
        }
      });
    } else {
      for (int split = team.rank; split < arguments.column_split_count.value; split += team.size) {
#pragma unroll
        for (int j = Stage::kBegin; j < Stage::kEnd; ++j) {
          totals[j] = combine<double>(Stage::is_max(j), totals[j], get_partial(j, split));
        }
      }
    }

    const bool ends_launch = kIsSplit && kStage == arguments.stage;
#pragma unroll
    for (int j = Stage::kBegin; j < Stage::kEnd; ++j) {
      results[j] = static_cast<V>(team.reduce(Stage::is_max(j), totals[j]));
      if (ends_launch && team.rank == 0 && length > 0) {
        get_partial(j, team.column_split) = results[j];
      }
    }
    return !ends_launch;
  }

  TILEWISE_DEVICE V& get_partial(int reduction, Index split) const {
    const Int64 first =
        (Int64{index} * kRowReductionCount + reduction) * arguments.column_split_count.value;
    return static_cast<V*>(arguments.row_partials)[first + split];
  }
};

}  // namespace tilewise::cuda
