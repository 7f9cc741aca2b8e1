// The launch path against the fake driver: contexts, streams, graph capture, memory and errors.
#include <sys/mman.h>

#include <deque>
#include <numeric>
#include <thread>

#include "call/batch.h"
#include "engines/cuda/device.h"
#include "engines/cuda/engine.h"
#include "engines/cuda/workspace.h"
#include "tests/cuda/driver_fixture.h"

namespace tilewise::testing {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TensorView on_gpu(const TensorView& view, int device_id = kCurrentDevice) {
  return make_cuda_view(view, view.data(), device_id);
}

/// The operands of sparse_apply_ftrl, with rows of one element.
struct Table {
  std::vector<float> var{0, 0, 0, 0}, accum = var, linear = var, grad{1, 1, 1};
  std::vector<std::int64_t> indices{3, 0, 3};
  std::array<TensorView, 5> views{on_gpu(var), on_gpu(accum), on_gpu(linear), on_gpu(grad),
                                  on_gpu(indices)};

  void update(Stream stream) const {
    sparse_apply_ftrl(views[0], views[1], views[2], views[3], views[4], {.lr = 1}, stream);
  }
};

/// Stands for an array library, whose sort does not synchronize.
class StreamOrderedWorkspace : public cuda::Workspace {
 public:
  explicit StreamOrderedWorkspace(Stream stream) : stream_(stream) {}

  std::byte* allocate(DType, std::int64_t count) override {
    return reinterpret_cast<std::byte*>(allocations_.emplace_back(count).data());
  }

  cuda::SortedKeys sort(const TensorView& view, std::int64_t) override {
    const std::span keys(reinterpret_cast<std::int32_t*>(view.data()), view.size());
    const std::span positions(allocations_.emplace_back(view.size()));
    stream_->work.emplace_back([=] {
      std::iota(positions.begin(), positions.end(), 0);
      std::stable_sort(positions.begin(), positions.end(),
                       [&](auto a, auto b) { return keys[a] < keys[b]; });
      std::sort(keys.begin(), keys.end());
    });
    return {view.data(), reinterpret_cast<std::byte*>(positions.data())};
  }

 private:
  Stream stream_;
  std::deque<std::vector<std::int64_t>> allocations_;
};

TEST_F(CudaDriver, CallsFromAThreadWithNoContextUseOnlyTheTensorsDevice) {
  std::thread([&] {
    softshrink(on_gpu(x, 1), {}, on_gpu(x, 1));
    cuda::Context context = nullptr;
    cuda::get_driver().get_current_context(&context);
    EXPECT_EQ(context, nullptr);
  }).join();
  EXPECT_THAT(x, Each(2.5f));
  EXPECT_EQ(fake->used_device_mask, 1U << 1);
}

TEST_F(CudaDriver, AnotherDevicesContextIsRestored) {
  const cuda::ContextScope scope(cuda::Gpu::get(1));
  softshrink(on_gpu(x, 0), {}, on_gpu(x, 0));
  EXPECT_EQ(fake->last_launch_device_id, 0);
  softshrink(on_gpu(x), {}, on_gpu(x));
  EXPECT_EQ(fake->last_launch_device_id, 1);
}

TEST_F(CudaDriver, AResultRecordsItsDevice) {
  std::optional<Tensor> result;
  {
    const cuda::ContextScope scope(cuda::Gpu::get(1));
    result.emplace(softshrink(on_gpu(x)));
    softshrink(*result, {}, on_gpu(x));  // The current device is the result's.
  }
  EXPECT_THAT(x, Each(2));
  EXPECT_EQ(result->view().device_id(), 1);
  EXPECT_THROW(softshrink(*result, {}, on_gpu(x)), ValueError);
  result.reset();
  EXPECT_EQ(fake->last_free_device_id, 1);
  EXPECT_EQ(fake->allocation_count, 0);
}

TEST_F(CudaDriver, OrderedStreamsReadNoStaleData) {
  CUstream_st other;
  pows(on_gpu(x), {.exponent = 2}, on_gpu(x), &other);
  cuda::order_streams("test", 0, &other, &stream);
  softshrink(on_gpu(x), {}, on_gpu(x), &stream);
  EXPECT_THAT(x, Each(3));
  stream.synchronize();
  EXPECT_THAT(x, Each(8.5f));

  stream.is_capturing = true;
  EXPECT_THROW(cuda::order_streams("test", 0, &other, &stream), CudaError);
}

TEST_F(CudaDriver, ADenseCallCanCompileDuringCapture) {
  begin_capture();
  const TensorView broadcast(x.data(), DType::float32, {4}, {0}, Device::cuda);
  std::vector<float> out(4);
  pows(broadcast, {.exponent = 3}, on_gpu(out), &stream);  // No other test has this kernel.
  EXPECT_FALSE(stream.is_capture_invalidated);
  EXPECT_EQ(fake->synchronization_count + fake->allocation_count, 0);
  stream.synchronize();
  EXPECT_THAT(out, Each(27));
}

TEST_F(CudaDriver, ASparseCallThrowsBeforeItInvalidatesACapture) {
  stream.is_capturing = true;
  EXPECT_THAT([&] { Table().update(&stream); },
              ThrowsMessage<CudaError>(HasSubstr("sparse_apply_ftrl: a CUDA graph cannot")));
  EXPECT_FALSE(stream.is_capture_invalidated);
  EXPECT_TRUE(stream.work.empty());
}

TEST_F(CudaDriver, SparseScratchStaysMappedAndIsFreed) {
  const Table table;
  table.update(&stream);
  stream.synchronize();
  EXPECT_THAT(table.linear, ElementsAre(1, 0, 0, 2));
  EXPECT_EQ(fake->unmapping_allocation_count, 0);
  EXPECT_EQ(fake->allocation_count, 0);
}

TEST_F(CudaDriver, AStepOfManyTablesSynchronizesOnceAndChecksAllFirst) {
  const FtrlParams params{.lr = 1};
  std::array<Table, 3> tables;
  std::deque<std::array<const TensorView*, 5>> tensors;
  std::deque<StreamOrderedWorkspace> workspaces;
  std::vector<detail::OperatorCall> calls;
  for (const Table& table : tables) {
    const TensorView* const views = table.views.data();
    tensors.push_back({views, views + 1, views + 2, views + 3, views});
    calls.push_back(
        {{tensors.back(), &params, &stream, views + 4, &workspaces.emplace_back(&stream), 3},
         &detail::get_sparse_ftrl_operator()});
  }
  detail::Batch(calls).run();
  EXPECT_EQ(fake->synchronization_count, 1);
  EXPECT_EQ(fake->last_free_device_id, -1);  // The workspaces supplied all memory.

  tables[2].indices[1] = (std::int64_t{1} << 32) + 1;
  tables[2].indices[2] = -1;
  EXPECT_THAT([&] { detail::Batch(calls).run(); },
              ThrowsMessage<IndexError>(HasSubstr("indices[1] is 4294967297")));
  stream.synchronize();
  for (const Table& table : tables) EXPECT_THAT(table.linear, ElementsAre(1, 0, 0, 2));
}

TEST_F(CudaDriver, AnEarlierErrorIsNamedAsSuchAndNothingIsEnqueued) {
  fake->sticky_error = 700;
  EXPECT_THAT([&] { softshrink(on_gpu(x), {}, on_gpu(x), &stream); },
              ThrowsMessage<CudaError>(::testing::ContainsRegex(
                  "^softshrink: cuLaunchKernel failed.*700.*a kernel that ran earlier")));
  EXPECT_TRUE(stream.work.empty());
}

TEST_F(CudaDriver, UnsupportedDevicesAreNamed) {
  EXPECT_THAT([&] { softshrink(on_gpu(x, 2), {}, on_gpu(x, 2)); },
              ThrowsMessage<CudaError>(HasSubstr("cuda:2 is sm_70 but must be sm_75 or later")));
  EXPECT_THAT([&] { softshrink(on_gpu(x, 3), {}, on_gpu(x, 3)); },
              ThrowsMessage<CudaError>(HasSubstr("there is no device cuda:3")));
}

TEST_F(CudaDriver, EveryEntryPointReportsAFailedInitialization) {
  const auto print_errors = [&] {
    fake->initialization_result = 100;
    const std::function<void()> calls[] = {[&] { softshrink(x, {}, x, Engine::cuda); },
                                           [&] { softshrink(on_gpu(x), {}, on_gpu(x)); },
                                           [&] { (void)softshrink(on_gpu(x)); }};
    for (const auto& call : calls) {
      try {
        call();
      } catch (const CudaError& error) {
        std::cerr << error.what() << '\n';
      }
    }
    std::_Exit(is_available(Engine::cuda) ? 1 : 0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process has not initialized CUDA.
  EXPECT_EXIT(print_errors(), ::testing::ExitedWithCode(0),
              "(softshrink: cuInit failed[^\n]*100[^\n]*\n){3}");
}

TEST_F(CudaDriver, IndicesExceed32Bits) {
  constexpr std::int64_t kCount = (std::int64_t{1} << 33) + 8200;
  void* const memory = mmap(nullptr, 2 * kCount, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  const std::span tail = std::span(static_cast<bfloat16*>(memory), kCount).last(100);
  std::fill(tail.begin(), tail.end(), bfloat16(3));
  const auto view = [&](Dims shape, Dims strides) {
    return TensorView(memory, DType::bfloat16, shape, strides, Device::cuda);
  };
  fake->max_block_count = 2;
  softshrink(view({kCount}, {}), {}, view({kCount}, {}));
  EXPECT_THAT(std::vector<float>(tail.begin(), tail.end()), Each(2.5f));
  const TensorView even = view({kCount / 4, 2}, {4, 1});  // The first two of every four elements.
  softshrink(even, {}, even);
  for (int i = 0; i < 100; ++i) ASSERT_EQ(tail[i], i % 4 < 2 ? 2 : 2.5f) << i;

  // Three interleaved tables, whose last rows are elements 97, 98 and 99 of the tail.
  constexpr std::int64_t kRows = kCount - 2;
  const auto table = [&](int k) {
    const std::int64_t first = (kRows - 1) % 3 + k;
    return TensorView(static_cast<bfloat16*>(memory) + first, DType::bfloat16,
                      {(kRows - 1) / 3 + 1, 1}, {3, 1}, Device::cuda);
  };
  std::array grad{bfloat16(2)};
  const std::array rows{(kRows - 1) / 3};
  sparse_apply_ftrl(table(0), table(1), table(2), on_gpu({grad.data(), {1, 1}}), on_gpu(rows),
                    {.lr = 1});
  EXPECT_EQ(tail[98], 6.5f);
  munmap(memory, 2 * kCount);
}

TEST_F(CudaDriver, ManyTensorsShareLaunches) {
  const FtrlParams params[] = {{.lr = 1}, {.lr = 2, .lr_power = -0.3f}};
  std::deque<Arrays> arrays, expected;
  std::deque<TensorView> views;
  std::deque<std::vector<const TensorView*>> tensors;
  std::vector<detail::OperatorCall> calls;
  runner = run_on_fake_driver;
  for (int i = 0; i < 200; ++i) {
    const FtrlParams& call_params = params[i % 70 == 0 ? 1 : 0];
    const OperatorTestCase ftrl =
        make_test_case("apply_ftrl", {{"lr", call_params.lr}, {"lr_power", call_params.lr_power}});
    const DTypes dtypes{i % 4 == 1 ? DType::float32 : DType::bfloat16, DType::float32};
    arrays.push_back(ftrl.make_typical_arrays(dtypes, rng() % (i % 10 == 0 ? 9000 : 20), rng));
    expected.push_back(run_contiguous(ftrl, arrays.back()));
    tensors.emplace_back();
    for (const Array& array : arrays.back()) {
      tensors.back().push_back(&views.emplace_back(on_gpu(array.view())));
    }
    calls.push_back({{tensors.back(), &call_params}, &apply_ftrl.get_operator()});
  }
  runner = nullptr;
  fake->launch_count = 0;
  detail::Batch(calls).run();
  EXPECT_LE(fake->launch_count, 5);
  for (int i = 0; i < 200; ++i) ASSERT_TRUE(are_identical(arrays[i], expected[i])) << i;
}

}  // namespace
}  // namespace tilewise::testing
