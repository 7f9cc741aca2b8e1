// What the host and the kernels agree on. NVRTC has no standard headers, so nothing in this
// directory includes one.
#pragma once

namespace tilewise::cuda {

using Int64 = long long;
using UInt64 = unsigned long long;

inline constexpr int kWarpSize = 32;
inline constexpr int kThreadCount = 128;     // In a block.
inline constexpr int kMaxThreadCount = 512;  // In a block of the reduction skeleton.

/// How many inputs of one row a thread of a sparse call sums.
inline constexpr int kChunkLength = 256;

/// The logarithm's error grows with the exponent, so larger ones than these take a slower path.
inline constexpr float kMaxFastExponent = 16;
inline constexpr float kMaxFast16BitExponent = 64;

/// Replaces a tilewise::Exponent among the scalars. The host computes these forms, since the
/// compiler would repeat that work for each element.
struct Exponent {
  float high;
  float low;
  float power_of_minus_one;  // -1, 1 or NaN.
  float fast_limit;          // The fast path serves magnitudes between this and its reciprocal.
};

/// An extent. For n < 2^31, n / value is ((n * multiplier >> 32) + n) >> shift.
struct Divisor {
  Int64 value;
  unsigned multiplier;
  unsigned shift;
};

/// Part of an argument that is too large for a kernel's parameters.
struct UploadChunk {
  unsigned words[1000];
};

/// How many chunks of a row each team has.
enum class RowMode {
  resident,  // One, which stays in registers through every stage.
  streamed,  // Any number, which it loads again at each stage.
  split,     // One, and other teams have the rest of the row. Each stage is a launch.
};

/// The grid of the reduction skeleton. The innermost dimension is a row, and the rows that
/// reduce_sum and reduce_max combine are a group. There is a team of threads for each group, row
/// split and column split. It takes every row_split_count-th row of its group, one at each step,
/// and every column_split_count-th chunk of that row. A chunk has kElementCount elements a thread.
struct ReductionArguments {
  Divisor team_size;  // A power of two, or a multiple of kWarpSize.
  Divisor column_split_count;
  Divisor row_split_count;
  Divisor group_count;
  Int64 group_size;
  Int64 step_count;
  Int64 team_count;
  Int64 output_size;    // The elements of each output of reduce_sum or reduce_max.
  Int64 partial_count;  // For each of those elements.
  void* partials;       // Of shape [output][partial_count][output_size], if partial_count > 1.
  void* row_partials;   // Of shape [row][row reduction][column_split_count], in RowMode::split.
  int teams_per_block;
  int merge_shift;  // 2^merge_shift row splits are in one warp, and share a partial result.
  int stage;        // The one at which this launch ends.
};

/// Converting a sparse call's indices to sort keys.
struct KeyArguments {
  const void* indices;
  Int64 index_stride;
  Int64 index_count;
  Int64 row_count;
  bool has_int64_indices;
  void* keys;
  UInt64* first_invalid_position;
};

/// Numbering the runs of equal keys. A window has kChunkLength keys.
struct RunArguments {
  const void* keys;  // Sorted.
  Int64 key_count;
  bool has_int64_keys;
  Int64* window_runs;  // The number of runs that start in each window, and then its prefix sums.
  void* run_indices;   // One for each key, of the keys' type.
  Int64* rows;         // Each run's key.
};

struct SparseArguments {
  const void* rows;        // The keys, in a stable sort.
  const Int64* positions;  // Of each sorted key in the indices, and so in the inputs.
  void* chunk_sums;        // Of shape [window][row_size].
  Int64 index_count;
  Divisor row_size;
};

/// The elements that a block of the sum_squares skeleton loads at once.
inline constexpr int kSquaresChunkSize = 32 * kThreadCount;

/// It nearly fills a kernel's 4 KiB of parameters.
struct SquaresTable {
  struct {
    Int64 first_block;
    Int64 count;
    void* data;
  } entries[168];
  int entry_count;
};

}  // namespace tilewise::cuda
