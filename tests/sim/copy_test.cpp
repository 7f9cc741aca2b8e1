// Copies, buffers and queues.
#include "support.h"

TEST(Copies, GapsAreInBlocks) {
  const GlobalBuffer<float> x(make_sequence(64)), y(64);
  run_on_core([&](TestPipe& pipe) {
    const auto a = pipe.make_tensor(std::vector<float>(32, -1));
    DataCopy(a, x[1], {2, 1, 2, 1});
    EXPECT_THAT(read_values(a[7], 2), ElementsAre(8, -1));
    EXPECT_EQ(a.GetValue(16), 25);
    DataCopy(y[3], a, {2, 1, 1, 3});
  });
  EXPECT_EQ(y.get_values()[10], 8);
  EXPECT_EQ(y.get_values()[11], 0);
  EXPECT_EQ(y.get_values()[35], 25);
}

TEST(Copies, Padding) {
  const GlobalBuffer<float> x(make_sequence(16, 1));
  run_on_core([&](TestPipe& pipe) {
    const auto a = pipe.allocate_uninitialized(24);
    DataCopyPad(a, x[0], {2, 12, 4, 0, 0}, {true, 0, 0, 9});
    EXPECT_THAT(read_values(a, 16), ElementsAre(1, 2, 3, 1, 1, 1, 1, 1, 5, 6, 7, 5, 5, 5, 5, 5));
    DataCopyPad(a, x[0], {2, 12, 0, 1, 0}, {true, 2, 1, 9});
    EXPECT_THAT(read_values(a, 9), ElementsAre(9, 9, 1, 2, 3, 9, 9, 9, 5));
    EXPECT_THAT(read_values(a[16], 4), ElementsAre(9, 9, 4, 5));
    SetPadValue(7.0f);
    DataCopyPad(a, x[0], {1, 4, 0, 0}, {false, 1, 0, 0});
    EXPECT_THAT(read_values(a, 3), ElementsAre(7, 1, 7));
  });
}

TEST(Copies, CopyOutWritesOnlyTheRows) {
  const GlobalBuffer<uint8_t> y(8);
  run_on_core([&](TestPipe& pipe) {
    DataCopyPad(y[0], pipe.make_tensor(make_sequence<uint8_t>(96, 1)), {2, 3, 1, 2, 0});
    DataCopyPad(y[1000], LocalTensor<uint8_t>(), {1, 0, 0, 0, 0});
  });
  EXPECT_THAT(y.get_values(), ElementsAre(1, 2, 3, 0, 0, 65, 66, 67));
}

TEST(Copies, AtomicsApplyInCoreOrder) {
  float expected = 1;
  const auto get_term = [](int64_t core) {
    return std::ldexp(1.1f, static_cast<int>(core * 7 % 30));
  };
  for (int core = 0; core < 40; ++core) expected += get_term(core);
  for (const int threads : {1, 2, 8}) {
    const GlobalBuffer<float> y(16);
    run_on_cores(40,
                 [&](TestPipe& pipe) {
                   GlobalTensor<float> output = y[0];
                   if (GetBlockIdx() == 0) Fill(output, 16, 1.0f);
                   SyncAll();
                   const auto a = pipe.make_tensor(std::vector<float>(8, get_term(GetBlockIdx())));
                   SetAtomicAdd<float>();
                   DataCopy(y[0], a, 8);
                   SetAtomicMax<float>();
                   DataCopy(y[8], a, 8);
                   SetAtomicNone();
                 },
                 {sim::kA2, threads});
    EXPECT_EQ(y.get_values()[7], expected);
    EXPECT_EQ(y.get_values()[8], std::ldexp(1.1f, 29));
  }
}

TEST(Queues, BuffersAreContiguousAndAllocatedRoundRobin) {
  run_on_core([](TestPipe& pipe) {
    TQue<QuePosition::VECIN, 2> queue;
    pipe.InitBuffer(queue, 2, 33);
    const auto first = queue.AllocTensor<uint8_t>();
    queue.FreeTensor(first);
    const auto second = queue.AllocTensor<uint8_t>();
    const auto third = queue.AllocTensor<uint8_t>();
    EXPECT_EQ(second.GetSize(), 64);
    EXPECT_EQ(second.GetPhyAddr(), third.GetPhyAddr(64));
    EXPECT_EQ(pipe.allocate_uninitialized<uint8_t>(1).GetPhyAddr(), second.GetPhyAddr(64));
    EXPECT_FALSE(queue.HasIdleBuffer() || queue.HasTensorInQue());

    second.SetValue(32, 9);
    queue.EnQue(second[32].ReinterpretCast<half>());
    queue.EnQue<uint8_t>(third);
    EXPECT_FALSE(queue.VacantInQue());
    EXPECT_EQ(LocalTensor<uint8_t>(TPosition::VECCALC, 96, 1).GetValue(0), 9);
    EXPECT_EQ(queue.DeQue<uint8_t>().GetValue(32), 9);
    EXPECT_EQ(queue.GetTensorCountInQue(), 1);
    queue.FreeTensor(queue.DeQue<float>());
    queue.FreeTensor(second);
  });
}

TEST(Queues, InPlaceFormsAndReset) {
  const GlobalBuffer<float> x(make_sequence(8));
  run_on_core([&](TestPipe& pipe) {
    pipe.allocate_uninitialized(49152);
    pipe.Reset();
    TQue<TPosition::VECIN, 0> queue;
    pipe.InitBuffer(queue, 1, 32);
    LocalTensor<float> a;
    queue.AllocTensor(a);
    DataCopy(a, x[0], 8);
    queue.EnQue(a);
    queue.DeQue(a);
    Add(a, a, a, 8);
    EXPECT_EQ(a(7), 14);
    queue.FreeTensor(a);
    EXPECT_EQ(pipe.AllocEventID<HardEvent::V_MTE2>(), 1);
    EXPECT_EQ(pipe.FetchEventID<HardEvent::V_MTE2>(), 2);
    pipe.ReleaseEventID<HardEvent::V_MTE2>(1);
  });
}
