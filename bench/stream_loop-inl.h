#pragma once

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "bench/stream_loop.h"

namespace tilewise::bench {
namespace TILEWISE_ISA {

namespace hn = hwy::HWY_NAMESPACE;

template <int Count, bool InPlace, bool Prefetch, bool Streaming>
void transfer(const Streams streams, std::int64_t begin, std::int64_t end) {
  const hn::ScalableTag<std::uint8_t> d;
  constexpr int kReadCount = InPlace ? Count : Count - 1;
  const auto get_stream = [&](int k) { return reinterpret_cast<std::uint8_t*>(streams.data[k]); };
  constexpr int kVectorCount = kStepBytes / HWY_LANES(std::uint8_t);
  for (std::int64_t offset = begin; offset < end; offset += kStepBytes) {
    // Every load comes before any store, which would stall a later load at the same page offset.
    hn::Vec<decltype(d)> mixed[kVectorCount];
    for (auto& vector : mixed) vector = hn::Set(d, 1);
    for (int k = 0; k < kReadCount; ++k) {
      for (int line = 0; Prefetch && line < kStepBytes; line += 64) {
        hwy::Prefetch(get_stream(k) + offset + line + 2048);
      }
      for (int i = 0; i < kVectorCount; ++i) {
        mixed[i] = hn::Xor(mixed[i], hn::Load(d, get_stream(k) + offset + i * sizeof mixed[i]));
      }
    }
    for (int k = InPlace ? 0 : Count - 1; k < (InPlace ? Count - 1 : Count); ++k) {
      for (int i = 0; i < kVectorCount; ++i) {
        std::uint8_t* const destination = get_stream(k) + offset + i * sizeof mixed[i];
        Streaming ? hn::Stream(mixed[i], d, destination) : hn::Store(mixed[i], d, destination);
      }
    }
  }
  if (Streaming) hwy::FlushStream();
}

template <int Count, bool InPlace>
void transfer(const Streams& streams, std::int64_t begin, std::int64_t end, LoopVariant variant) {
  constexpr decltype(&transfer<Count, InPlace, false, false>) kLoops[2][2] = {
      {transfer<Count, InPlace, false, false>, transfer<Count, InPlace, false, true>},
      {transfer<Count, InPlace, true, false>, transfer<Count, InPlace, true, true>}};
  kLoops[variant.prefetch][variant.streaming_stores](streams, begin, end);
}

}  // namespace TILEWISE_ISA

template <>
void stream_loop<Isa::TILEWISE_ISA>(  // NOLINT(misc-definitions-in-headers): compiled once per ISA
    const Streams& streams, std::int64_t begin, std::int64_t end, LoopVariant variant) {
  if (streams.count == 4) return TILEWISE_ISA::transfer<4, true>(streams, begin, end, variant);
  if (streams.in_place) {
    if (streams.count == 3) return TILEWISE_ISA::transfer<3, true>(streams, begin, end, variant);
    return TILEWISE_ISA::transfer<2, true>(streams, begin, end, variant);
  }
  if (streams.count == 3) return TILEWISE_ISA::transfer<3, false>(streams, begin, end, variant);
  TILEWISE_ISA::transfer<2, false>(streams, begin, end, variant);
}

}  // namespace tilewise::bench
