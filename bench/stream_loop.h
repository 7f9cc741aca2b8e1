// The bandwidth baseline: a loop that loads and stores an operator's streams with negligible
// arithmetic. It shares no code with the engine.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tilewise/runtime.h"

namespace tilewise::bench {

/// Inputs first, then the output. All are aligned to 64 bytes.
struct Streams {
  std::byte* data[4];
  int count;
  bool in_place;  // All but the last are read and written, and the last is only read.
};

struct LoopVariant {
  bool prefetch;
  bool streaming_stores;
};

inline constexpr int kStepBytes = 128;

/// Moves the bytes [begin, end) of each stream. Both are multiples of kStepBytes.
template <Isa>
void stream_loop(const Streams& streams, std::int64_t begin, std::int64_t end, LoopVariant variant);

/// Moves whole streams, with the instruction set in use.
void run_stream_loop(const Streams& streams, std::int64_t bytes, int thread_count,
                     LoopVariant variant);

}  // namespace tilewise::bench
