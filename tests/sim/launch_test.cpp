// The host interface: the debugger's macros, threads, printing and cost.
#include <cfenv>
#include <fstream>
#include <nlohmann/json.hpp>
#include <thread>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "adv_api/math/sin.h"
#include "ascendc/host_api/tiling/template_argument.h"
#include "data_utils.h"
#include "kernel_tiling/kernel_tiling.h"
#include "support.h"

namespace {

ASCENDC_TPL_ARGS_DECL(Scale, ASCENDC_TPL_UINT_DECL(Buffers, 2, ASCENDC_TPL_UI_LIST, 1, 2), );
ASCENDC_TPL_SEL(ASCENDC_TPL_ARGS_SEL(ASCENDC_TPL_UINT_SEL(Buffers, ASCENDC_TPL_UI_LIST, 1, 2)), );

constexpr int kTile = 1024;

struct ScaleTiling {
  int32_t tiles;
  float factor;
};

template <class T, int Buffers>
__global__ __aicore__ void scale(GM_ADDR x, GM_ADDR y, GM_ADDR tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  REGISTER_TILING_DEFAULT(ScaleTiling);
  GET_TILING_DATA(data, tiling);
  GET_TILING_DATA_MEMBER(ScaleTiling, factor, factor, tiling);
  if ASCEND_IS_AIC
    return;
  GlobalTensor<T> source, destination;
  source.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(x) + GetBlockIdx() * data.tiles * kTile);
  destination.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(y) + GetBlockIdx() * data.tiles * kTile);
  TPipe pipe;
  TQue<TPosition::VECIN, 1> in;
  TQue<TPosition::VECOUT, 1> out;
  pipe.InitBuffer(in, Buffers, kTile * sizeof(T));
  pipe.InitBuffer(out, Buffers, kTile * sizeof(T));
  for (int offset = 0; offset < data.tiles * kTile; offset += kTile) {
    auto a = in.AllocTensor<T>();
    DataCopy(a, source[offset], kTile);
    in.EnQue(a);
    a = in.DeQue<T>();
    const auto b = out.AllocTensor<T>();
    Sqrt(b, a, kTile);
    Muls(b, b, TILING_KEY_IS(7) ? -factor : factor, kTile);
    in.FreeTensor(a);
    out.EnQue(b);
    DataCopy(destination[offset], out.DeQue<T>(), kTile);
    out.FreeTensor(b);
  }
}

struct Launch : testing::Test {
  void TearDown() override {
    SetKernelMode(KernelMode::MIX_MODE);
    ICPU_SET_TILING_KEY(0);
  }

  const GlobalBuffer<float> x{std::vector<float>(16 * kTile, 4)};
  const GlobalBuffer<float> y{16 * kTile};
  const GlobalBuffer<ScaleTiling> tiling{std::vector<ScaleTiling>{{8, 3}}};
};

std::string capture_stdout(const std::function<void()>& function) {
  testing::internal::CaptureStdout();
  function();
  return testing::internal::GetCapturedStdout();
}

}  // namespace

TEST_F(Launch, DebuggerMacros) {
  ICPU_SET_TILING_KEY(7);
  ICPU_RUN_KF((scale<float, 2>), 2, x.get_address(), y.get_address(), tiling.get_address());
  EXPECT_THAT(y.get_values(), Each(-6));
}

TEST_F(Launch, MixModeStartsTwoCoresForEachBlock) {
  const auto kernel = [] { AscendC::printf("%ld/%ld\n", GetBlockIdx(), GetBlockNum()); };
  EXPECT_EQ(capture_stdout([&] { ICPU_RUN_KF(kernel, 1); }), "[core 0] 0/1\n[core 1] 1/1\n");
  SetKernelMode(KernelMode::AIV_MODE);
  EXPECT_EQ(capture_stdout([&] { ICPU_RUN_KF(kernel, 1); }), "[core 0] 0/1\n");
}

TEST_F(Launch, ReportNamesTheArgumentAndTheLowestCore) {
  EXPECT_THAT(
      [&] {
        sim::launch({sim::kA2, 8}, 9, scale<float, 1>, x.get_address(), y.get_address(),
                    tiling.get_address());
      },
      testing::ThrowsMessage<sim::Error>(
          HasSubstr("core 2: DataCopy reads bytes 65536 to 69631 of argument 0")));
}

TEST_F(Launch, OutputOrderIsIndependentOfThreadCount) {
  std::string expected;
  for (const char* phase : {"before 1.5", "after"}) {
    for (int core = 0; core < 12; ++core)
      expected += "[core " + std::to_string(core) + "] " + phase + "\n";
  }
  const GlobalBuffer<int32_t> counters(12 * 8);
  const auto kernel = [&](TestPipe& pipe) {
    printf("before %g", half(1.5f));
    PRINTF("\n");
    SyncAll(counters[0], pipe.allocate_uninitialized<int32_t>(12 * 8));
    PRINTF("after\n");
  };
  for (const int threads : {1, 3, 12}) {
    EXPECT_EQ(capture_stdout([&] { run_on_cores(12, kernel, {sim::kA2, threads}); }), expected);
  }
}

TEST_F(Launch, DumpTensorShowsUndefinedElements) {
  const std::string output = capture_stdout([&] {
    run_on_core([&](TestPipe& pipe) {
      DumpTensor(pipe.make_tensor<int8_t>({-1, 2}), 5, 3);
      DumpTensor(x[1], 6, 2);
    });
  });
  EXPECT_THAT(output, testing::MatchesRegex(
                          R"(.core 0. DumpTensor 5, 3 int8_t .*: -1 2 \?.*6, 2 float .*: 4 4.)"));
}

TEST_F(Launch, SingleThreadRunsOnTheCallingThread) {
  const auto caller = std::this_thread::get_id();
  int next_core = 0;
  run_on_cores(1000,
               [&](TestPipe&) {
                 EXPECT_EQ(std::this_thread::get_id(), caller);
                 EXPECT_EQ(GetBlockIdx(), next_core++);
               },
               {sim::kA2, 1});
  EXPECT_EQ(next_core, 1000);
}

TEST_F(Launch, IgnoresAndRestoresTheCallersFloatEnvironment) {
  std::fesetround(FE_UPWARD);
#ifdef __x86_64__
  _mm_setcsr(_mm_getcsr() | 0x8040);  // Flush-to-zero and denormals-are-zero.
#endif
  run_on_core([](TestPipe& pipe) {
    const auto a = pipe.make_tensor<float>({1, 0x1p-149f});
    Add(a, a, pipe.make_tensor<float>({0x1p-30f, 0x1p-149f}), 2);
    EXPECT_THAT(read_values(a.ReinterpretCast<uint32_t>(), 2), ElementsAre(0x3f800000, 2));
  });
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetenv(FE_DFL_ENV);
}

TEST_F(Launch, KernelExceptionPropagatesPastABarrier) {
  const auto kernel = [](TestPipe&) {
    if (GetBlockIdx() == 3) throw std::out_of_range("kernel exception");
    SyncAll();
  };
  EXPECT_THROW(run_on_cores(8, kernel), std::out_of_range);
}

TEST_F(Launch, InvalidHostCallsThrow) {
  EXPECT_THROW(sim::launch(0, [] {}), sim::Error);
  EXPECT_THROW(sim::launch(65536, [] {}), sim::Error);
  EXPECT_THROW(GetBlockIdx(), sim::Error);
  EXPECT_THROW(GmAlloc(SIZE_MAX), sim::Error);
  auto* const memory = static_cast<uint8_t*>(GmAlloc(100));
  EXPECT_THROW(GmFree(memory + 1), sim::Error);
  memory[-1] = 0;
  EXPECT_THROW(GmFree(memory), sim::Error);
}

TEST_F(Launch, WarnsWhenAtomicModeIsLeftEnabled) {
  testing::internal::CaptureStderr();
  sim::launch(2, [] { SetAtomicAdd<float>(); });
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("warning: SetAtomicAdd leaves"));
}

TEST_F(Launch, CostCountsAndOverlaps) {
  const auto single_buffered =
      sim::launch(2, scale<float, 1>, x.get_address(), y.get_address(), tiling.get_address());
  sim::Options options;
  options.timeline = testing::TempDir() + "tilewise_timeline.json";
  const auto cost = sim::launch(options, 2, scale<float, 2>, x.get_address(), y.get_address(),
                                tiling.get_address());
  EXPECT_EQ(cost.bytes_in, 16 * kTile * 4);
  EXPECT_EQ(cost.bytes_out, cost.bytes_in);
  EXPECT_THAT(cost.instructions, ElementsAre(testing::Pair("DataCopy", 32),
                                             testing::Pair("Muls", 16), testing::Pair("Sqrt", 16)));
  EXPECT_EQ(cost.peak_buffer_bytes, 4 * kTile * 4);
  EXPECT_EQ(cost.busy(sim::Pipe::v), 8 * (kTile / 32 + kTile / 64));
  EXPECT_EQ(cost.busy(sim::Pipe::mte2), 8 * kTile * 4 / 32);
  EXPECT_EQ(cost.busy_cycles, single_buffered.busy_cycles);
  EXPECT_LT(cost.cycles, 0.8 * static_cast<double>(single_buffered.cycles));

  double end = 0, busy = 0;
  const auto trace = nlohmann::json::parse(std::ifstream(options.timeline));
  for (const auto& event : trace["traceEvents"]) {
    if (event["ph"] != "X") continue;
    end = std::max(end, event["ts"].get<double>() + event["dur"].get<double>());
    busy += event["dur"].get<double>() / 2;
  }
  EXPECT_NEAR(end * 1000, static_cast<double>(cost.cycles), 0.5);
  EXPECT_GT(busy, 1.8 * end);
  std::remove(options.timeline.c_str());
}

TEST_F(Launch, DataFiles) {
  const std::string path = testing::TempDir() + "tilewise_data.bin";
  size_t size = 0;
  ASSERT_TRUE(WriteFile(path, x.get_address(), 8));
  EXPECT_FALSE(ReadFile(path, size, y.get_address(), 7));
  EXPECT_EQ(y.get_values()[0], 0);
  ASSERT_TRUE(ReadFile(path, size, y.get_address(), 100));
  EXPECT_EQ(size, 8);
  EXPECT_EQ(y.get_values()[1], 4);
  std::remove(path.c_str());
  EXPECT_FALSE(ReadFile(path, size, y.get_address(), 100));
}
