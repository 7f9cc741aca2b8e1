// The fixture of the tests that inspect the fake driver.
#pragma once

#include "tests/cuda/fake_driver.h"
#include "tests/support.h"

namespace tilewise::testing {

class CudaDriver : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const char* reason = find_skip_reason(run_on_fake_driver)) GTEST_SKIP() << reason;
    *fake = {};
  }
  void TearDown() override {
    if (fake != nullptr) *fake = {};
  }

  void begin_capture() {
    stream.is_capturing = true;
    fake->capturing_stream = &stream;
  }

  FakeDriverState* fake = find_fake_driver();
  std::vector<float> x = std::vector<float>(4, 3);
  CUstream_st stream;
  std::mt19937 rng{1};
};

}  // namespace tilewise::testing
