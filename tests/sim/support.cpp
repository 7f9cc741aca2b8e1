#include "support.h"

using testing::internal::CaptureStderr;
using testing::internal::GetCapturedStderr;

std::string expect_error(Rule rule, const std::function<void(TestPipe&, bool)>& kernel, int cores,
                         const sim::Options& options) {
  EXPECT_NO_THROW(run_on_cores(
      cores, [&](TestPipe& pipe) { kernel(pipe, false); }, options));
  CaptureStderr();
  try {
    run_on_cores(
        cores, [&](TestPipe& pipe) { kernel(pipe, true); }, options);
  } catch (const sim::Error& error) {
    EXPECT_EQ(GetCapturedStderr(), error.what() + std::string("\n"));
    EXPECT_EQ(error.rule, rule) << error.what();
    EXPECT_THAT(error.site.file, testing::EndsWith("_test.cpp")) << error.what();
    EXPECT_EQ(error.site.line, expected_error_line) << error.what();
    return error.what();
  }
  ADD_FAILURE() << "the fault at line " << expected_error_line << " was not reported"
                << GetCapturedStderr();
  return "";
}
