// Races between pipes, between cores, and with the scalar cache.
#include <random>

#include "support.h"

TEST(Races, CopyInThenCompute) {
  const GlobalBuffer<float> x(64);
  const auto report = expect_error(Rule::race, [&](TestPipe& pipe, bool inject_fault) {
    const auto a = pipe.allocate_uninitialized(64);
    DataCopy(a, x[0], 64);
    if (!inject_fault) set_and_wait_flag<HardEvent::MTE2_V>();
    FAULT(Abs(a[8], a[8], 8));
  });
  EXPECT_THAT(report, HasSubstr("Abs on pipe V reads bytes 32 to 63 of the TBuf"));
  EXPECT_THAT(report, HasSubstr("races_test.cpp:" + std::to_string(expected_error_line - 2) +
                                " on pipe MTE2"));
  EXPECT_THAT(report, HasSubstr("SetFlag<HardEvent::MTE2_V>"));
}

TEST(Races, FlagOrdersOnlyEarlierInstructions) {
  const GlobalBuffer<float> x(64);
  expect_error(Rule::race, [&](TestPipe& pipe, bool inject_fault) {
    const auto a = pipe.allocate_uninitialized(64);
    if (inject_fault) SetFlag<HardEvent::V_MTE3>(0);
    Duplicate(a, 1.0f, 64);
    if (!inject_fault) SetFlag<HardEvent::V_MTE3>(0);
    WaitFlag<HardEvent::V_MTE3>(0);
    FAULT(DataCopy(x[0], a, 64));
  });
}

TEST(Races, InputQueueDoesNotOrderACopyOut) {
  const GlobalBuffer<float> x(64), y(64);
  const auto copy_through = [&](TestPipe& pipe, auto queue) {
    pipe.InitBuffer(queue, 1, 32);
    for (int offset = 0; offset < 64; offset += 8) {
      const auto a = queue.template AllocTensor<float>();
      DataCopy(a, x[offset], 8);
      queue.EnQue(a);
      FAULT(DataCopy(y[offset], queue.template DeQue<float>(), 8));
      queue.FreeTensor(a);
    }
  };
  const auto report = expect_error(Rule::race, [&](TestPipe& pipe, bool inject_fault) {
    if (inject_fault) return copy_through(pipe, TQue<TPosition::VECIN, 1>());
    copy_through(pipe, TQueBind<TPosition::VECIN, TPosition::VECOUT, 1>());
  });
  EXPECT_THAT(report, HasSubstr("MTE2_MTE3"));
}

TEST(Races, GlobalMemoryRaceSurvivesHistoryCompaction) {
  const GlobalBuffer<float> x(80000);
  const auto report = expect_error(Rule::race, [&](TestPipe& pipe, bool inject_fault) {
    const auto a = pipe.make_tensor(make_sequence(8));
    for (int offset = 0; offset < 80000; offset += 8) {
      if (offset == (inject_fault ? 40000 : 40008)) set_and_wait_flag<HardEvent::MTE3_MTE2>();
      DataCopy(x[offset], a, 8);
    }
    FAULT(DataCopy(pipe.allocate_uninitialized(8), x[40000], 8));
  });
  EXPECT_THAT(report, HasSubstr("MTE3_MTE2"));
}

TEST(Races, OrderIsTransitiveThroughTheScalarPipe) {
  const GlobalBuffer<float> x(8);
  expect_error(Rule::race, [&](TestPipe& pipe, bool inject_fault) {
    const auto a = pipe.allocate_uninitialized(8);
    DataCopy(a, x[0], 8);
    if (!inject_fault) a.GetValue(0);
    FAULT(Abs(a, a, 8));
  });
}

TEST(Races, WithoutAutoSync) {
  sim::Options options;
  options.auto_sync = false;
  const auto report = expect_error(
      Rule::race,
      [](TestPipe& pipe, bool inject_fault) {
        const auto a = pipe.allocate_uninitialized(8);
        Duplicate(a, 1.0f, 8);
        if (!inject_fault) PipeBarrier<PIPE_V>();
        FAULT(Abs(a, a, 8));
      },
      1, options);
  EXPECT_THAT(report, HasSubstr("PipeBarrier<PIPE_V>"));
  expect_error(
      Rule::race,
      [](TestPipe& pipe, bool inject_fault) {
        const auto a = pipe.make_tensor(make_sequence(8));
        if (!inject_fault) set_and_wait_flag<HardEvent::S_V>();
        FAULT(Abs(a, a, 8));
      },
      1, options);
}

// Compares the race detector with happens-before reachability on random programs.
TEST(Races, AgreeWithAnExplicitGraph) {
  struct Step {
    int pipe;          // 0 V, 1 MTE2, 2 MTE3.
    int waiting_pipe;  // The pipe that waits for it, or -1 for an access.
    int first, blocks;
  };
  constexpr pipe_t kPipes[] = {PIPE_V, PIPE_MTE2, PIPE_MTE3};
  std::mt19937 rng(4);
  const GlobalBuffer<float> in(32), out(32 * 16);
  int racy_count = 0;
  testing::internal::CaptureStderr();
  for (int trial = 0; trial < 1000; ++trial) {
    std::vector<Step> steps;
    std::vector<bool> finished_for[3];
    bool expected = false;
    for (int i = 0; i < 14; ++i) {
      const int first = static_cast<int>(rng() % 4);
      const Step step{static_cast<int>(rng() % 3),
                      rng() % 5 == 0 ? -1 : static_cast<int>(rng() % 3), first,
                      1 + static_cast<int>(rng() % (4 - first))};
      for (int k = 0; k < i; ++k) {
        const Step& earlier = steps[k];
        if (step.waiting_pipe >= 0) {
          if (earlier.pipe == step.pipe || finished_for[step.pipe][k])
            finished_for[step.waiting_pipe][k] = true;
        } else if (earlier.waiting_pipe < 0 && !finished_for[step.pipe][k] &&
                   (earlier.pipe != step.pipe || step.pipe == 1)) {
          expected |= earlier.first < first + step.blocks && first < earlier.first + earlier.blocks;
        }
      }
      steps.push_back(step);
      for (auto& finished : finished_for) finished.push_back(false);
    }
    const auto kernel = [&](TestPipe& test_pipe) {
      const auto a = test_pipe.make_tensor(make_sequence(32));
      int offset = 0;
      for (const auto& [pipe, waiting_pipe, first, blocks] : steps) {
        if (waiting_pipe == pipe) pipe_barrier(kPipes[pipe]);
        if (waiting_pipe >= 0)
          set_flag(kPipes[pipe], kPipes[waiting_pipe], 0),
              wait_flag(kPipes[pipe], kPipes[waiting_pipe], 0);
        if (waiting_pipe < 0 && pipe == 0) Duplicate(a[8 * first], 1.0f, 8 * blocks);
        if (waiting_pipe < 0 && pipe == 1) DataCopy(a[8 * first], in[0], 8 * blocks);
        if (waiting_pipe < 0 && pipe == 2) DataCopy(out[offset += 32], a[8 * first], 8 * blocks);
      }
    };
    if (expected) {
      EXPECT_THROW(run_on_core(kernel), sim::Error) << trial;
    } else {
      EXPECT_NO_THROW(run_on_core(kernel)) << trial;
    }
    racy_count += expected ? 1 : 0;
  }
  testing::internal::GetCapturedStderr();
  EXPECT_THAT(racy_count, testing::AllOf(testing::Gt(200), testing::Lt(800)));
}

TEST(Races, CoresOverwriteEachOther) {
  const GlobalBuffer<float> y(64);
  const auto report = expect_error(
      Rule::cores,
      [&](TestPipe& pipe, bool inject_fault) {
        const auto a = pipe.make_tensor(make_sequence(8));
        FAULT(DataCopyPad(y[GetBlockIdx() * 5], a, {1, inject_fault ? 32 : 20, 0, 0}));
      },
      4);
  EXPECT_THAT(report, HasSubstr("core 1: DataCopyPad writes bytes 20 to 31"));
  EXPECT_THAT(report, HasSubstr("on core 0"));
}

TEST(Races, CoreReadsWhatAnotherWrites) {
  const GlobalBuffer<float> y(32);
  expect_error(
      Rule::cores,
      [&](TestPipe& pipe, bool inject_fault) {
        DataCopy(y[GetBlockIdx() * 8], pipe.make_tensor(make_sequence(8)), 8);
        inject_fault ? PipeBarrier<PIPE_ALL>() : SyncAll();
        FAULT(DataCopy(pipe.allocate_uninitialized(32), y[0], 32));
      },
      4);
}

TEST(Races, CoresShareACacheLine) {
  const GlobalBuffer<float> y(33);
  expect_error(
      Rule::cores,
      [&](TestPipe&, bool inject_fault) {
        FAULT(y[0].SetValue(GetBlockIdx() * (inject_fault ? 15 : 16), 1));
      },
      2);
  float next = 1;
  expect_error(
      Rule::cores,
      [&](TestPipe&, bool inject_fault) {
        FAULT(y[0](GetBlockIdx() * (inject_fault ? 15 : 16)) = next + (inject_fault ? 2 : 1));
      },
      2);
}

TEST(Races, ScalarCacheIsNotCoherent) {
  const GlobalBuffer<float> y(16);
  const auto flush = [&] { DataCacheCleanAndInvalid<float, CacheLine::SINGLE_CACHE_LINE>(y[0]); };
  expect_error(Rule::cache, [&](TestPipe& pipe, bool inject_fault) {
    y[0].SetValue(3, 1);
    if (!inject_fault) flush();
    FAULT(DataCopy(pipe.allocate_uninitialized(8), y[0], 8));
  });
  expect_error(Rule::cache, [&](TestPipe& pipe, bool inject_fault) {
    y[0].GetValue(15);
    DataCopy(y[0], pipe.make_tensor(make_sequence(8)), 8);
    if (!inject_fault) flush();
    FAULT(y[0].GetValue(3));
  });
  expect_error(
      Rule::cache,
      [&](TestPipe&, bool inject_fault) {
        if (GetBlockIdx() == 0) y[0].SetValue(3, 1);
        if (!inject_fault) flush();
        SyncAll();
        if (GetBlockIdx() == 1) FAULT(y[0].GetValue(3));
      },
      2);
}
