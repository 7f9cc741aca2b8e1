// An error names the argument, its value and the requirement, and leaves every tensor unmodified.
#include <limits>

#include "tests/support.h"

namespace tilewise::testing {

class Errors : public ::testing::Test {
 protected:
  template <class Error = ValueError, class Call>
  void expect_error(const char* message, Call call) {
    const auto before = std::array{a, b, c, d};
    EXPECT_THAT(call, ::testing::ThrowsMessage<Error>(::testing::HasSubstr(message)));
    EXPECT_EQ((std::array{a, b, c, d}), before) << message;
  }

  std::vector<float> a{1, 2, 3, 4}, b{5, 6, 7, 8}, c{9, 10, 11, 12}, d{13, 14, 15, 16};
  std::vector<float16> half_a = std::vector(4, float16(1));
  std::vector<float16> half_b = half_a;
  const FtrlParams ftrl{.lr = 1};
};

TEST_F(Errors, Parameters) {
  expect_error("softshrink: lambd is -1 but must be finite and at least 0",
               [&] { softshrink(a, {.lambd = -1}, b); });
  expect_error("softshrink_grad: lambd is inf",
               [&] { softshrink_grad(a, b, {.lambd = kInfinity}, c); });
  expect_error("apply_ftrl: lr is 0 but must be finite and greater than 0",
               [&] { apply_ftrl(a, b, c, d, {}); });
  for (const auto& parameter : ops::ApplyFtrl::parameters) {
    for (const float value : {kNaN, kInfinity, -kInfinity, -1e-40f}) {
      if (std::get<0>(parameter.member) == &FtrlParams::lr_power && std::isfinite(value)) continue;
      FtrlParams params = ftrl;
      params.*std::get<0>(parameter.member) = value;
      const std::string prefix = std::string(": ") + parameter.name + " is ";
      expect_error(prefix.c_str(), [&] { apply_ftrl(a, b, c, d, params); });
      expect_error(prefix.c_str(), [&] {
        sparse_apply_ftrl(a, b, c, d, std::array{0, 1, 2, 3}, params);
      });
    }
  }
  expect_error("lambd is -1", [] { (void)softshrink(std::vector<float>(), {.lambd = -1}); });
}

TEST_F(Errors, DTypes) {
  expect_error<TypeError>("out is float16 but must be float32, like x",
                          [&] { softshrink(a, {}, half_a); });
  expect_error<TypeError>("x is int32 but must be float32, float16 or bfloat16", [] {
    (void)softshrink(std::array{1, 2});
  });
  expect_error<TypeError>("linear is float16 but must be float32, like accum",
                          [&] { apply_ftrl(half_a, b, half_b, half_a, ftrl); });
  expect_error<TypeError>("accum is float16 but must be float32, like var",
                          [&] { apply_ftrl(a, half_a, half_b, d, ftrl); });
  expect_error<TypeError>("grad is float32 but must be float16, like var",
                          [&] { apply_ftrl(half_a, b, c, d, ftrl); });
  expect_error<TypeError>("holds float32, not float16", [&] {
    const Tensor result = softshrink(a);
    result.values<float16>();
  });
}

TEST_F(Errors, Shapes) {
  expect_error("dy has shape [2, 2] but must match y, of shape [4]", [&] {
    asinh_grad(a, {b.data(), {2, 2}}, c);
  });
  expect_error("dy has shape [1]", [&] { (void)asinh_grad(a, std::span(b).first(1)); });
  expect_error("x has rank 17 but the limit is 16", [&] {
    softshrink({a.data(), Shape(17, 1)}, {}, b);
  });
  expect_error("x has shape [-2, -2] but no extent", [&] {
    softshrink({a.data(), {-2, -2}}, {}, b);
  });
  expect_error("one stride for each dimension", [&] {
    softshrink({a.data(), {2, 2}, {1}}, {}, b);
  });
  constexpr std::int64_t kMinInt64 = std::numeric_limits<std::int64_t>::min();
  expect_error("at most 2^56", [&] { softshrink({a.data(), {4}, {kMinInt64}}, {}, b); });
  expect_error("at most 2^56", [&] { (void)softshrink({a.data(), {1LL << 32, 1LL << 32}}); });
}

TEST_F(Errors, Memory) {
  expect_error("x has shape [4] but its data is null", [&] {
    softshrink({static_cast<float*>(nullptr), {4}}, {}, b);
  });
  expect_error("on CUDA must be aligned to 4 bytes", [&] {
    const TensorView x(reinterpret_cast<char*>(a.data()) + 2, DType::float32, {1}, {},
                       Device::cuda);
    softshrink(x, {}, x);
  });
  expect_error("out is on cuda but must be on cpu, like x", [&] {
    softshrink(a, {}, {b.data(), DType::float32, {4}, {}, Device::cuda});
  });
  expect_error("out is read-only", [&] { softshrink(a, {}, std::as_const(b)); });
  expect_error("out is read-only", [&] { softshrink(a, {}, std::vector<float>(4)); });
  expect_error("var is read-only", [&] { apply_ftrl(std::as_const(a), b, c, d, ftrl); });
  expect_error("linear is read-only",
               [&] { apply_ftrl(a, b, std::span<const float>(c), d, ftrl); });
}

TEST_F(Errors, Overlaps) {
  expect_error("out overlaps x",
               [&] { softshrink(std::span(a).first(3), {}, std::span(a).last(3)); });
  expect_error("out overlaps x", [&] {
    softshrink({a.data(), {2, 2}}, {}, {a.data(), {2, 2}, {1, 2}});
  });
  expect_error("out overlaps itself", [&] { softshrink(a, {}, {b.data(), {4}, {0}}); });
  expect_error("accum overlaps var", [&] { apply_ftrl(a, a, c, d, ftrl); });
  expect_error("linear overlaps var", [&] { apply_ftrl(a, b, a, d, ftrl, c); });
  expect_error("accum overlaps linear", [&] { apply_ftrl(a, b, b, d, ftrl); });
  expect_error("accum overlaps out", [&] { apply_ftrl(a, b, c, d, ftrl, b); });
}

TEST_F(Errors, Sparse) {
  const auto call_with_indices = [&](const TensorView& indices) {
    sparse_apply_ftrl(a, b, c, d, indices, ftrl);
  };
  expect_error<IndexError>(
      "indices[3] is 4 but must be at least 0 and less than 4, the rows of var", [&] {
        call_with_indices(std::array{0, 1, 2, 4});
      });
  expect_error<IndexError>("indices[1] is -1", [&] { call_with_indices(std::array{0, -1, 2, 3}); });
  expect_error<IndexError>("indices[0] is 4294967296", [&] {
    call_with_indices(Shape{1LL << 32, 0, 0, 0});
  });
  expect_error<TypeError>("indices is float16 but must be int32 or int64",
                          [&] { call_with_indices(half_a); });
  expect_error("grad has shape [4] but must have 2 rows", [&] {
    call_with_indices(std::array{0, 1});
  });
  const std::array rows{0, 1, 2, 3};
  expect_error("indices has shape [2, 2] but must have rank 1", [&] {
    call_with_indices({rows.data(), {2, 2}});
  });
  expect_error("accum overlaps indices", [&] { call_with_indices({b.data(), DType::int32, {4}}); });
  expect_error("var overlaps grad", [&] { sparse_apply_ftrl(a, b, c, a, rows, ftrl); });
  expect_error("after the first dimension", [&] {
    sparse_apply_ftrl(a, b, c, {d.data(), {2, 2}}, std::array{0, 1}, ftrl);
  });
  expect_error("var has rank 0", [&] {
    sparse_apply_ftrl({a.data(), {}}, {b.data(), {}}, {c.data(), {}}, {d.data(), {}}, std::array{0},
                      ftrl);
  });
}

TEST_F(Errors, ThreadCounts) {
  expect_error("count is 0 but must be from 1 to 1024", [] { set_num_threads(0); });
  expect_error("count is 100000", [] { set_num_threads(100000); });
}

}  // namespace tilewise::testing
