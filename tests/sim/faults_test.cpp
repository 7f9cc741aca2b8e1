// Each rule reports a faulty kernel at the expected line, and accepts the corrected kernel.
#include "support.h"

using InQueue = TQue<TPosition::VECIN, 1>;

TEST(Faults, VectorAccessOutOfBounds) {
  const auto report = expect_error(Rule::bounds, [](TestPipe& pipe, bool inject_fault) {
    const auto x = pipe.allocate_uninitialized(64);
    FAULT(Duplicate(x, 1.0f, inject_fault ? 65 : 64));
  });
  EXPECT_THAT(report,
              HasSubstr("core 0: Duplicate needs 260 bytes of its destination, which has 256"));
  EXPECT_THAT(report, HasSubstr("the TBuf created at"));
  expect_error(Rule::bounds, [](TestPipe& pipe, bool inject_fault) {
    const auto x = pipe.allocate_uninitialized(136);
    FAULT(Duplicate(x, 1.0f, inject_fault ? 9 : 8, 2, 1, 16));
  });
}

TEST(Faults, IndexOutOfBounds) {
  expect_error(Rule::bounds, [](TestPipe& pipe, bool inject_fault) {
    FAULT(pipe.allocate_uninitialized(8)[inject_fault ? 8 : 7]);
  });
  expect_error(Rule::bounds, [](TestPipe& pipe, bool inject_fault) {
    FAULT(pipe.allocate_uninitialized(8).SetValue(inject_fault ? -1 : 0, 1));
  });
  expect_error(Rule::bounds, [](TestPipe& pipe, bool inject_fault) {
    FAULT(pipe.allocate_uninitialized(8)(inject_fault ? 8 : 7) = 1);
  });
  expect_error(Rule::bounds, [](TestPipe& pipe, bool inject_fault) {
    FAULT(pipe.allocate_uninitialized(8).SetSize(inject_fault ? 9 : 3));
  });
  expect_error(Rule::bounds, [](TestPipe& pipe, bool inject_fault) {
    const auto x = pipe.make_tensor(make_sequence(8));
    const auto offsets = pipe.make_tensor<uint32_t>({inject_fault ? 32U : 28U});
    FAULT(Gather(pipe.allocate_uninitialized(8), x, offsets, 0, 1));
  });
}

TEST(Faults, GlobalAccessOutOfBounds) {
  const GlobalBuffer<float> x(60);
  const auto report = expect_error(Rule::bounds, [&](TestPipe& pipe, bool inject_fault) {
    FAULT(DataCopy(pipe.allocate_uninitialized(64), x[0], inject_fault ? 64 : 56));
  });
  EXPECT_THAT(report, HasSubstr("reads bytes 0 to 255 of global memory"));
  EXPECT_THAT(report, HasSubstr("which has 240 bytes"));
  for (const std::int64_t invalid_index : {-1LL, 60LL, 1000000LL, 1LL << 44}) {
    expect_error(Rule::bounds, [&](TestPipe&, bool inject_fault) {
      FAULT(x[inject_fault ? invalid_index : 59].SetValue(0, 1));
    });
    expect_error(Rule::bounds, [&](TestPipe&, bool inject_fault) {
      FAULT(x[inject_fault ? invalid_index : 59].GetValue(0));
    });
  }
  expect_error(Rule::bounds, [&](TestPipe&, bool inject_fault) {
    FAULT((inject_fault ? GlobalTensor<float>() : x[0]).GetValue(3));
  });
}

TEST(Faults, WriteToUnregisteredMemory) {
  std::vector<float> registered(8), other(80, 5);
  const sim::Borrowed borrowed(registered.data(), 32);
  expect_error(Rule::bounds, [&](TestPipe&, bool inject_fault) {
    GlobalTensor<float> source, destination;
    source.SetGlobalBuffer(other.data());
    destination.SetGlobalBuffer(inject_fault ? other.data() : registered.data());
    FAULT(destination.SetValue(1, source.GetValue(0)));
  });
  EXPECT_EQ(registered[1], 5);
}

TEST(Faults, TilingDataTooSmall) {
  const GlobalBuffer<int32_t> tiling(2);
  expect_error(Rule::bounds, [&](TestPipe&, bool inject_fault) {
    expected_error_line = __LINE__ + 1;
    GET_TILING_DATA_WITH_STRUCT(int64_t, count, tiling.get_address() + (inject_fault ? 4 : 0));
    EXPECT_EQ(count, 0);
  });
}

TEST(Faults, Misalignment) {
  const GlobalBuffer<float> x(64);
  const auto report = expect_error(Rule::alignment, [](TestPipe& pipe, bool inject_fault) {
    FAULT(Duplicate(pipe.allocate_uninitialized(64)[inject_fault ? 4 : 8], 1.0f, 8));
  });
  EXPECT_THAT(report, HasSubstr("32-byte boundary, but it starts at byte 16 of"));
  expect_error(Rule::alignment, [&](TestPipe& pipe, bool inject_fault) {
    FAULT(DataCopy(pipe.allocate_uninitialized(64), x[0], inject_fault ? 12 : 16));
  });
  expect_error(Rule::alignment, [&](TestPipe& pipe, bool inject_fault) {
    FAULT(DataCopyPad(pipe.allocate_uninitialized(8), x[0], {1, inject_fault ? 6 : 8, 0, 0}, {}));
  });
  expect_error(Rule::alignment, [](TestPipe& pipe, bool inject_fault) {
    const auto a = pipe.allocate_uninitialized(64);
    const auto bits = pipe.allocate_uninitialized<uint8_t>(32);
    FAULT(Compare(bits, a, a, CMPMODE::LT, inject_fault ? 32 : 64));
  });
}

TEST(Faults, BufferBudgets) {
  expect_error(Rule::budget, [](TestPipe& pipe, bool inject_fault) {
    FAULT(pipe.allocate_uninitialized<uint8_t>(inject_fault ? 196609 : 196608));
  });
  expect_error(Rule::budget,
               [](TestPipe& pipe, bool inject_fault) {
                 FAULT(pipe.allocate_uninitialized<uint8_t>(inject_fault ? 253953 : 253952));
               },
               1, {sim::k950});
  expect_error(Rule::budget, [](TestPipe& pipe, bool inject_fault) {
    for (int i = 0; i < (inject_fault ? 65 : 64); ++i) FAULT(pipe.allocate_uninitialized(8));
  });
  expect_error(Rule::parameter, [](TestPipe& pipe, bool inject_fault) {
    FAULT(pipe.allocate_uninitialized(inject_fault ? 0 : 1));
  });
}

TEST(Faults, InsufficientScratchSpace) {
  expect_error(Rule::budget, [](TestPipe& pipe, bool inject_fault) {
    const auto bits = pipe.allocate_uninitialized<uint8_t>(32);
    const auto x = pipe.allocate_uninitialized<float>((188416 - 32) / 4 + (inject_fault ? 1 : 0));
    FAULT(Select(x, bits, x, 0.0f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 8));
  });
  expect_error(Rule::budget, [](TestPipe& pipe, bool inject_fault) {
    const auto x = pipe.allocate_uninitialized<float>(inject_fault ? 49152 : 40000);
    FAULT(Sin(x, x[8], 8));
  });
}

TEST(Faults, EventIdsExhausted) {
  expect_error(Rule::budget, [](TestPipe& pipe, bool inject_fault) {
    InQueue queues[9];
    for (InQueue& queue : queues) {
      pipe.InitBuffer(queue, 1, 32);
      FAULT(queue.FreeTensor(queue.AllocTensor<float>()));
      if (!inject_fault) queue.FreeAllEvent();
    }
  });
}

TEST(Faults, QueueMisuse) {
  using Misuse = void (*)(InQueue&, InQueue&, const LocalTensor<float>&);
  const Misuse misuses[] = {
      [](auto& queue, auto&, auto&) { FAULT(queue.template DeQue<float>()); },
      [](auto&, auto& other, auto& x) { FAULT(other.EnQue(x)); },
      [](auto&, auto& other, auto& x) { FAULT(other.FreeTensor(x)); },
      [](auto& queue, auto&, auto& x) { FAULT(queue.EnQue(x), queue.EnQue(x)); },
      [](auto& queue, auto&, auto& x) { FAULT(queue.EnQue(x), queue.FreeTensor(x)); },
      [](auto& queue, auto&, auto& x) { FAULT(queue.FreeTensor(x), queue.FreeTensor(x)); },
      [](auto& queue, auto&, auto& x) { FAULT(queue.FreeTensor(x), Duplicate(x, 0.0f, 8)); },
      [](auto& queue, auto&, auto& x) {
        FAULT(queue.EnQue(x), queue.EnQue(queue.template AllocTensor<float>()));
      },
      [](auto&, auto&, auto&) { FAULT(InQueue().AllocTensor<float>()); },
      [](auto&, auto&, auto&) { FAULT(TBuf<>().Get<float>()); },
      [](auto&, auto&, auto&) { FAULT(Duplicate(LocalTensor<float>(), 0.0f, 8)); },
      [](auto&, auto&, auto& x) { FAULT(GetTPipePtr()->Reset(), Duplicate(x, 0.0f, 8)); },
      [](auto&, auto&, auto&) { FAULT(TPipe()); },
  };
  for (const Misuse misuse : misuses) {
    expect_error(Rule::queue, [&](TestPipe& pipe, bool inject_fault) {
      InQueue queue, other;
      pipe.InitBuffer(queue, 2, 32);
      pipe.InitBuffer(other, 1, 32);
      const auto x = queue.AllocTensor<float>();
      if (inject_fault) misuse(queue, other, x);
      queue.FreeTensor(x);
    });
  }
}

TEST(Faults, Leak) {
  expect_error(Rule::leak, [](TestPipe& pipe, bool inject_fault) {
    InQueue queue;
    pipe.InitBuffer(queue, 1, 32);
    queue.EnQue(FAULT(queue.AllocTensor<float>()));
    const auto x = queue.DeQue<float>();
    if (!inject_fault) queue.FreeTensor(x);
  });
}

TEST(Faults, Hangs) {
  expect_error(Rule::hang, [](TestPipe& pipe, bool inject_fault) {
    InQueue queue;
    pipe.InitBuffer(queue, inject_fault ? 1 : 2, 32);
    const auto first = queue.AllocTensor<float>();
    queue.FreeTensor(FAULT(queue.AllocTensor<float>()));
    queue.FreeTensor(first);
  });
  expect_error(Rule::hang, [](TestPipe&, bool inject_fault) {
    SetFlag<HardEvent::V_MTE3>(EVENT_ID0);
    FAULT(WaitFlag<HardEvent::V_MTE3>(inject_fault ? EVENT_ID1 : EVENT_ID0));
  });
  expect_error(Rule::hang, [](TestPipe& pipe, bool inject_fault) {
    TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> queue;
    pipe.InitBuffer(queue, 1, 32);
    queue.EnQue<TPosition::GM, TPosition::VECIN>(queue.AllocTensor<float>());
    if (inject_fault) FAULT(queue.DeQue<float>());
    queue.FreeTensor(queue.DeQue<TPosition::GM, TPosition::VECIN, float>());
  });
  const auto report = expect_error(
      Rule::hang,
      [](TestPipe&, bool inject_fault) {
        if (!inject_fault || GetBlockIdx() != 2) FAULT(SyncAll());
      },
      5);
  EXPECT_THAT(report, HasSubstr("core 2 has returned"));
  expect_error(
      Rule::hang,
      [](TestPipe&, bool inject_fault) {
        if (inject_fault) FAULT(SyncAll());
      },
      49);
  const GlobalBuffer<int32_t> unwritten_flag(1);
  expect_error(Rule::hang, [&](TestPipe&, bool inject_fault) {
    while (FAULT(unwritten_flag[0].GetValue(0)) == (inject_fault ? 0 : 1)) {
    }
  });
}

TEST(Faults, Flags) {
  expect_error(Rule::flag, [](TestPipe&, bool inject_fault) {
    FAULT(SetFlag<HardEvent::MTE2_V>(0));
    if (!inject_fault) WaitFlag<HardEvent::MTE2_V>(0);
  });
  const auto report = expect_error(Rule::flag, [](TestPipe& pipe, bool inject_fault) {
    InQueue queue;
    pipe.InitBuffer(queue, 1, 32);
    queue.FreeTensor(queue.AllocTensor<float>());
    const int id = inject_fault ? 0 : pipe.FetchEventID(HardEvent::V_MTE2);
    FAULT(set_flag(PIPE_V, PIPE_MTE2, id));
    wait_flag(PIPE_V, PIPE_MTE2, id);
  });
  EXPECT_THAT(report, HasSubstr("still set by FreeTensor"));
  expect_error(Rule::parameter, [](TestPipe&, bool inject_fault) {
    FAULT(pipe_barrier(inject_fault ? PIPE_S : PIPE_V));
  });
}

TEST(Faults, UnsupportedTypes) {
  const auto report = expect_error(Rule::type, [](TestPipe& pipe, bool inject_fault) {
    const auto x = pipe.allocate_uninitialized<bfloat16_t>(16);
    if (inject_fault) FAULT(Add(x, x, x, 16));
  });
  EXPECT_THAT(report, HasSubstr("Add does not take bfloat16_t on the A2, only float, half"));
  expect_error(Rule::type, [](TestPipe& pipe, bool inject_fault) {
    const auto mode = inject_fault ? RoundMode::CAST_NONE : RoundMode::CAST_RINT;
    const auto y = pipe.allocate_uninitialized<bfloat16_t>(16);
    const auto x = pipe.allocate_uninitialized(16);
    FAULT(Cast(y, x, mode, 16));
  });
  expect_error(Rule::type, [](TestPipe& pipe, bool inject_fault) {
    const auto x = pipe.allocate_uninitialized<int32_t>(64);
    const auto bits = pipe.allocate_uninitialized<uint8_t>(8);
    FAULT(Compare(bits, x, x, inject_fault ? CMPMODE::LT : CMPMODE::EQ, 64));
  });
}

TEST(Faults, TruncatedFields) {
  const GlobalBuffer<float> x(16384);
  const auto report = expect_error(Rule::truncation, [&](TestPipe& pipe, bool inject_fault) {
    DataCopyParams params;
    params.blockLen = (inject_fault ? 16384 : 16383) * sizeof(float);
    FAULT(DataCopyPad(pipe.allocate_uninitialized(16384), x[0], params, {}));
  });
  EXPECT_THAT(report, HasSubstr("blockLen = 65536, which its 16-bit field truncates to 0"));
  expect_error(Rule::truncation, [](TestPipe& pipe, bool inject_fault) {
    FAULT(Duplicate(pipe.allocate_uninitialized(16384), 0.0f, 64, inject_fault ? 256 : 255, 1, 8));
  });
}

TEST(Faults, ParametersOutOfRange) {
  const GlobalBuffer<float> x(4096);
  expect_error(Rule::parameter, [&](TestPipe& pipe, bool inject_fault) {
    const auto y = pipe.allocate_uninitialized(64);
    FAULT(DataCopyPad(y, x[0], {1, 4, 0, 0, 0}, {true, inject_fault ? 9 : 8, 0, 0}));
  });
  expect_error(Rule::parameter, [&](TestPipe& pipe, bool inject_fault) {
    const auto y = pipe.allocate_uninitialized(32768);
    FAULT(DataCopyPad(y, x[0], {inject_fault ? 4096 : 4095, 4, 0, 0}, {}));
  });
  expect_error(Rule::parameter, [](TestPipe& pipe, bool inject_fault) {
    const auto a = pipe.allocate_uninitialized<int32_t>(8);
    FAULT(ShiftLeft(a, a, inject_fault ? 33 : 32, 8));
  });
  expect_error(Rule::parameter, [](TestPipe& pipe, bool inject_fault) {
    FAULT(Duplicate(pipe.allocate_uninitialized(64), 0.0f, 64, 1, inject_fault ? 0 : 1, 8));
  });
  expect_error(Rule::bounds, [](TestPipe& pipe, bool inject_fault) {
    const auto y = pipe.allocate_uninitialized(8);
    const auto source = pipe.allocate_uninitialized(576);
    const auto work = pipe.allocate_uninitialized(inject_fault ? 8 : 16);
    FAULT(ReduceSum(y, source, work, 64, 9, 8));
  });
}

TEST(Faults, Overlap) {
  expect_error(Rule::overlap, [](TestPipe& pipe, bool inject_fault) {
    const auto x = pipe.allocate_uninitialized(512);
    FAULT(Cast(x, x.ReinterpretCast<half>()[inject_fault ? 0 : 512], RoundMode::CAST_NONE, 512));
  });
  expect_error(Rule::overlap, [](TestPipe& pipe, bool inject_fault) {
    const auto x = pipe.allocate_uninitialized(512);
    FAULT(Abs(x[inject_fault ? 64 : 0], x[inject_fault ? 0 : 64], 256));
  });
  expect_error(Rule::overlap, [](TestPipe& pipe, bool inject_fault) {
    const auto x = pipe.allocate_uninitialized(128);
    FAULT(Abs(x, x[inject_fault ? 8 : 0], 64));
  });
  expect_error(Rule::overlap, [](TestPipe& pipe, bool inject_fault) {
    const auto x = pipe.allocate_uninitialized(16);
    FAULT(Tanh(x, x[inject_fault ? 0 : 8], 8));
  });
}

TEST(Faults, UndefinedDataReachesGlobalMemory) {
  const GlobalBuffer<float> y(64);
  const auto report = expect_error(Rule::undefined, [&](TestPipe& pipe, bool inject_fault) {
    const auto x = pipe.allocate_uninitialized(64);
    Duplicate(x, 1.0f, inject_fault ? 61 : 64);
    Exp(x, x, 64);
    set_and_wait_flag<HardEvent::V_MTE3>();
    FAULT(DataCopy(y[0], x, 64));
  });
  EXPECT_THAT(report, HasSubstr("stores bytes 244 to 255 of"));
  expect_error(Rule::undefined, [&](TestPipe& pipe, bool inject_fault) {
    TQue<TPosition::VECOUT, 1> queue;
    pipe.InitBuffer(queue, 1, 32);
    for (int tile = 0; tile < 2; ++tile) {
      const auto x = queue.AllocTensor<float>();
      if (tile == 0 || !inject_fault) Duplicate(x, 1.0f, 8);
      queue.EnQue(x);
      FAULT(DataCopy(y[tile * 8], queue.DeQue<float>(), 8));
      queue.FreeTensor(x);
    }
  });
}

TEST(Faults, UndefinedDataIsTrackedPerBit) {
  // Lanes 0 to 2 are defined, and share a selector byte with undefined lanes.
  expect_error(Rule::undefined, [](TestPipe& pipe, bool inject_fault) {
    const auto x = pipe.allocate_uninitialized(64), y = pipe.allocate_uninitialized(64),
               ones = pipe.make_tensor(std::vector<float>(64, 1));
    const auto bits = pipe.allocate_uninitialized<uint8_t>(32);
    Duplicate(x, 1.0f, 3);
    Compares(bits, x, 0.0f, CMPMODE::GT, 64);
    Not(bits.ReinterpretCast<uint16_t>(), bits.ReinterpretCast<uint16_t>(), 4);
    Select(y, bits, pipe.allocate_uninitialized(64), ones, SELMODE::VSEL_TENSOR_TENSOR_MODE, 64);
    FAULT(y.GetValue(inject_fault ? 3 : 2));
  });
  expect_error(Rule::undefined, [](TestPipe& pipe, bool inject_fault) {
    const auto x = pipe.allocate_uninitialized(64);
    Duplicate(x, 1.0f, 63);
    ReduceSum(x, x, x, inject_fault ? 64 : 63);
    FAULT(x.GetValue(0));
  });
  const GlobalBuffer<float> x(8);
  expect_error(Rule::undefined, [&](TestPipe& pipe, bool inject_fault) {
    const auto padded = pipe.allocate_uninitialized(8);
    DataCopyPad(padded, x[0], {1, 8, 0, 0, 0}, {!inject_fault, 0, 1, 0});
    FAULT(padded.GetValue(2));
  });
}

TEST(Faults, Assertions) {
  const auto report = expect_error(Rule::assertion, [](TestPipe&, bool inject_fault) {
    expected_error_line = __LINE__ + 1;
    ASCENDC_ASSERT(!inject_fault, { KERNEL_LOG(KERNEL_ERROR, "got %d", inject_fault); });
  });
  EXPECT_THAT(report, HasSubstr("ASCENDC_ASSERT(!inject_fault)"));
  expect_error(Rule::assertion, [](TestPipe&, bool inject_fault) {
    try {
      if (inject_fault) FAULT(Trap());
    } catch (...) {  // The launch fails even if the kernel catches the error.
    }
  });
}
