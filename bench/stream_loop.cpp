#include "bench/stream_loop.h"

#include <algorithm>

#include "bench/report.h"

namespace tilewise::bench {

void run_stream_loop(const Streams& streams, std::int64_t bytes, int thread_count,
                     LoopVariant variant) {
  auto* loop = &stream_loop<Isa::baseline>;
#ifdef __x86_64__
  if (instruction_set() == Isa::avx2) loop = &stream_loop<Isa::avx2>;
  if (instruction_set() == Isa::avx512) loop = &stream_loop<Isa::avx512>;
#endif
  parallel_for(thread_count, bytes / kStepBytes, [&](std::int64_t begin, std::int64_t end) {
    loop(streams, begin * kStepBytes, end * kStepBytes, variant);
  });
}

/// The entry point for Python. Repeats the loop `pass_count` times.
extern "C" void tilewise_run_stream_loop(std::byte* const* data, int count, int in_place,
                                         std::int64_t bytes, int thread_count, int prefetch,
                                         int streaming, int pass_count) {
  Streams streams{{}, count, in_place != 0};
  std::copy_n(data, count, streams.data);
  while (pass_count-- > 0)
    run_stream_loop(streams, bytes, thread_count, {prefetch != 0, streaming != 0});
}

}  // namespace tilewise::bench
